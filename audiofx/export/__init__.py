"""A pipeline becomes one ONNX file, which appears only once it agrees with NumPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from audiofx.audio import AudioOptions, read_audio
from audiofx.config import Config
from audiofx.errors import OutputError, UsageError
from audiofx.export.check import check
from audiofx.export.model import ModelOptions, build, signature
from audiofx.plan import Plan, WeightsLoader
from audiofx.stages.fourier import Stft
from audiofx.stages.user_adapter import UserAdapter
from audiofx.storage.atomic import atomic_write

__all__ = ["Exported", "ModelOptions", "export"]

CHECKED_SECONDS = 60
MAX_PROBE_SAMPLES = 1 << 25


@dataclass(frozen=True)
class Exported:
    """What was written."""

    path: Path
    size: int
    """In bytes."""
    sample_rate: int
    min_samples: int
    inputs: dict[str, list[int | str]]
    outputs: dict[str, list[int | str]]
    max_error: float | None
    """The largest against NumPy, on any probe. None if nothing could be compared."""
    tolerance: float | None
    dither_dropped: bool


def export(
    config: Config,
    load: WeightsLoader,
    options: ModelOptions,
    path: str | PathLike[str],
    check_with: str | PathLike[str] | None,
) -> Exported:
    path, rate = Path(path), config.audio.target_rate
    assert rate
    inputs = [check_with]
    for stage in config.stages:
        if stage.weights_source:
            inputs += [stage.weights_source, *load(stage).data_files]
    if any(source and path.resolve() == Path(source).expanduser().resolve() for source in inputs):
        raise UsageError(f"{path} is an input of this export. Write the model elsewhere.")
    dithered = [s.name for s in config.stages if isinstance(s.keys, Stft.Keys) and s.keys.dither]
    stages = tuple(s.with_keys(dither=0.0) if s.name in dithered else s for s in config.stages)
    exact = replace(config, stages=stages, input=())
    plan = Plan(replace(exact, audio=AudioOptions()), rate, load)  # A model takes mono samples.
    if plan.min_samples > MAX_PROBE_SAMPLES:
        raise UsageError(
            f"This pipeline needs {plan.min_samples:,} samples for its first row, and the limit "
            f"for a model is {MAX_PROBE_SAMPLES:,}. Use shorter windows, or crop less."
        )
    recordings = {}
    if check_with:
        samples, _ = read_audio(check_with, sample_rate=rate, duration=CHECKED_SECONDS)
        recordings[str(check_with)] = samples
    model = build(plan, exact, options)
    data = model.SerializeToString()
    with _suspecting_user_stages(plan):
        agreement = check(data, plan, exact, options, recordings)
    with atomic_write(path) as file:
        file.write(data)
    return Exported(
        path,
        len(data),
        rate,
        plan.min_samples,
        signature(model.graph.input),
        signature(model.graph.output),
        max_error=agreement.error if agreement else None,
        tolerance=agreement.tolerance if agreement else None,
        dither_dropped=bool(dithered),
    )


@contextmanager
def _suspecting_user_stages(plan: Plan) -> Iterator[None]:
    """Name any user's stages in a failed check, which itself sees only the outputs."""
    try:
        yield
    except OutputError as error:
        names = [f"'{stage.name}'" for stage in plan.needed if isinstance(stage, UserAdapter)]
        if not names:
            raise
        hint = f"First test {' and '.join(names)} with audiofx.extend.check_stage."
        raise OutputError(f"{error} {hint}") from None
