"""Warns of samples that can be read, but were probably meant otherwise."""

import numpy as np

from audiofx.audio.arrays import ChannelLayout, Samples, is_bytes
from audiofx.audio.options import AudioOptions
from audiofx.errors import warn

MAX_PLAUSIBLE_PEAK = 32
"""A higher peak gets a warning. It is 30 dB over full scale, which a hot mix or unit-variance noise
stays below."""


class MistakeWarnings:
    """Watches one stream, and gives each warning once."""

    def __init__(self, options: AudioOptions) -> None:
        self._options = options
        self._reported: set[str] = set()

    def check_array(self, name: str, samples: object, layout: ChannelLayout) -> None:
        """Warn if a caller's array looks like untyped bytes, or like a batch of clips."""
        if is_bytes(samples):
            self._report(
                "bytes",
                f"The bytes of {name} are read as 8-bit samples. If they are 16-bit, pass "
                "np.frombuffer(data, np.int16); if they are 8-bit, np.frombuffer(data, np.uint8).",
            )
        # A batch has its clips first. `[n, channels]` is how sound cards and soundfile give audio.
        channels = layout.channels or 1
        if channels > 2 and layout.axis == 0 and "channels" not in self._options.model_fields_set:
            self._report(
                "batch",
                f"The {channels} rows of {name} are averaged as the channels of one recording. "
                "If they are a batch of clips, set audio.channels to each. To average them, set it "
                "to mean.",
            )

    def check_scale(self, name: str, block: Samples) -> None:
        """Warn if a block of floats looks like unscaled 16-bit samples."""
        if (peak := np.abs(block).max()) > MAX_PLAUSIBLE_PEAK:
            self._report(
                "scale",
                f"The samples of {name} reach {peak:g}, but full scale is 1. If they are 16-bit "
                "values held as floats, divide them by 32768, or convert them to int16.",
            )

    def _report(self, kind: str, message: str) -> None:
        if kind not in self._reported:
            self._reported.add(kind)
            warn(message)
