"""The configs that ship with audiofx."""

from pathlib import Path

from audiofx import configs
from audiofx.errors import UsageError, suggest


def presets() -> dict[str, Path]:
    paths = Path(configs.__file__).parent.glob("*.yaml")
    return dict(sorted((path.stem, path) for path in paths))


def preset_path(name: str) -> Path:
    known, spelling = presets(), name.strip().lower().replace("_", "-")
    if spelling not in known:
        raise UsageError(f"There is no config file or preset '{name}'. {suggest(spelling, known)}")
    return known[spelling]
