"""The search for a pitch path against a dense search in float64, and its twins against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from audiofx.dsp.viterbi import Transitions, accumulate_scores, trace_back


@st.composite
def searches(draw):
    bins, reach, frames = (draw(st.integers(1, most)) for most in (50, 30, 12))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    step, leave = -rng.random(2 * reach - 1, np.float32), -rng.random(bins, np.float32)
    scores = draw(st.sampled_from([0, 1, 10])) * rng.standard_normal((frames, 2 * bins), np.float32)
    scores[0] -= scores[0].max()
    return Transitions(step, leave, -0.1, -0.7, draw(st.sampled_from([-1.5, -700]))), scores


def search(moves, scores, kernels):
    scores = scores.copy()
    accumulate_scores(moves, scores, kernels)
    return scores, trace_back(moves, scores, int(scores[-1].argmax()), kernels)


def dense_transitions(moves):
    """Return `[origin, target]`."""
    reach, bins = len(moves.step) // 2, np.arange(moves.bins)
    index = bins[:, None] - bins + reach
    inside = (index >= 0) & (index < len(moves.step))
    near = np.where(inside, moves.step[index * inside] + moves.leave[:, None], -np.inf)
    stay, change = near + moves.stay, near + moves.change
    return np.maximum(np.block([[stay, change], [change, stay]]), moves.jump)


@given(searches())
def test_no_path_scores_higher(case):
    moves, scores = case
    transitions, best = dense_transitions(moves), scores[0].astype(float)
    for row in scores[1:]:
        best = (best[:, None] + transitions).max(axis=0) + row
    _, path = search(moves, scores, "numpy")
    total = scores[np.arange(len(path)), path].sum() + transitions[path[:-1], path[1:]].sum()
    np.testing.assert_allclose(total, best.max(), atol=1e-3)


@given(searches())
def test_the_compiled_search_gives_numpys_bits(compiled_kernels, case):
    for pair in zip(search(*case, compiled_kernels), search(*case, "numpy"), strict=True):
        np.testing.assert_array_equal(*pair)


@given(searches(), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_scores_that_are_not_finite_still_give_states(compiled_kernels, case, value):
    moves, scores = case
    scores[len(scores) // 2 :: 3] = value
    _, path = search(moves, scores, compiled_kernels)
    assert ((path >= 0) & (path < 2 * moves.bins)).all()
