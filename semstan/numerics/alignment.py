"""One rotation for all draws of a block: the same optimum, with its factors in the same order and direction."""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.ir.exploratory import Exploratory
from semstan.numerics.batches import first_to_last
from semstan.numerics.rotation import Rotator, nearest_orthogonal, rotated

STARTS = 100  # random ones, for the best optimum at the posterior's centre
SALIENT = 0.8  # of a factor's largest loading: the items whose places give its order
DISTINCT = 0.15  # two optima are rivals if some standardized loading differs by this much
MOST_RIVALS = 3
TESTED_DRAWS = 200


class Aligned(NamedTuple):
    """`turns` has one for each draw. `centre` is the pattern that they aim at, items × factors.

    `rivalled` is the share of the draws in which the criterion prefers a distinct optimum.
    """

    turns: Floats
    centre: Floats
    rivalled: float


def aligned_turns(block: Exploratory, loadings: Floats, draws: int, like: Floats | None = None) -> Aligned:
    """`loadings` are standardized and unrotated, each items × factors. `like` is another group's `centre`.

    The first so many are the posterior's `draws`, and the rest are only turned along.
    """
    rotator, centre = Rotator.of(block), _centre(loadings[:draws])
    best, *rivals = _optima(block, rotator, centre)
    best = _in_order(block, centre, best) if like is None else _matched(block, centre[None], best[None], like)[0]
    pattern = rotated(centre, best)
    # Each draw starts where the centre ended, once it has been turned to face the same way.
    facing = nearest_orthogonal(loadings.mT @ centre)
    turns, criterion = rotator.minimized(loadings, facing @ best)
    turns = _matched(block, loadings, turns, pattern)

    some = first_to_last(draws, TESTED_DRAWS)
    tested, beaten = loadings[some], np.zeros(len(some), dtype=bool)
    for rival in rivals:
        other = rotator.minimized(tested, facing[some] @ rival)
        gaps = rotated(tested, _matched(block, tested, other.turns, pattern)) - rotated(tested, turns[some])
        beaten |= (other.criterion < criterion[some]) & (np.abs(gaps).max(axis=(1, 2)) > DISTINCT)
    return Aligned(turns, pattern, float(beaten.mean()))


def _centre(loadings: Floats) -> Floats:
    """The loadings nearest to the mean of the common covariances, which no rotation of a draw changes."""
    count, side_by_side = loadings.shape[-1], np.concatenate(loadings, axis=1)
    values, vectors = np.linalg.eigh(side_by_side @ side_by_side.T / len(loadings))
    return vectors[:, -count:] * np.sqrt(values[-count:].clip(0))


def _optima(block: Exploratory, rotator: Rotator, centre: Floats) -> list[Floats]:
    """The distinct local optima, the best first."""
    count = len(block.factors)
    starts = nearest_orthogonal(np.random.default_rng(0).standard_normal((STARTS, count, count)))
    copies = np.broadcast_to(centre, (STARTS, *centre.shape))
    turns, criterion = rotator.minimized(copies, starts)
    turns, found = turns[np.argsort(criterion)], list[Floats]()
    while len(turns) and len(found) <= MOST_RIVALS:
        found.append(turns[0])
        own, pattern = copies[: len(turns)], rotated(centre, turns[0])
        turns = turns[np.abs(rotated(own, _matched(block, own, turns, pattern)) - pattern).max(axis=(1, 2)) > DISTINCT]
    return found


def _in_order(block: Exploratory, centre: Floats, turn: Floats) -> Floats:
    """By the mean place of each factor's salient items, with positive sums of loadings. A target has its own order."""
    pattern = rotated(centre, turn)
    turn = turn * np.where(_reversible(block) & (pattern.sum(axis=0) < 0), -1.0, 1.0)
    salient = np.abs(pattern) >= SALIENT * np.abs(pattern).max(axis=0)
    places = np.arange(len(pattern)) @ salient / salient.sum(axis=0)
    return turn if block.target else turn[:, np.argsort(places, kind="stable")]


def _matched(block: Exploratory, loadings: Floats, turns: Floats, pattern: Floats) -> Floats:
    """With the order and signs that bring each matrix nearest to `pattern`, as far as the criterion allows."""
    agreement, turns = pattern.T @ rotated(loadings, turns), turns.copy()
    if not block.target:
        in_place = (np.abs(agreement).argmax(axis=-1) == np.arange(len(block.factors))).all(axis=-1)
        for draw in np.flatnonzero(~in_place):
            from scipy.optimize import linear_sum_assignment  # slow to import

            order = linear_sum_assignment(np.abs(agreement[draw]), maximize=True)[1]
            turns[draw], agreement[draw] = turns[draw][:, order], agreement[draw][:, order]
    backwards = _reversible(block) & (np.diagonal(agreement, axis1=1, axis2=2) < 0)
    return turns * np.where(backwards, -1.0, 1.0)[:, None]


def _reversible(block: Exploratory) -> np.ndarray:
    """For each factor, whether the criterion is the same with its sign changed."""
    return np.array([not any(row[place] for row in block.target) for place in range(len(block.factors))])
