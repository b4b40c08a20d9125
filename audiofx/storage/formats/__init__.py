"""The file formats. Each is written chunk by chunk, and mapped into memory where it can be."""

from audiofx.storage.formats.arrays import ARRAY_NAME, Csv, npy_header
from audiofx.storage.formats.reading import read_array, read_into, reading_features
from audiofx.storage.formats.table import ALL_FORMATS, FORMATS, format_of

__all__ = [
    "ALL_FORMATS",
    "ARRAY_NAME",
    "FORMATS",
    "Csv",
    "format_of",
    "npy_header",
    "read_array",
    "read_into",
    "reading_features",
]
