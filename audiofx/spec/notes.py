"""The musical notes that the columns of a constant-Q spectrum or of chroma stand for."""

from math import log2
from typing import NamedTuple

A4_HERTZ, A4_NUMBER = 440.0, 69
NOTE_NAMES = ("C", "C♯", "D", "D♯", "E", "F", "F♯", "G", "G♯", "A", "A♯", "B")
C1_HERTZ = A4_HERTZ * 2 ** ((24 - A4_NUMBER) / 12)


def note_number(hertz: float) -> float:
    """Return the MIDI number of a frequency. It counts semitones, and is 60 for middle C."""
    return A4_NUMBER + 12 * log2(hertz / A4_HERTZ)


class Notes(NamedTuple):
    """Columns that divide each octave evenly."""

    lowest: float
    """The first column's MIDI number, before any tuning."""
    per_octave: int
    are_classes: bool = False
    """Each column holds its note of all octaves."""

    def column_of(self, number: float) -> float:
        """Return the column at which a MIDI number lies, which may be between two."""
        return (number - self.lowest) * self.per_octave / 12

    def name(self, number: int) -> str:
        """Return the name of a MIDI number: `C4` for 60, or `C` among pitch classes."""
        octave, semitone = divmod(number, 12)
        return NOTE_NAMES[semitone] + ("" if self.are_classes else str(octave - 1))
