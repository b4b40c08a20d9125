"""A checked config."""

from dataclasses import dataclass
from typing import Any

from audiofx.audio.options import AudioOptions
from audiofx.stages import KINDS, STAGES, Stage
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


def differences(a: dict[str, Any], b: dict[str, Any]) -> list[str]:
    """The settings in which two results of `Config.to_dict` differ. Paths are not settings."""
    first, second = _settings(a), _settings(b)
    return [
        f"{key}: {_shown(first[key])} != {_shown(second[key])}"
        for key in first
        if key in second and first[key] != second[key]
    ]


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    sections = {name: dict(config.get(name, {})) for name in ("audio", "output")}
    sections["output"].pop("path", None)
    order = []
    for stage in config.get("stages", []):
        ((kind, keys),) = stage.items()
        name = keys.get("name") or kind
        order.append(name if name == kind else f"{name} ({kind})")
        file_key = STAGES[kind].weights_key if kind in STAGES else None
        sections[name] = {key: bool(v) if key == file_key else v for key, v in keys.items()}
    keys = {f"{name}.{key}": v for name, keys in sections.items() for key, v in keys.items()}
    return {"stages": order, **keys}


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value[:16]))}{', ...' * (len(value) > 16)}]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
