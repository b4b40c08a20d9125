"""What stages are made of: streams of blocks for NumPy, and a graph builder for ONNX."""
