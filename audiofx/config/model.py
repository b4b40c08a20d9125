"""A checked config."""

from dataclasses import dataclass
from typing import Any

from audiofx.audio.options import AudioOptions
from audiofx.stages import KINDS, Stage
from audiofx.storage.options import OutputOptions

VERSION = 1


@dataclass(frozen=True)
class Config:
    """Every stage has its name, and every path is absolute."""

    input: tuple[str, ...]
    audio: AudioOptions
    stages: tuple[Stage, ...]
    output: OutputOptions
    places: tuple[str, ...]
    """Where each stage was written, for messages."""

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.output.stages or (str(self.stages[-1].name),)

    def to_dict(self) -> dict[str, Any]:
        """With every key spelt out, so that it means the same whatever the defaults become."""
        return {
            "version": VERSION,
            **({"input": list(self.input)} if self.input else {}),
            "audio": self.audio.model_dump(mode="json"),
            "stages": [{KINDS[type(s)]: s.model_dump(mode="json")} for s in self.stages],
            "output": self.output.model_dump(mode="json"),
        }
