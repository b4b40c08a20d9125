"""Arrays that can be read, but were probably meant otherwise."""

import numpy as np
import pytest

from audiofx import Pipeline
from audiofx.errors import AudioFxWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")


def pipeline(**audio):
    stages = [{"stft": {"n_fft": 64, "spectrum": "power"}}]
    return Pipeline.from_dict({"audio": {"sample_rate": 16_000, **audio}, "stages": stages})


def run_whole(samples, **audio):
    return pipeline(**audio).run(samples)


def push_twice(samples, **audio):
    stream = pipeline(**audio).stream()
    return stream.push(samples), stream.push(samples)


@pytest.mark.parametrize("run", [run_whole, push_twice])
@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda speech: bytearray((speech * 32768).astype(np.int16)), "np.frombuffer"),
        (lambda speech: speech * 32768, "divide them by 32768"),
        (lambda speech: speech.reshape(6, -1), "set audio.channels to each"),
    ],
)
def test_a_mistake_gets_one_warning_with_the_remedy(speech, run, mistake, remedy):
    with pytest.warns(AudioFxWarning, match=remedy) as caught:
        run(mistake(speech))
    assert len(caught) == 1


@pytest.mark.parametrize("run", [run_whole, push_twice])
def test_what_was_meant_gets_none(speech, run):
    run(np.random.default_rng(0).standard_normal(16_000))
    run((speech * 127 + 128).astype(np.uint8))
    run(speech.reshape(2, -1))
    run(speech.reshape(6, -1).T)
    run(speech.reshape(6, -1), channels="mean")
    assert len(run_whole(speech.reshape(6, -1), channels="each")) == 6


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_a_refused_push_leaves_the_stream_as_it_was(speech, rate):
    stream = pipeline().stream(rate)
    rows = [stream.push(speech[:5000])]
    with pytest.raises(InputError, match="NaN at sample 5000"):
        stream.push(np.full(700, np.nan))
    rows += [stream.push(speech[5000:]), stream.finish()]
    np.testing.assert_allclose(np.concatenate(rows), pipeline().run(speech, rate), rtol=1e-5)
