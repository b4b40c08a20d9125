"""Decoding through FFmpeg: compressed audio, video and unusual headers."""
