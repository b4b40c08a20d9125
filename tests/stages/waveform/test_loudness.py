"""Loudness against pyloudnorm, FFmpeg's ebur128 filter and the standard's own figures."""

import av
import numpy as np
import pyloudnorm
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from audiofx import Pipeline
from audiofx.dsp.k_weighting import KWeighting, coefficients
from audiofx.errors import InputError, UsageError
from tests.front_ends import preset, recordings
from tests.support import RATE, assert_close, pipeline, speech

LAYOUTS = {1: "mono", 2: "stereo", 4: "quad", 5: "5.0", 6: "5.1", 8: "7.1"}


def loudness(samples, rate):
    (value,) = preset("loudness").run(samples, rate)
    return value


def by_pyloudnorm(samples, rate):
    return pyloudnorm.Meter(rate, filter_class="DeMan").integrated_loudness(samples.T.astype(float))


def by_ffmpeg(channels, rate):
    """Return `M`, `S` and `I` after each 100 ms."""
    layout, graph = LAYOUTS[len(channels)], av.filter.Graph()
    source = graph.add_abuffer(format="flt", sample_rate=rate, layout=layout)
    graph.link_nodes(source, graph.add("ebur128", "metadata=1"), graph.add("abuffersink"))
    graph.configure()
    frame = av.AudioFrame.from_ndarray(channels.T.reshape(1, -1).copy(), "flt", layout)
    frame.sample_rate, frame.pts = rate, 0
    graph.push(frame)
    graph.push(None)
    readings = [dict(graph.pull().metadata) for _ in range(channels.shape[1] // (rate // 10))]
    return {key: np.array([float(r[f"lavfi.r128.{key}"]) for r in readings]) for key in "MSI"}


def programme(channels, rate):
    """Channels that differ in level, in pitch and in when they speak."""
    voice = np.tile(scipy.signal.resample_poly(speech(), rate, RATE), 3)
    rows = [np.roll(voice, 9000 * row) * 0.8 ** ((row + 3) % 6) for row in range(channels)]
    return np.array(rows, np.float32)


def test_the_filter_has_the_standards_coefficients_at_48_khz():
    numerator, denominator = coefficients(48000)
    shelf = [1.53512485958697, -2.69169618940638, 1.19839281085285]
    poles = [1, -1.69065929318241, 0.73248077421585], [1, -1.99004745483398, 0.99007225036621]
    np.testing.assert_allclose(numerator, np.convolve(shelf, [1, -2, 1]), atol=1e-9)
    np.testing.assert_allclose(denominator, np.convolve(*poles), atol=1e-9)


@given(rate=st.sampled_from([4000, 11025, 48010, 192000, 384000]) | st.integers(4000, 96000))
def test_the_matrices_are_the_recursive_filter(rate):
    hop = round(rate / 10)
    weighting = KWeighting.of(rate, hop)
    hops = np.random.default_rng(rate).standard_normal((4, hop), np.float32) + 0.5
    hops[0] = 0
    filled = np.pad(hops[1:], [(0, 0), (0, weighting.runs * weighting.run - hop)])
    expected = scipy.signal.sosfilt(scipy.signal.tf2sos(*coefficients(rate)), hops[1:].ravel())
    assert_close(weighting.filtered(filled, hops[:-1])[:, :hop].ravel(), expected, 1e-4)


def test_a_full_scale_tone_is_the_standards_minus_three():
    tone = np.sin(2 * np.pi * 997 / 48000 * np.arange(5 * 48000))
    assert loudness(tone, 48000) == pytest.approx(-3.01, abs=0.005)


@pytest.mark.parametrize("kind", ["synthetic", "speech", "music"])
@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100])
def test_integrated_loudness_equals_pyloudnorms(kind, rate, request):
    for clip in recordings(kind, rate, request):
        # pyloudnorm also counts a last window that is not whole, which the standard leaves out.
        clip = clip[: len(clip) // (rate // 5) * (rate // 5)]
        # Where 100 ms is no whole number of samples, the two place their windows differently.
        tolerance = 0.1 if rate % 10 else 0.02
        assert loudness(clip, rate) == pytest.approx(by_pyloudnorm(clip, rate), abs=tolerance)


@pytest.mark.parametrize("channels", [2, 5])
def test_channels_are_summed_as_pyloudnorm_sums_them(channels):
    samples = programme(channels, 48000)
    assert loudness(samples, 48000) == pytest.approx(by_pyloudnorm(samples, 48000), abs=0.05)


@pytest.mark.parametrize("channels", LAYOUTS)
def test_every_mode_and_layout_equals_ffmpegs(channels):
    samples = programme(channels, 48000)
    if channels == 8:  # FFmpeg weighs the back pair as surrounds, which BS.1770-4 does not.
        samples[4:6] = 0
    expected = by_ffmpeg(samples, 48000)
    assert loudness(samples, 48000) == pytest.approx(expected["I"][-1], abs=0.05)
    for mode, readings in {
        "momentary": expected["M"][3:],
        "short_term": expected["S"][29:],
    }.items():
        actual = Pipeline.load("loudness", {"loudness.mode": mode}).run(samples, 48000)
        np.testing.assert_allclose(actual[:, 0], readings, atol=0.01)


@pytest.mark.parametrize(("mode", "floor"), {"integrated": -70, "momentary": -120}.items())
def test_silence_gives_the_floor(mode, floor):
    actual = pipeline({"loudness": {"mode": mode}}).run(np.zeros(RATE, np.float32))
    np.testing.assert_allclose(actual, floor, atol=1e-4)


def test_it_needs_one_whole_window():
    assert np.isfinite(loudness(speech()[4000:10400], RATE))
    with pytest.raises(InputError, match=r"too short.*needs 6400"):
        loudness(speech()[4000:10399], RATE)


def test_channels_meet_in_a_live_stream_and_go_on_apart():
    rms = {"rms": {"input": "audio", "frame_length": 6400, "hop_length": 1600, "center": False}}
    stages = {"loudness": {"mode": "momentary"}}, rms, {"concat": {"inputs": ["loudness", "rms"]}}
    pipe = pipeline(*stages, outputs=["loudness", "concat"], channels="each")
    stereo, stream = programme(2, RATE), pipe.stream()
    parts = [stream.push(block) for block in np.array_split(stereo, 37, axis=1)] + [stream.finish()]
    together, joined = pipe.run(stereo).values()
    assert joined.shape == (2, len(together), 2)
    np.testing.assert_array_equal(joined[:, :, :1], [together, together])
    assert_close(np.concatenate([part["concat"] for part in parts], axis=1), joined)
    assert_close(np.concatenate([part["loudness"] for part in parts]), together)


@pytest.mark.parametrize("gain", [1, 0.008])
@pytest.mark.parametrize("channels", [1, 2])
def test_level_reaches_its_lufs_with_one_gain(channels, gain):
    samples = programme(channels, RATE) * gain
    levelled = pipeline({"level": {"lufs": -23}}, channels="each").run(samples)
    assert by_pyloudnorm(levelled, RATE) == pytest.approx(-23, abs=0.05)
    assert_close(levelled, samples * (levelled.max() / samples.max()))


def test_level_leaves_silence_and_may_leave_loud_files():
    faint = speech() * np.float32(1e-5)
    np.testing.assert_array_equal(pipeline({"level": {"lufs": -23}}).run(faint), faint)
    only_up = pipeline({"level": {"lufs": -50, "increase_only": True}})
    np.testing.assert_array_equal(only_up.run(speech()), speech())


@pytest.mark.parametrize(
    ("stages", "rate", "message"),
    [
        ([{"level": {"lufs": -23, "dbfs": -20}}], RATE, "either lufs, or dbfs"),
        ([{"stft": {"spectrum": "power"}}, {"level": {"lufs": -23}}], RATE, "on samples"),
        (["loudness"], 3000, "4000 Hz or more"),
    ],
)
def test_wrong_keys_are_named(stages, rate, message):
    with pytest.raises(UsageError, match=message):
        pipeline(*stages).plan(rate)
