"""A small colour spectrogram on the terminal."""

from pathlib import Path

import numpy as np
from rich.color import Color
from rich.style import Style
from rich.text import Text

from audiofx.analysis.picture import picture_of
from audiofx.cli.display import is_terminal, stderr
from audiofx.storage import load_features

COLUMNS, LINES = 96, 8

_SHADES = np.array([(0, 0, 8), (80, 20, 120), (185, 55, 120), (250, 135, 95), (252, 250, 190)])


def show(path: Path) -> None:
    """Of the first channel, on stderr. Off a terminal, or under NO_COLOR, it shows nothing."""
    if not is_terminal():
        return
    console = stderr()
    if not console.color_system or console.options.ascii_only:
        return
    width = min(console.width, COLUMNS)
    picture = picture_of(load_features(path), width, 2 * LINES)
    if picture.kind != "image":
        return
    # A character is two pixels: its upper half has the text's colour, its lower the background's.
    pixels = [[_colour(level) for level in row] for row in picture.levels(width, 2 * LINES)]
    for upper, lower in zip(pixels[::2], pixels[1::2], strict=True):
        cells = [("▀", Style(color=a, bgcolor=b)) for a, b in zip(upper, lower, strict=True)]
        console.print(Text.assemble(*cells))


def _colour(level: float) -> Color:
    stops = np.linspace(0, 1, len(_SHADES))
    return Color.from_rgb(*(float(np.interp(level, stops, shade)) for shade in _SHADES.T))
