"""A picture of the spans of speech in one file, over its spectrogram."""

import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from audiofx.analysis.plot.figure import check_plot, draw
from audiofx.audio import AudioOptions
from audiofx.corpus.progress import Watcher
from audiofx.corpus.single import write_file
from audiofx.errors import collected_warnings
from audiofx.pipeline import Pipeline
from audiofx.storage import Stored, load_features
from audiofx.storage.atomic import atomic_write
from audiofx.vad.search import Speech
from audiofx.vad.spans import RATE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_FRAMES = 20_000
"""Many times a picture's width. Beyond it the frames move apart, so memory stays flat."""
SHORTEST_HOP = 160
MOST_OUTLINED = 60
"""The outlines of more spans would hide the spectrogram."""
COLOUR = "#2ee6a6"


def save_speech_plot(figure: "Figure", path: str) -> None:
    """Write a PNG, an SVG or a PDF, as the extension says."""
    with atomic_write(Path(path)) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script
        figure.savefig(file, format=check_plot(path), dpi=150)


def draw_speech(spectrogram: Stored, speech: Sequence[Speech]) -> "Figure":
    """Draw the spectrogram, and mark each channel's spans on its panel."""
    figure = draw(spectrogram)
    panels = [panel for panel in figure.axes if panel.images]
    for channel, panel in enumerate(panels):
        _mark(panel, [span for span in speech if len(panels) == 1 or span.channel == channel])
    label = "speech" if speech else "speech (none found)"
    figure.legend(panels[0].collections[:1], [label], loc="outside upper right", frameon=False)
    return figure


def spectrogram_of(source: str, audio: AudioOptions, seconds: float, watch: Watcher) -> Stored:
    """Compute the mel spectrogram of the part of `source` that the detector heard."""
    hop = max(SHORTEST_HOP, round(seconds * RATE / MOST_FRAMES))
    stft = {"n_fft": 512, "hop_length": hop, "spectrum": "power", "pad_mode": "constant"}
    stages = [{"stft": stft}, {"mel": {"n_mels": 80}}]
    pipeline = Pipeline.from_dict({"audio": audio.model_dump(), "stages": stages})
    # The search has given this file's warnings already.
    with tempfile.TemporaryDirectory() as folder, collected_warnings():
        output = pipeline.config.output.model_copy(update={"path": f"{folder}/mel.npy"})
        (path,) = write_file(pipeline, source, output, 1, watch)
        stored = load_features(path)
        return replace(stored, path=Path(source), array=np.array(stored.array))


def _mark(panel: "Axes", speech: Sequence[Speech]) -> None:
    """Put a bar above each span, and an outline around it."""
    ranges = [(span.start, span.end - span.start) for span in speech]
    # Times go across, and shares of the panel's height go up.
    place: dict[str, Any] = {"transform": panel.get_xaxis_transform(), "clip_on": False}
    panel.set_autoscale_on(False)
    panel.broken_barh(ranges, (1, 0.04), facecolor=COLOUR, **place)
    if len(ranges) <= MOST_OUTLINED:
        panel.broken_barh(ranges, (0, 1), facecolor="none", edgecolor=COLOUR, **place)
