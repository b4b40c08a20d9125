"""Which stage feeds which."""

from collections.abc import Sequence
from dataclasses import replace

from audiofx.errors import UsageError, suggest
from audiofx.schema import canonical
from audiofx.stages import AUDIO, StageConfig


def wired(stages: Sequence[StageConfig]) -> tuple[StageConfig, ...]:
    """Return the stages with their inputs. Raises UsageError unless each is an earlier stage."""
    names = [AUDIO, *(stage.name for stage in stages)]
    done: dict[str, StageConfig] = {}
    for position, stage in enumerate(stages, 1):
        earlier, others = names[:position], names[position:]
        usual_input = earlier[-1]
        if (key := stage.keys.frames_key) and (written := getattr(stage.keys, key)):
            stft = done.get(_resolved(written, stage, earlier, others))
            if not stft or stft.kind != "stft":
                raise UsageError(
                    f"{stage.place}: {key} is '{written}', but must name an stft stage."
                )
            stage = replace(stage.with_keys(**{key: stft.name}), framing=stft.keys)
            usual_input = _samples_under(stft, done)
        if (key := stage.keys.guide_key) and stage.guide:
            stage = stage.with_keys(**{key: _resolved(stage.guide, stage, earlier, others)})
        done[stage.name] = _with_inputs(stage, usual_input, earlier, others)
    return tuple(done.values())


def _samples_under(stft: StageConfig, stages: dict[str, StageConfig]) -> str:
    """Return the stage that gives its samples. Pre-emphasis serves the spectrum alone."""
    (name,) = stft.inputs
    while name in stages and stages[name].kind == "preemphasis":
        (name,) = stages[name].inputs
    return name


def _with_inputs(
    stage: StageConfig, usual: str, earlier: list[str], others: list[str]
) -> StageConfig:
    """The key is respelt too, so that configs that are wired alike compare equal."""
    key = stage.keys.inputs_key
    written = getattr(stage.keys, key) or usual
    if isinstance(written, str):
        name = _resolved(written, stage, earlier, others)
        return replace(stage.with_keys(**{key: None if name == usual else name}), inputs=(name,))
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
