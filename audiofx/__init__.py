"""Audio features that are the same on a file, a corpus, a live stream and in ONNX."""
