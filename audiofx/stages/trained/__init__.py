"""Stages with trained weights: single layers, and whole ONNX models."""
