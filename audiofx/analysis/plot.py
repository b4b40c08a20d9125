"""Pictures of stored features, with axes in seconds and Hz."""

import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from audiofx.analysis.picture import Picture, picture_of
from audiofx.errors import UsageError, import_extra, warn
from audiofx.spec import Block
from audiofx.storage import Stored
from audiofx.storage.atomic import atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

FORMATS = ("png", "svg", "pdf")
MAX_PANELS = 16

_COLUMNS, _BINS = 1200, 600
_ROUND_HZ = [step * 10**power for power in range(1, 6) for step in (1, 2, 4)]


def check_plot(path: str | PathLike[str]) -> str:
    """The picture's format. Call it before long work, to fail early if it cannot be drawn."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise UsageError(f"Cannot draw {path}. A picture's name ends in .{', .'.join(FORMATS)}.")
    import_extra("matplotlib.figure", "plot")
    return kind


def save_plot(stored: Stored, path: str | PathLike[str]) -> None:
    """Write a PNG, an SVG or a PDF, as the extension says."""
    kind = check_plot(path)
    figure = draw(stored)
    with atomic_write(Path(path)) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script
        figure.savefig(file, format=kind, dpi=150)


def draw(stored: Stored) -> "Figure":
    """One panel for each channel. It uses no pyplot, so it needs no display."""
    picture = picture_of(stored, _COLUMNS, _BINS)
    channels = picture.values[:MAX_PANELS]
    if len(picture.values) > MAX_PANELS:
        message = f"{stored.path} has {len(picture.values)} channels. Drew the first {MAX_PANELS}."
        warn(message)
    figure: Figure = import_extra("matplotlib.figure", "plot").Figure(
        figsize=(10, 2 + 1.8 * len(channels)), layout="constrained"
    )
    panels = list(figure.subplots(len(channels), sharex=True, squeeze=False)[:, 0])
    painter = {"image": _image, "wave": _wave, "vector": _vector}[picture.kind]
    images = [painter(*pair, picture) for pair in zip(panels, channels, strict=True)]
    for channel, panel in enumerate(panels):
        if len(panels) > 1:
            panel.set_title(f"Channel {channel}", loc="left", fontsize="medium")
        panel.label_outer()
    if images[0]:
        figure.colorbar(images[0], ax=panels, label=picture.unit, pad=0.015)
    title = (stored.metadata or {}).get("id") or stored.path.name
    name = "".join(letter if letter.isprintable() else "?" for letter in title)
    figure.suptitle(name, parse_math=False)
    return figure


def _image(panel: "Axes", values: Block, picture: Picture) -> "AxesImage":
    low, high = picture.limits()
    panel.set(xlabel=picture.axes[0], ylabel=picture.axes[1])
    return panel.imshow(
        values.T,
        extent=(*picture.span, *_bin_axis(panel.yaxis, picture)),
        origin="lower",
        aspect="auto",
        cmap="RdBu_r" if picture.signed else "magma",
        vmin=low,
        vmax=high,
        interpolation="nearest",
    )


def _wave(panel: "Axes", values: Block, picture: Picture) -> None:
    centres = np.linspace(*picture.span, 2 * len(values) + 1)[1::2]
    panel.plot(np.repeat(centres, 2), values.ravel(), linewidth=0.8)
    panel.set(xlabel=picture.axes[0], ylabel=picture.unit, xlim=picture.span)


def _vector(panel: "Axes", values: Block, picture: Picture) -> None:
    ends = _bin_axis(panel.xaxis, picture)
    panel.stairs(values[0], np.linspace(*ends, values.size + 1), baseline=None)
    panel.set(xlabel=picture.axes[1], ylabel=picture.unit, xlim=ends)


def _bin_axis(axis: "Axis", picture: Picture) -> tuple[float, float]:
    """The axis's ends. Uneven bands get equal room, and ticks where round frequencies fall."""
    hz = picture.frequencies
    if hz is not None and np.allclose(np.diff(hz), step := hz[1] - hz[0], rtol=1e-3):
        return hz[0] - step / 2, hz[-1] + step / 2
    if hz is not None:
        places: dict[float, str] = {}
        inside = [tick for tick in _ROUND_HZ if hz[0] < tick < hz[-1]]
        for tick in (hz[-1], *reversed(inside), hz[0]):
            place = float(np.interp(tick, hz, np.arange(len(hz))))
            if not places or min(places) - place > len(hz) / 14:
                places[place] = f"{tick:.0f}"
        axis.set_ticks(sorted(places), [places[place] for place in sorted(places)])
    return -0.5, picture.bins - 0.5
