"""Audio in: any ordinary file, pipe or array, as a stream of float32 blocks."""

from audiofx.audio.conditioner import Conditioner
from audiofx.audio.decoders.base import AudioInfo
from audiofx.audio.options import AudioOptions
from audiofx.audio.pieces import segments, spans
from audiofx.audio.reader import (
    AUDIO_EXTENSIONS,
    Audio,
    audio_of_array,
    open_audio,
    probe,
    read_audio,
)

__all__ = [
    "AUDIO_EXTENSIONS",
    "Audio",
    "AudioInfo",
    "AudioOptions",
    "Conditioner",
    "audio_of_array",
    "open_audio",
    "probe",
    "read_audio",
    "segments",
    "spans",
]
