from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audiofx.stages.augment.masks import draw_masks
from tests.support import pipeline, speech

LOGMEL = [{"stft": {"hop_length": 160, "spectrum": "power"}}, {"mel": {"n_mels": 80}}, "log"]


@settings(max_examples=25)
@given(seed=st.integers(), length=st.integers(300, 30000), value=st.sampled_from(["mean", 0, -7.5]))
def test_the_drawn_cells_are_filled_and_no_others(augmented, seed, length, value):
    pipe, samples = pipeline(*LOGMEL, {"spec_augment": {"value": value}}), speech()[:length]
    clean = pipe.run(samples)
    masked, chain = augmented(pipe, samples, seed)
    drawn, hidden = chain.drawn["spec_augment"], np.zeros(clean.shape, bool)
    assert len(drawn["bins"]) == len(drawn["frames"]) == 2
    for start, stop in drawn["bins"]:
        assert 0 <= start <= stop <= min(start + 27, 80)
        hidden[:, start:stop] = True
    for start, stop in drawn["frames"]:
        assert 0 <= start <= stop <= min(start + len(clean) // 5, len(clean))
        hidden[start:stop] = True
    np.testing.assert_array_equal(masked[~hidden], clean[~hidden])
    fill = clean.mean(dtype=np.float64) if value == "mean" else value
    np.testing.assert_allclose(masked[hidden], fill, rtol=1e-6)


@pytest.mark.parametrize("max_width, max_share", [(3, 1.0), (100, 0.55)])
def test_masks_have_the_stated_distribution(max_width, max_share):
    size, count = 6, 100_000
    masks = draw_masks(np.random.default_rng(0), size, count, max_width, max_share)
    seen = Counter(map(tuple, masks))
    chances = {(s, s + w): 1 / 4 / (size - w + 1) for w in range(4) for s in range(size - w + 1)}
    assert set(seen) == set(chances)
    for mask, chance in chances.items():
        assert seen[mask] / count == pytest.approx(chance, rel=0.06)
