"""The example that goes from a labelled list to one ONNX file, run as its page says."""

import re
import shlex
import subprocess
import sys

import onnxruntime
import pytest

from audiofx import read_audio
from tests.support import ROOT

PAGE = (ROOT / "docs" / "training.md").read_text("utf-8")
(COMMAND,) = re.findall(r"^python (examples/classifier/.*)", PAGE, re.MULTILINE)
SCRIPT, TRAIN_LIST, TEST_LIST, OUT = shlex.split(COMMAND)


def run_example(train_list, test_list, folder):
    """Return how many test recordings it got right, and of how many."""
    command = [sys.executable, SCRIPT, train_list, test_list, OUT]
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "samples").symlink_to(ROOT / "samples")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return tuple(map(int, re.search(r"(\d+) of (\d+) are right", done.stdout).groups()))


def test_the_file_alone_tells_the_samples_voices_apart(samples, tmp_path):
    assert run_example(TRAIN_LIST, TEST_LIST, tmp_path) == (3, 3)
    session = onnxruntime.InferenceSession((tmp_path / OUT / "classifier.onnx").read_bytes())
    for index, voice in enumerate(["high", "low", "soft"]):
        audio, _ = read_audio(samples / "speech" / f"{voice}-2.flac", sample_rate=16000)
        (probabilities,) = session.run(None, {"audio": audio[None]})
        assert probabilities.argmax() == index
        assert probabilities.sum() == pytest.approx(1)


def test_it_learns_real_speakers(data, tmp_path):
    recordings = [sorted(folder.glob("*.flac")) for folder in sorted((data / "speech").iterdir())]
    speakers = [files for files in recordings if len(files) > 2][:6]
    for name, chosen in [("train.csv", slice(1, 4)), ("test.csv", slice(1))]:
        rows = [f"{file},{file.parent.name}" for files in speakers for file in files[chosen]]
        (tmp_path / name).write_text("\n".join(["path,label", *rows]))
    right, tested = run_example("train.csv", "test.csv", tmp_path)
    assert tested == 6
    assert right >= 5
