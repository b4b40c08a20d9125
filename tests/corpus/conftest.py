from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import soundfile

from audiofx.corpus.run import CorpusRun, RunOptions
from audiofx.pipeline import Pipeline
from audiofx.storage import FeatureSet

STAGES = [{"stft": {"n_fft": 128, "spectrum": "power"}}, {"mel": {"n_mels": 8}}, {"log": {}}]


@dataclass
class Corpus:
    """A folder of audio, and a folder for its features."""

    audio: Path
    out: Path

    def add(self, *names, seconds=0.2, rate=8000, channels=1):
        for name in names:
            path = self.audio / name
            path.parent.mkdir(parents=True, exist_ok=True)
            random = np.random.default_rng(list(name.encode()))
            soundfile.write(path, random.uniform(-1, 1, (round(seconds * rate), channels)), rate)

    def pipeline(self, settings=None, stages=STAGES):
        return Pipeline.from_dict({"stages": stages}, settings)

    def run(self, settings=None, *inputs, stages=STAGES, watch=lambda _: None, **options):
        inputs = [str(path) for path in inputs or [self.audio]]
        pipeline = self.pipeline(settings, stages)
        return CorpusRun(pipeline, inputs, self.out, RunOptions(**options)).run(watch)

    def ids(self):
        return sorted(FeatureSet(self.out))

    def files(self):
        found = (path for path in self.out.rglob("*") if path.is_file())
        return sorted(path.relative_to(self.out).as_posix() for path in found)

    def assert_right(self, settings=None):
        """The folder holds the features of just the WAV files there are."""
        sources = {
            path.relative_to(self.audio).with_suffix("").as_posix(): path
            for path in self.audio.rglob("*.wav")
        }
        features, pipeline = FeatureSet(self.out), self.pipeline(settings)
        assert set(features) == set(sources)
        for key, path in sources.items():
            np.testing.assert_array_equal(features[key], pipeline.run(path), strict=True)


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "audio").mkdir()
    return Corpus(tmp_path / "audio", tmp_path / "out")
