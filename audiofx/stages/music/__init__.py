"""Stages for music: the constant-Q transform, chroma, onsets and tempo."""
