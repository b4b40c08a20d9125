"""Stored features reduced to the size of a picture, for plots and the terminal's preview."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from audiofx.errors import InputError
from audiofx.spec import Block
from audiofx.spec.notes import Notes
from audiofx.storage import Stored
from audiofx.storage.metadata import Metadata
from audiofx.storage.runs import runs_of

DB_RANGE = 80
_DB_PER_DECADE = {"complex": 20, "magnitude": 20, "power": 10}
_FOREIGN_CHANNELS = 8

Kind = Literal["image", "wave", "vector"]


@dataclass(frozen=True, eq=False)
class Picture:
    kind: Kind
    values: Block
    """`[channels, columns, bins]`, NaN where there is no row. A wave's bins are low and high."""
    span: tuple[float, float]
    """From the first column's left edge to the last one's right edge."""
    bins: int
    """Before they were reduced."""
    frequencies: NDArray[np.float64] | None
    """Of those bins."""
    unit: str
    axes: tuple[str, str]
    """What the columns and the bins stand for."""
    notes: Notes | None = None
    """Of the bins, if they are those of a CQT or of chroma."""

    @property
    def signed(self) -> bool:
        """Whether the values swing about zero, as samples and cepstra do and spectra do not."""
        if self.frequencies is not None or self.unit not in ("Amplitude", "Value"):
            return False
        return bool(0.25 < np.mean(self.values < 0) < 0.75)

    def limits(self) -> tuple[float, float]:
        """A range for colours that neither digital silence nor a few outliers can stretch."""
        # An MFCC's first coefficient dwarfs the others.
        values = self.values[..., 1:] if self.frequencies is None and self.bins > 1 else self.values
        finite = values[np.isfinite(values)]
        low, high, peak = np.percentile(finite, [2, 98, 100]) if finite.size else (0, 0, 0)
        if self.unit == "dB":
            low, high = max(low, peak - DB_RANGE), peak
        elif self.frequencies is not None:
            high = peak
        elif self.signed:
            low, high = -max(-low, high), max(-low, high)
        return float(low), float(high if high > low else low + 1)

    def levels(self, width: int, height: int) -> Block:
        """The first channel stretched to `[height, width]`, top row first, from 0 to 1."""
        low, high = self.limits()
        image = np.nan_to_num((self.values[0].T[::-1] - low) / (high - low)).clip(0, 1)
        rows = np.arange(height) * len(image) // height
        columns = np.arange(width) * image.shape[1] // width
        return np.asarray(image[np.ix_(rows, columns)])


def picture_of(stored: Stored, width: int, height: int) -> Picture:
    """At most `width` columns and `height` bins. Spectra keep their peaks, so clicks survive."""
    if not stored.array.size:
        raise InputError(f"{stored.path} holds no values.")
    about = stored.metadata or {}
    rows, kind, axes = _described(stored) if about else _foreign(stored.array)
    unit = about.get("unit") or _likely_unit(rows)
    bounds, span = _columns(stored, len(rows), width)
    bins = rows[0, 0].size
    groups = np.arange(min(bins, height)) * bins // min(bins, height)
    reduce: Callable[[Block], Block] = partial(_mean, groups=groups)
    if kind == "wave":
        reduce = _extremes
    elif unit in (*_DB_PER_DECADE, "db", "log") or about.get("frequencies"):
        reduce = partial(_peak, groups=groups)
    elif len(groups) == bins and (is_pitch := _pitch_columns(about, bins)).any():
        reduce = partial(_mean_of_voiced, is_pitch=is_pitch)
    values = np.full((len(bounds) - 1, rows.shape[1], 2 if kind == "wave" else len(groups)), np.nan)
    for column, run in zip(values, runs_of(rows, bounds), strict=True):
        if len(run):
            column[:] = reduce(stored.restore(run).reshape(len(run), rows.shape[1], bins))
    if unit in _DB_PER_DECADE and kind != "wave":
        values, unit = _DB_PER_DECADE[unit] * np.log10(np.maximum(values, 1e-20)), "db"
    frequencies = np.array(about.get("frequencies") or [])
    in_hz = bins > 1 and len(frequencies) == bins
    notes = Notes(**about["notes"]) if about.get("notes") else None
    across = "Note" if notes else "Frequency (Hz)" if in_hz else axes[1]
    return Picture(
        kind,
        values.swapaxes(0, 1),
        span,
        bins,
        frequencies if in_hz else None,
        _label(unit, stored),
        (axes[0], across),
        notes,
    )


def _described(stored: Stored) -> tuple[Block, Kind, tuple[str, str]]:
    """A view as `[time, channels, ...]`, how to draw it, and its axes."""
    about = stored.metadata or {}
    values = stored.time_first() if about["channel_axis"] else stored.time_first()[None]
    if not about["timed"]:
        return values[None], "vector", ("", "Dimension")
    across = "Sample in the frame" if about["unit"] == "frames" else "Dimension"
    return values.swapaxes(0, 1), "wave" if values.ndim == 2 else "image", ("Time (s)", across)


def _foreign(array: Block) -> tuple[Block, Kind, tuple[str, str]]:
    """With nothing to say which axis is time, the longer one runs across."""
    axes = [axis for axis, size in enumerate(array.shape) if size > 1]
    values = array.squeeze()
    if values.ndim < 2:
        return np.real(values).reshape(-1, 1), "wave", ("Index", "")
    if values.ndim > 2 and len(values) <= _FOREIGN_CHANNELS:
        axes = axes[1:]
    else:
        values = values[None]
    across = int(np.argmax(values.shape[1:]))
    along = f"Axis {axes.pop(across)}"
    return np.moveaxis(values, 1 + across, 0), "image", (along, f"Axis {', '.join(map(str, axes))}")


def _likely_unit(rows: Block) -> str:
    """A linear spectrum is black but for a few specks, unless it is shown in decibels."""
    if np.iscomplexobj(rows):
        return "complex"
    some = rows[:: max(1, len(rows) // 64)]
    peaky = rows.dtype.kind == "f" and some.min() >= 0 and some.max() > 100 * np.median(some)
    return "power" if peaky and rows.ndim > 2 else "value"


def _columns(stored: Stored, rows: int, width: int) -> tuple[list[int], tuple[float, float]]:
    """The rows at the edges of the columns, and the time that they span."""
    about = stored.metadata or {}
    step, first = about.get("time_step") or 1, about.get("time_offset") or 0
    steps, times = rows, stored.times() if about.get("time_jumps") else None
    if times is not None:
        step = float(np.median(np.diff(times)))
        steps = round((times[-1] - first) / step) + 1
    edges = np.arange(min(steps, width) + 1) * steps // min(steps, width)
    bounds = edges if times is None else np.searchsorted(times, first + (edges - 0.5) * step)
    bounds[-1] = rows
    return bounds.tolist(), (first - step / 2, first + (steps - 0.5) * step)


def _mean(run: Block, groups: Block) -> Block:
    sums = np.add.reduceat(run.mean(axis=0), groups, axis=-1)
    return np.divide(sums, np.diff(groups, append=run.shape[-1]))


def _pitch_columns(about: Metadata, bins: int) -> Block:
    """Return which columns are a pitch over time. A join may put a stage's name in front."""
    names = about.get("columns") or []
    if not about.get("timed") or len(names) != bins:
        return np.zeros(bins, bool)
    return np.array([name.rpartition("_")[2] == "f0" for name in names])


def _mean_of_voiced(run: Block, is_pitch: Block) -> Block:
    """Return the mean without the zeros of a pitch. It is NaN where no frame is voiced."""
    counted = (run != 0) | ~is_pitch
    with np.errstate(invalid="ignore"):
        return np.asarray(run.sum(axis=0) / counted.sum(axis=0))


def _peak(run: Block, groups: Block) -> Block:
    real = np.abs(run) if np.iscomplexobj(run) else run
    return np.maximum.reduceat(real.max(axis=0), groups, axis=-1)


def _extremes(run: Block) -> Block:
    return np.hstack([run.min(axis=0), run.max(axis=0)])


def _label(unit: str, stored: Stored) -> str:
    about = stored.metadata or {}
    if unit in ("log", "value") and about.get("frequencies"):
        for stage in about["config"]["stages"]:
            if "log" in stage or "db" in stage:
                base = stage.get("log", {}).get("base")
                scale = f"log, base {base if base == 'e' else format(base, 'g')}" if base else "dB"
                return scale if unit == "log" else f"{scale}, normalised"
    if unit == "db" and _is_loudness(about):
        return "LUFS"
    labels = {"db": "dB", "log": "log", "samples": "Amplitude", "frames": "Amplitude"}
    return labels.get(unit, "Value")


def _is_loudness(about: Metadata) -> bool:
    stages = about["config"]["stages"] if about else []
    return any(stage.get("loudness", {}).get("name") == about["stage"] for stage in stages)
