"""Finds the config that turns some audio into the features that other code made of it.

`search` fits a guess of the spectrogram, and `writing` turns that guess into recipes. `verdict`
runs them: only a real pipeline that agrees to rounding is a match.
"""

from audiofx.match.matching import Match, match

__all__ = ["Match", "match"]
