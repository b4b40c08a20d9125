"""spec_augment in the torch module: when it acts, and that it draws as the NumPy stage does."""

import numpy as np
import pytest
import torch
from scipy import stats

from audiofx.export.runner import padded_with_nan
from audiofx.stages.augment.masks import draw_masks
from tests.support import assert_close, pipeline, speech

POWER = {"stft": {"n_fft": 64, "hop_length": 40, "spectrum": "power"}}
HIDDEN = -1.0


def hidden_of(lengths, rows, **keys):
    """Return for each length `[rows, frames, bins]`, true under a mask."""
    module = pipeline(POWER, {"spec_augment": {"value": HIDDEN, **keys}}).to_torch().train()
    audio, counts = padded_with_nan([speech()[:length] for length in lengths] * rows)
    torch.manual_seed(0)
    features, frames = module(torch.from_numpy(audio), counts)
    assert not any(row[count:].any() for row, count in zip(features, frames, strict=True))
    is_hidden = (features == HIDDEN).numpy()
    return [is_hidden[row :: len(lengths), : frames[row]] for row in range(len(lengths))]


def test_it_acts_in_training_mode_alone_and_on_torchs_generator():
    pipe, audio = pipeline(POWER, "spec_augment", "log"), torch.tensor(speech()[None, :8000])
    module = pipe.to_torch()
    state = torch.get_rng_state()
    plain, _ = module(audio)
    assert torch.equal(torch.get_rng_state(), state)
    assert_close(plain[0].numpy(), pipe.run(audio[0].numpy()), 1e-4)

    def masked(seed):
        torch.manual_seed(seed)
        return module(audio.expand(2, -1))[0]

    torch.nn.Sequential(module).train()
    assert torch.equal(masked(1), masked(1))
    assert not torch.equal(masked(1), masked(2))
    assert not torch.equal(*masked(1))
    assert torch.equal(module.eval()(audio)[0], plain)
    assert module.train()(audio.to("meta"), [5000])[0].is_meta


@pytest.mark.parametrize("axis", ["time", "freq"])
def test_masks_are_distributed_as_the_stages_within_each_rows_own_length(axis):
    keys = {"time_masks": 0, "freq_masks": 0, f"{axis}_masks": 1}
    keys |= {f"{axis}_width": 12, f"{axis}_share": 0.3}
    rng = np.random.default_rng(0)
    for is_hidden in hidden_of([800, 2400], 1500, **keys):
        along = is_hidden.all(axis=2 if axis == "time" else 1)
        np.testing.assert_array_equal(along, is_hidden.any(axis=2 if axis == "time" else 1))
        assert (np.diff(along, prepend=False).sum(axis=1) <= 2).all()
        expected = np.array(draw_masks(rng, along.shape[1], 20_000, 12, 0.3))
        widths, expected_widths = along.sum(axis=1), expected[:, 1] - expected[:, 0]
        starts, expected_starts = along.argmax(axis=1)[widths > 0], expected[expected_widths > 0, 0]
        assert set(widths) == set(expected_widths)
        assert along[:, 0].any() and along[:, -1].any()
        assert stats.ks_2samp(widths, expected_widths).pvalue > 0.01
        assert stats.ks_2samp(starts, expected_starts).pvalue > 0.01


@pytest.mark.parametrize("probability", [0, 0.3, 1])
def test_each_row_is_masked_with_the_probability(probability):
    (is_hidden,) = hidden_of([2400], 1000, probability=probability, time_masks=5)
    assert is_hidden.any(axis=(1, 2)).mean() == pytest.approx(probability, abs=0.04)


def test_the_fill_is_the_rows_own_mean_and_later_stages_see_the_masks():
    stages = [POWER, "spec_augment", {"mel": {"n_mels": 5}}]
    pipe, clips = pipeline(*stages, outputs=["spec_augment", "mel"]), [speech(), speech()[:9000]]
    audio, lengths = map(torch.from_numpy, padded_with_nan(clips))
    torch.manual_seed(0)
    features, _ = pipe.to_torch().train()(audio.requires_grad_(), lengths)
    for clip, masked in zip(clips, features["spec_augment"].detach().numpy(), strict=True):
        plain = pipe.run(clip)["spec_augment"]
        is_filled = np.isclose(masked[: len(plain)], plain.mean(), rtol=1e-5, atol=0)
        assert 0.02 < is_filled.mean() < 0.9
        assert_close(masked[: len(plain)], np.where(is_filled, plain.mean(), plain))
    torch.manual_seed(0)
    bands, _ = pipeline(*stages).to_torch().train()(audio, lengths)
    assert torch.equal(bands, features["mel"])
    bands.sum().backward()
    assert audio.grad.isfinite().all()
