"""The rules that replace a run of stages by one unit, given the kernels at hand.

Stages supply the constants, and never know which kernels ran.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeVar

from audiofx.engine.builder import Value
from audiofx.engine.graph import Graph
from audiofx.engine.streams import Step
from audiofx.kernels import compiled
from audiofx.kernels.choice import NUMPY
from audiofx.stages import Stage
from audiofx.stages.fourier import DECIBELS, Stft
from audiofx.stages.mel import Dct, Mel, PowerMel
from audiofx.stages.neural import Lstm
from audiofx.stages.scaling import Db, Gain, Log

Kind = TypeVar("Kind", bound=Stage)

BLOCK_VALUES = 1 << 18
"""The values that one call of a compiled spectrogram reads or writes, whichever are more."""
MOST_LANES = 16


class Unit(NamedTuple):
    """A run of stages that is computed as one."""

    stages: Sequence[Stage]
    kernels: str
    steps: Callable[[], list[Step]]
    """Makes what one stream's blocks pass through."""
    fused_export: Callable[[Graph, Value], Value] | None = None

    @property
    def name(self) -> str:
        return str(self.stages[-1].name)

    def export(self, graph: Graph, x: Value) -> Value:
        if self.fused_export:
            return self.fused_export(graph, x)
        for stage in self.stages:
            x = stage.export(graph, x)
        return x


Rule = Callable[[Sequence[Stage], str], Unit | None]
"""Takes stages and the kernels' name. Returns a unit of the first stages, if it can make one."""


def fuse(stages: Sequence[Stage], outputs: Collection[str], kernels: str) -> list[Unit]:
    """Return the units that compute the stages. An output is always the last stage of its unit."""
    rules = NUMPY_RULES if kernels == NUMPY else COMPILED_RULES + NUMPY_RULES
    units: list[Unit] = []
    while stages:
        next_output = next(i for i, stage in enumerate(stages) if stage.name in outputs)
        candidates = (rule(stages[: next_output + 1], kernels) for rule in rules)
        units.append(next(unit for unit in candidates if unit))
        stages = stages[len(units[-1].stages) :]
    return units


class _Run:
    """Takes stages off the front of a list, as long as they are of the kinds asked for."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages
        self.taken: list[Stage] = []

    def take(self, kind: type[Kind]) -> Kind | None:
        position = len(self.taken)
        if position < len(self._stages) and isinstance(stage := self._stages[position], kind):
            self.taken.append(stage)
            return stage
        return None


def _compiled_spectrogram(stages: Sequence[Stage], kernels: str) -> Unit | None:
    """Any run of gain, stft, mel, log or db, and dct."""
    run = _Run(stages)
    gain, stft = run.take(Gain), run.take(Stft)
    if stft:
        # Dither is added to the frames by NumPy, and must not be scaled with them.
        fits = compiled.takes_fft_of(stft.n_fft) and not (gain and stft.dither)
    else:
        source = stages[0].source
        fits = not gain and source.form == "frames" and compiled.takes_rows_of(source.row_size)
    if not fits:
        return None

    mel = run.take(Mel)
    in_decibels = stft is not None and stft.spectrum == "db"
    log = None if in_decibels else run.take(Log) or run.take(Db)
    dct = None if log and log.waits else run.take(Dct)
    if not (stft or mel or log):
        return None  # BLAS is faster at a DCT alone.
    kernel = compiled.Spectrogram(
        kernels,
        stft.sliding.size if stft else stages[0].source.row_size,
        _transform_of(stft, gain) if stft else None,
        mel.matrix if mel else None,
        log.logarithm if log else DECIBELS if in_decibels else None,
        dct.matrix if dct else None,
    )
    batch = _frames_at_once(stft, kernel.floats_a_row) if stft else 0

    def steps() -> list[Step]:
        framing = stft.framing(batch) if stft else []
        return [*framing, kernel, *(log.steps_after_logarithm() if isinstance(log, Db) else [])]

    return Unit(run.taken, kernels, steps)


def _transform_of(stft: Stft, gain: Gain | None) -> compiled.Transform:
    return compiled.Transform(
        window=stft.weights,
        n_fft=stft.n_fft,
        onesided=stft.onesided,
        spectrum="power" if stft.spectrum == "db" else stft.spectrum,
        gain=gain.multiplier if gain else 1.0,
        remove_dc_offset=stft.remove_dc_offset,
        energy=stft.energy,
        preemphasis=stft.preemphasis,
        epsilon=stft.epsilon,
    )


def _frames_at_once(stft: Stft, floats_a_row: int) -> int:
    """Return a number of frames that fills every lane."""
    samples_a_frame = max(stft.hop_length, stft.n_fft if stft.dither else 0)
    groups = BLOCK_VALUES // max(samples_a_frame, floats_a_row) // MOST_LANES
    return max(groups, 1) * MOST_LANES


def _compiled_lstm(stages: Sequence[Stage], kernels: str) -> Unit | None:
    lstm = stages[0]
    if not isinstance(lstm, Lstm) or not compiled.takes_rows_of(lstm.source.shape[-1]):
        return None
    passes = lstm.passes(kernels)
    return Unit([lstm], kernels, lambda: lstm.steps_of(passes))


def _power_mel(stages: Sequence[Stage], _: str) -> Unit | None:
    run = _Run(stages)
    stft, mel = run.take(Stft), run.take(Mel)
    if not (stft and mel and PowerMel.fits(stft)):
        return None
    fused = PowerMel(mel)
    return Unit(run.taken, NUMPY, fused.steps, fused.export)


def _stage_alone(stages: Sequence[Stage], _: str) -> Unit:
    return Unit(stages[:1], NUMPY, stages[0].steps)


COMPILED_RULES: tuple[Rule, ...] = (_compiled_spectrogram, _compiled_lstm)
NUMPY_RULES: tuple[Rule, ...] = (_power_mel, _stage_alone)
