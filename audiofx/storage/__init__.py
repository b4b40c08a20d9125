"""Features on disk: writing them, and reading them back."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from audiofx.storage.stored import FeatureSet, Stored, load_features

__all__ = ["FeatureSet", "Stored", "load_features"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from audiofx.storage import stored

    return getattr(stored, name)
