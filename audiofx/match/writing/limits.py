"""The logarithm's floor and offset, measured on all of a clip's frames."""

from typing import NamedTuple

import numpy as np

from audiofx.match.search.fitting import Fit, Scorer
from audiofx.match.search.guess import UNREACHED, Guess
from audiofx.spec import Block

MOST_VALUES = 1 << 16
WORTH_A_KEY = 0.03
"""A floor or an offset counts as seen if it lowers the score by this much."""
SHARES = (0.1, 0.03, 0.01, 3e-3, 1e-3, 2e-4, 3e-5)


class Limit(NamedTuple):
    value: float
    share: float
    """How far it may be off, as a share of the value."""


class Limits(NamedTuple):
    fit: Fit
    floor: Limit | None
    offset: Limit | None


def telling_rows(energies: Block) -> Block:
    """Return the numbers of the rows at the ends, the loudest, the quietest and a spread."""
    count = max(MOST_VALUES // energies.shape[1] // 2, 32)
    if len(energies) <= 2 * count:
        return np.arange(len(energies))
    ends = np.arange(-12, 12) % len(energies)
    loudest = energies.max(axis=1).argmax(keepdims=True)
    quietest = np.log(energies + 1e-30).mean(axis=1).argsort()[: count // 2]
    holes = energies[:, energies.any(axis=0)].min(axis=1).argsort()[: count // 2]
    spread = np.arange(count) * len(energies) // count
    return np.unique(np.concatenate([ends, loudest, quietest, holes, spread]))


def measure_limits(guess: Guess, energies: Block, rows: Block) -> Limits:
    """Return the fewest limits that explain how `rows` follow from `energies`."""
    chosen = telling_rows(energies)
    some = energies[chosen]
    scorer = Scorer(rows[chosen], lambda _: some)
    plain = guess.but(floor=UNREACHED, offset=UNREACHED)
    per_decade = guess.framing.decibels_a_decade
    # A floor that only the very least values reach lies between any two depths of a grid.
    lowest = per_decade * np.log10(float(some.max()) / float(some[some > 0].min()))
    floors = [guess.floor, lowest - 0.01, lowest - 1]
    floored = _with_limit(scorer, plain, "floor", floors)
    offset = _with_limit(scorer, plain, "offset", [guess.offset])
    both = _with_limit(scorer, offset.guess, "floor", floors)
    best = scorer.score(plain)
    # A floor is named before an offset, which is the same thing on digital silence.
    for fit in (floored, offset, both):
        best = fit if fit.score < best.score - WORTH_A_KEY else best
    if best.guess == plain and (floor := _floor_of_empty_bands(plain, some, rows[chosen])):
        depth = per_decade * np.log10(some.max() / floor.value)
        return Limits(Fit(plain.but(floor=depth), best.score), floor, None)
    values = dict(zip(("floor", "offset"), best.guess.limits(float(some.max())), strict=True))
    found = {
        name: Limit(value, _precision(scorer, best, name)) if best.guess[name] < UNREACHED else None
        for name, value in values.items()
    }
    return Limits(best, found["floor"], found["offset"])


def _floor_of_empty_bands(guess: Guess, energies: Block, rows: Block) -> Limit | None:
    """A band that covers no bin holds the floor, which the other bands' line translates."""
    is_empty = ~energies.any(axis=0)
    if guess.n_mfcc or not is_empty.any() or not energies[:, ~is_empty].all():
        return None
    logs, values = np.log(energies[:, ~is_empty], dtype=float).ravel(), rows[:, ~is_empty].ravel()
    slope, intercept = np.polyfit(logs, values, 1)
    error = float(np.median(np.abs((values - intercept) / slope - logs)))
    logarithm = (float(rows[0, is_empty][0]) - intercept) / slope
    if error > 0.01 or not -80 < logarithm <= logs.min():
        return None
    return Limit(float(np.exp(logarithm)), max(10 * error, 1e-4))


def _with_limit(scorer: Scorer, guess: Guess, name: str, likely: list[float]) -> Fit:
    depths = [
        *range(-10, 170, 10),
        *range(170, 290, 20),
        *(min(each, UNREACHED - 1) for each in likely),
    ]
    rough = scorer.best(guess.but(**{name: depth}) for depth in depths)
    finer = (rough.guess.but(**{name: rough.guess[name] + step}) for step in range(-8, 9, 2))
    return scorer.fit(scorer.best(finer).guess, ("floor", "offset"))


def _precision(scorer: Scorer, fit: Fit, name: str) -> float:
    """Return the largest share by which a limit can move without the score showing it."""
    for share in SHARES:
        step = 10 * np.log10(1 + share)
        moved = (fit.guess.but(**{name: fit.guess[name] + sign * step}) for sign in (1, -1))
        if scorer.best(moved).score < fit.score + WORTH_A_KEY:
            break
    return 3 * share
