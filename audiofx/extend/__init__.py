"""What a stage of your own builds on. docs/extending.md says what it may rely on."""

from collections.abc import Mapping, Sequence
from typing import Any

from audiofx.errors import UsageError
from audiofx.stages.keys import StageKeys
from audiofx.stages.user.classes import RowStage, WindowStage
from audiofx.stages.user.registry import find_user_stage

__all__ = ["RowStage", "StageKeys", "WindowStage", "check_stage"]

_MEL_POWERS = (
    {"stft": {"n_fft": 400, "hop_length": 160, "spectrum": "power"}},
    {"mel": {"n_mels": 40}},
)


def check_stage(
    kind: str,
    keys: Mapping[str, Any] | None = None,
    *,
    after: Sequence[str | Mapping[str, Any]] | None = None,
    sample_rate: int = 16000,
) -> None:
    """Raise an AudioFxError unless a registered or installed stage keeps the contract.

    That is its declared shape and type, and the same result in any blocks, on threads and, if it
    has `export`, in plain, `--lengths` and `--streaming` models. `after` lists the stages before
    it, as a config does. Unless given, it gets 40 mel powers, or the samples if it takes those.
    """
    # Every run of a package's stage imports this module, and should not wait for onnx.
    from audiofx.extend.contract import check_contract
    from audiofx.pipeline import Pipeline

    if not isinstance(kind, str):
        raise UsageError(f"check_stage takes the kind that a config names, not {kind!r:.60}.")
    if isinstance(after, str | Mapping):
        raise UsageError(f"after should be a list of stages, such as [{after!r:.60}].")
    takes = find_user_stage(kind).takes
    if after is None:
        after = () if takes == "samples" else _MEL_POWERS
    config = {"audio": {"sample_rate": sample_rate}, "stages": [*after, {kind: keys}]}
    check_contract(Pipeline.from_dict(config))
