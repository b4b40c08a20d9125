"""Stages that rescale values and keep their shape."""
