"""Which stage feeds which."""

from collections.abc import Sequence
from dataclasses import replace

from audiofx.errors import UsageError, suggest
from audiofx.schema import canonical
from audiofx.stages import AUDIO, StageConfig


def wired(stages: Sequence[StageConfig]) -> tuple[StageConfig, ...]:
    """Return the stages with their inputs. Raises UsageError unless each is an earlier stage."""
    names = [AUDIO, *(stage.name for stage in stages)]
    return tuple(
        _with_inputs(stage, names[:position], names[position:])
        for position, stage in enumerate(stages, 1)
    )


def _with_inputs(stage: StageConfig, earlier: list[str], others: list[str]) -> StageConfig:
    """The key is respelt too, so that configs that are wired alike compare equal."""
    key, previous = stage.keys.inputs_key, earlier[-1]
    written = getattr(stage.keys, key) or previous
    if isinstance(written, str):
        name = _resolved(written, stage, earlier, others)
        return replace(stage.with_keys(**{key: None if name == previous else name}), inputs=(name,))
    inputs = tuple(_resolved(each, stage, earlier, others) for each in written)
    for name in inputs:
        if inputs.count(name) > 1:
            raise UsageError(f"{stage.place}: {key} names '{name}' twice. Keep one.")
    return replace(stage.with_keys(**{key: inputs}), inputs=inputs)


def _resolved(written: str, stage: StageConfig, earlier: list[str], others: list[str]) -> str:
    for name in earlier:
        if canonical(name) == canonical(written):
            return name
    start = f"{stage.place}: the input '{written}' of '{stage.name}'"
    if canonical(written) == canonical(stage.name):
        raise UsageError(f"{start} is that stage itself. Choose from: {', '.join(earlier)}.")
    if canonical(written) in map(canonical, others):
        raise UsageError(f"{start} comes later. Move '{written}' before '{stage.name}'.")
    raise UsageError(f"{start} is no stage of this config. {suggest(written, earlier)}")
