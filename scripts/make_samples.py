"""Write samples/: three espeak-ng voices with two clips each, and a stereo chirp."""

import io
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr

SAMPLES = Path(__file__).parents[1] / "samples"
VOICES = {"low": "en-us+m3", "high": "en-us+steph", "soft": "en-us+Annie"}
SENTENCES = [
    "A window slides along the sound, and every step becomes a frame.",
    "Quiet vowels and sharp clicks leave very different pictures behind.",
]


def speak(voice: str, sentence: str) -> np.ndarray:
    """Return a sentence as espeak-ng speaks it, `[samples]` at 16 kHz."""
    command = ["espeak-ng", "-v", voice, "-s", "160", "--stdout", sentence]
    wav = subprocess.run(command, check=True, capture_output=True).stdout
    speech, rate = soundfile.read(io.BytesIO(wav))
    return 0.8 * soxr.resample(speech, rate, 16000)


def chirp(rate: int, seconds: float) -> np.ndarray:
    """Return a sweep, `[samples, 2]`, that rises on the left and falls on the right."""
    hertz = np.geomspace(100, 7000, int(rate * seconds))
    rising = 0.4 * np.sin(2 * np.pi * np.cumsum(hertz) / rate)
    return np.stack([rising, rising[::-1]], axis=1)


def main() -> None:
    (SAMPLES / "speech").mkdir(parents=True, exist_ok=True)
    for name, voice in VOICES.items():
        for number, sentence in enumerate(SENTENCES, 1):
            path = SAMPLES / "speech" / f"{name}-{number}.flac"
            soundfile.write(path, speak(voice, sentence), 16000, "PCM_16")
    soundfile.write(SAMPLES / "chirp.wav", chirp(44100, 2.0), 44100, "PCM_16")


if __name__ == "__main__":
    main()
