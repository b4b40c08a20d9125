"""What every stage provides: its keys, its output's spec, its NumPy steps and its ONNX nodes."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, ClassVar, Self

from pydantic import Field

from audiofx.engine.builder import Value
from audiofx.engine.graph import Graph
from audiofx.engine.sliding import Sliding
from audiofx.engine.streams import Slicer, Step
from audiofx.errors import UsageError
from audiofx.ops.short_time import CACHE_VALUES
from audiofx.schema import Options
from audiofx.spec import Block, Form, Spec
from audiofx.weights import Weights

Size = Annotated[int, Field(ge=1, le=1 << 17)]
"""A frame, an FFT or a hop: up to 131,072."""
Width = Annotated[int, Field(ge=1, le=4096)]
"""Bands, coefficients or units."""
Positive = Annotated[float, Field(ge=1e-37, le=1e37)]
NotNegative = Annotated[float, Field(ge=0, le=1e37)]
Number = Annotated[float, Field(ge=-1e37, le=1e37)]
# With the length in the pattern, each kind of stage would take 30 ms to compile it.
Name = Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=64)]
File = Annotated[str, Field(min_length=1)]

FEATURES: tuple[Form, ...] = ("frames", "windows", "pooled")
REAL: tuple[Form, ...] = ("samples", *FEATURES)

_FORMS: dict[Form, tuple[str, str]] = {
    "samples": ("audio samples", "Put an stft stage before it."),
    "frames": ("frames", "Move it before the stage that makes the frames."),
    "windows": ("windows of frames", "Move it before the window stage."),
    "pooled": ("one pooled vector", "Move it before the pool stage."),
    "complex": ("a complex STFT", "Set spectrum: power in the stft stage."),
    "integers": ("quantized integers", "Make quantize the last stage."),
}


class Stage(Options):
    """A stage's fields are its YAML keys. It holds no state, so threads and streams share it."""

    accepts: ClassVar[tuple[Form, ...]] = REAL
    drops_rows: ClassVar[bool] = False
    """Whether the data decides how many rows come out. `count` is then the most."""
    weights_key: ClassVar[str | None] = None
    """The field that names a file to load, if there is one."""

    name: Name | None = None
    """For `--set` and `output.stages`; the stage's kind unless given."""

    @cached_property
    def source(self) -> Spec:
        """The rows that come in."""
        raise RuntimeError("Only a bound stage has a source.")

    @cached_property
    def loaded(self) -> Weights:
        """The file that `weights_key` names."""
        raise RuntimeError("Only a bound stage with weights has them.")

    @cached_property
    def spec(self) -> Spec:
        """The rows that go out."""
        return self.infer()

    def bind(self, source: Spec, load: Callable[[str], Weights]) -> Self:
        """A copy that knows its input, and so can build its constants."""
        if source.form not in self.accepts:
            gets, remedy = _FORMS[source.form]
            if self.accepts == ("complex",):
                remedy = "Put it after an stft stage with spectrum: complex."
            raise UsageError(f"it takes {_FORMS[self.accepts[0]][0]}, but gets {gets}. {remedy}")
        bound = self.model_copy()
        bound.__dict__["source"] = source
        if self.weights_source:
            bound.__dict__["loaded"] = load(self.weights_source)
        return bound

    @property
    def weights_source(self) -> str | None:
        return getattr(self, self.weights_key) if self.weights_key else None

    @property
    def row_shape(self) -> tuple[int, ...]:
        """Of the input in the graph, after batch and time."""
        return self.source.shape + (2,) * (self.source.form == "complex")

    @property
    def rank(self) -> int:
        return 2 + len(self.row_shape)

    @property
    def waits(self) -> bool:
        """Whether it yields nothing before the file ends."""
        return False

    def infer(self) -> Spec:
        """The output's spec. Raises UsageError if the keys do not suit the input."""
        return self.source

    def count(self, rows: int) -> int:
        """How many rows come out when `rows` go in; 0 if those are too few."""
        return rows

    @abstractmethod
    def steps(self) -> list[Step]:
        """What one stream's blocks pass through, in order."""

    @abstractmethod
    def export(self, graph: Graph, x: Value) -> Value:
        """The same computation on `[batch, time, ...]`, as ONNX nodes."""


class FrameStage(Stage):
    """Works on each row alone."""

    @abstractmethod
    def apply(self, block: Block) -> Block: ...

    def steps(self) -> list[Step]:
        return [self.apply]


class SlidingStage(Stage):
    """Makes one row from each window of rows."""

    @cached_property
    def sliding(self) -> Sliding:
        return self.geometry()

    @abstractmethod
    def geometry(self) -> Sliding: ...

    @abstractmethod
    def apply(self, block: Block) -> Block:
        """`block` is padded already and holds a whole number of windows."""

    @property
    def batch(self) -> int:
        """How many windows to take at once."""
        return CACHE_VALUES // (max(self.sliding.size, self.sliding.hop) * self.source.row_size)

    @property
    def waits(self) -> bool:
        return self.sliding.waits

    def infer(self) -> Spec:
        return self.sliding.timed(self.source)

    def count(self, rows: int) -> int:
        return self.sliding.count(rows)

    def steps(self) -> list[Step]:
        return [Slicer(self.sliding, self.batch), self.apply]
