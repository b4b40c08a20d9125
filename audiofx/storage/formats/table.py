"""Each format's class, by the name that is also its files' extension."""

from collections.abc import Collection
from pathlib import Path

from audiofx.storage.formats.arrays import Csv, Npy, Npz, Safetensors
from audiofx.storage.formats.base import Format
from audiofx.storage.formats.sharded import Ark, Parquet
from audiofx.storage.formats.sound import SOUND_FORMATS

FORMATS: dict[str, type[Format]] = {
    "npy": Npy,
    "npz": Npz,
    "safetensors": Safetensors,
    "csv": Csv,
    "ark": Ark,
    "parquet": Parquet,
}
"""The formats that hold arrays. A file with such an extension is features, and never audio."""
ALL_FORMATS: dict[str, type[Format]] = {**FORMATS, **SOUND_FORMATS}


def format_of(path: Path, among: Collection[str] = FORMATS) -> str | None:
    """Return the format that a file's extension names, if any."""
    name = path.suffix.lower().removeprefix(".")
    return name if name in among else None
