"""A config's stages, bound to one sample rate: every shape is known, and nothing has run."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property

from audiofx.config import Config
from audiofx.errors import UsageError
from audiofx.fusion import Unit, fuse
from audiofx.kernels.choice import NUMPY, chosen_kernels
from audiofx.spec import Spec
from audiofx.stages import Stage
from audiofx.weights import Weights

MAX_VALUES_A_SECOND = 1 << 26
MAX_ROW_VALUES = 1 << 24
ENDLESS = 1 << 50
"""More samples than any recording has."""


class Plan:
    def __init__(self, config: Config, sample_rate: int, load: Callable[[str], Weights]) -> None:
        self.sample_rate = sample_rate
        self.stages: list[Stage] = []
        spec, most_rows = Spec.of_audio(sample_rate), ENDLESS
        for stage, place in zip(config.stages, config.places, strict=True):
            try:
                self.stages.append(stage.bind(spec, load))
                spec = _within_limits(self.stages[-1].spec)
                most_rows = _most_rows(self.stages[-1], most_rows)
            except UsageError as error:
                raise UsageError(f"{place}: {error}") from None
        specs = {str(stage.name): stage.spec for stage in self.stages}
        self.outputs = {name: specs[name] for name in config.output_names}
        last = max(map(list(specs).index, self.outputs))
        self.needed = self.stages[: last + 1]
        """The stages up to the last output. The others never run."""

    def rows(self, name: str, samples: int) -> int:
        """How many rows a stage makes of `samples`; after a gate, at most."""
        for stage in self.stages:
            samples = stage.count(samples)
            if stage.name == name:
                return samples
        raise KeyError(name)

    def known_rows(self, name: str, samples: int | None = None) -> int | None:
        """The number of rows, unless it depends on the sound or on a length that is not given."""
        fewest, most = samples or self.minimum(name), samples or ENDLESS
        for stage in self.stages:
            fewest = min(fewest, 1) if stage.drops_rows else stage.count(fewest)
            fewest, most = max(fewest, min(stage.count(most), 1)), stage.count(most)
            if stage.name == name:
                break
        return most if fewest == most else None

    def minimum(self, name: str) -> int:
        """The fewest samples of which a stage makes a row."""
        return bisect_left(range(ENDLESS), 1, key=lambda samples: self.rows(name, samples))

    @cached_property
    def min_samples(self) -> int:
        return self.minimum(str(self.needed[-1].name))

    @cached_property
    def units(self) -> list[Unit]:
        """What runs: the needed stages, fused as far as the chosen kernels allow."""
        return fuse(self.needed, self.outputs, chosen_kernels())

    @cached_property
    def numpy_units(self) -> list[Unit]:
        """What is exported, and what the export is checked against, whatever kernels run."""
        return fuse(self.needed, self.outputs, NUMPY)


def _most_rows(stage: Stage, most_in: int) -> int:
    if not (most_out := stage.count(most_in)):
        raise UsageError(
            f"no recording gives it more than {most_in:,} rows, which are too few. "
            "Make it shorter, or the stages before it longer."
        )
    return most_out


def _within_limits(spec: Spec) -> Spec:
    if spec.row_size > MAX_ROW_VALUES:
        raise UsageError(f"a row of {spec.row_size:,} values passes the limit {MAX_ROW_VALUES:,}.")
    if (rate := spec.row_size / spec.time_step) > MAX_VALUES_A_SECOND:
        raise UsageError(
            f"it would make {rate:,.0f} values a second of audio, and the limit is "
            f"{MAX_VALUES_A_SECOND:,}. Raise the hop, or make the rows smaller."
        )
    return spec
