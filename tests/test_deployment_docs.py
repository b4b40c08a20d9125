"""The examples of docs/deployment.md run as printed, and give NumPy's result."""

import shutil
from contextlib import chdir

import numpy as np
import onnx
import onnxruntime
import pytest

import audiofx
from tests.deployment_page import blocks, run_commands
from tests.front_ends import TOLERANCES, preset


@pytest.fixture(scope="module")
def page(tmp_path_factory, samples):
    """The variables that the page's Python leaves behind."""
    variables = {}
    with chdir(tmp_path_factory.mktemp("page")):
        shutil.copytree(samples, "samples")
        run_commands("".join(blocks("sh")))
        exec("".join(blocks("python")), variables)
    return variables


def assert_agrees(name, actual, expected):
    assert TOLERANCES[name].error(actual, expected) <= TOLERANCES[name].limit


def test_python(page):
    assert_agrees("whisper", page["features"][0], preset("whisper").run(page["samples"]))


def test_padded_batch(page):
    for clip, row in zip(page["clips"], page["rows"], strict=True):
        assert_agrees("parakeet", row, preset("parakeet").run(clip))


def test_streaming(page):
    offline = audiofx.Pipeline.load("kaldi-fbank", {"stft.snip_edges": False}).run(page["samples"])
    assert_agrees("kaldi-fbank", np.array(page["live"]), offline)


def test_joined_model(page):
    onnx.checker.check_model(page["joined"], full_check=True)
    session = onnxruntime.InferenceSession(page["joined"].SerializeToString())
    (mean,) = session.run(None, {"audio": page["samples"][None]})
    expected = preset("whisper-30s").run(page["samples"]).mean(axis=0, dtype=float)
    assert_agrees("whisper-30s", mean[0], expected)
