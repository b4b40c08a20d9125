"""The `pitch` stage, and a module for each of its methods."""

from audiofx.stages.pitch.stage import Pitch

__all__ = ["Pitch"]
