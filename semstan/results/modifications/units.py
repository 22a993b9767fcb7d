"""Scores for any model, from differences of each row's or cluster's log-likelihood.

Their outer product stands for the information. It needs no formula, but many units, and it understates a large gain.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from semstan.analysis.identification.rank import GenericPoint
from semstan.analysis.moderation import with_typical_columns
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.design_variance import Deviations
from semstan.errors import SemstanError
from semstan.ir.hidden import without_auxiliaries
from semstan.ir.table import Spec
from semstan.numerics.cost import BUDGET, draw_cost
from semstan.numerics.likelihood import pointwise
from semstan.results.modifications.restrictions import Restriction
from semstan.results.modifications.score_test import Block, Quadratic

STEP = 0.01  # in standardized units: wide enough that the error of quadrature doesn't show in a difference
TOLERANCE = 1e-4  # of each unit's integral
UNITS_A_PARAMETER = 3  # with fewer, the free parameters' scores explain any other by chance
STEEP = 20  # a root mean square of standardized scores, which is about 1 for a row, at which STEP is too long
FLAT = 1e-6  # likewise, one of a direction in which only priors hold the parameters
MOST_COST = 10 * BUDGET


def unit_quadratic(
    spec: Spec,
    dataset: Dataset,
    values: Floats,
    free: Floats,
    restrictions: Sequence[Restriction],
    sizes: Sequence[float],
    frames: int,
) -> Quadratic:
    """`free` has the free parameters' directions, in standardized units. `sizes` has a unit for each restriction."""
    spec = without_auxiliaries(spec)
    values, free = values[: len(spec.rows)], free[: len(spec.rows)]
    free = free[:, free[[not row.hidden or row.knot > 0 for row in spec.rows]].any(axis=0)]
    count, unit = len(dataset.unit_ids(spec.top_level)), "clusters" if spec.multilevel else "rows"
    start = "Modification indices of this model need the likelihood of each of its " + unit
    instead = "Use fit.residuals(), or the modifications of the model's linear part with normal outcomes."
    if count < UNITS_A_PARAMETER * free.shape[1]:
        raise SemstanError(f"{start}, and {count} are too few for {free.shape[1]} parameters. {instead}")
    base = _deficiency(spec)
    # Each is freed by itself, since all together would take an integral over every variable.
    models = [each.freed(spec) for each in restrictions]
    allowed, own_cost = MOST_COST / (2 * frames), draw_cost(spec, dataset, scored=True)
    costs = (draw_cost(model, dataset, scored=True) for model, _ in models)
    if (free.shape[1] + len(models)) * own_cost > allowed or free.shape[1] * own_cost + sum(costs) > allowed:
        raise SemstanError(f"{start} for each of {len(models)} modifications, which would take too long. {instead}")
    tested = [at for at, each in enumerate(restrictions) if _can_be_freed(each, models[at][0], base)]

    def scores_along(free: Floats, lengths: Floats, beside: Floats) -> tuple[Floats, Floats]:
        """Each restriction is lifted by its length, while the table's rows move by its column of `beside`."""
        lifted = np.zeros((count, len(models)))
        for at in tested:
            model, rows = models[at]
            own, direction = (np.pad(each, (0, len(model.rows) - len(values))) for each in (values, beside[:, at]))
            direction[list(rows)] += lengths[at] * np.array(list(rows.values()))
            lifted[:, at] = _scores(model, dataset, own, direction[None])[:, 0]
        return _scores(spec, dataset, values, free.T), lifted

    scores = _scaled_scores(scores_along, free, np.array(sizes))
    block = Block(np.arange(scores.shape[1]), scores.sum(axis=0), scores.T @ scores)
    if dataset.design is not None:
        weighted = scores if dataset.weights is None else dataset.weights[:, None] * scores
        deviations = Deviations(dataset.design)(weighted, dataset.design.psu)
        block = Block(block.places, weighted.sum(axis=0), weighted.T @ scores, deviations=deviations)
    return Quadratic([block], *np.split(np.eye(scores.shape[1]), [free.shape[1]], axis=1))


def _can_be_freed(each: Restriction, model: Spec, deficiency: int) -> bool:
    at_floor = each.row is not None and each.row.is_variance and each.row.is_zero
    return not at_floor and (each.row is None or _deficiency(model) <= deficiency)


def _scaled_scores(
    along: Callable[[Floats, Floats, Floats], tuple[Floats, Floats]], free: Floats, sizes: Floats
) -> Floats:
    """The scores of directions that span the `free` ones, and then those of the restrictions.

    The slope of a calendar year moves its outcome by hundreds of SDs, which an intercept takes back, and differences
    are too coarse for that. So such steps are shortened, and then combined into ones whose scores are uncorrelated.
    """
    beside = np.zeros((len(free), len(sizes)))
    of_free, lifted = along(free, sizes, beside)
    lengths = sizes
    if max(_spread(each).max(initial=0) for each in (of_free, lifted)) > STEEP:
        free, lengths = free / _spread(of_free).clip(1), sizes / _spread(lifted).clip(1)
        of_free, lifted = along(free, lengths, beside)
        free, of_free = (each / _spread(of_free).clip(1e-300) * (_spread(of_free) > 0) for each in (free, of_free))
        explained = np.linalg.lstsq(of_free, lifted, FLAT)[0]
        longer = 1 / np.maximum(_spread(lifted - of_free @ explained), lengths / sizes)
        _, spreads, axes = np.linalg.svd(of_free / np.sqrt(len(of_free)), full_matrices=False)
        lengths, beside = lengths * longer, -free @ explained * longer
        of_free, lifted = along(free @ axes.T / np.where(spreads > FLAT, spreads, 1), lengths, beside)
    return np.hstack([of_free, lifted / lengths])


def _spread(scores: Floats) -> Floats:
    return np.sqrt(np.square(scores).mean(axis=0))


def _scores(spec: Spec, dataset: Dataset, values: Floats, directions: Floats) -> Floats:
    """Units × directions."""
    points = np.concatenate([values + STEP * directions, values - STEP * directions])
    with np.errstate(all="ignore"):  # a step may cross a boundary, and then has no score
        above, below = np.split(pointwise(spec, points, dataset, TOLERANCE).value, 2)
        slopes = (above - below).T / (2 * STEP)
    return np.where(np.isfinite(slopes).all(axis=0), slopes, 0)


def _deficiency(spec: Spec) -> int:
    """In how many directions the linear part is not identified, priors apart."""
    spec = with_typical_columns(spec, None)
    bare = replace(spec, rows=tuple(replace(row, prior=None) for row in spec.rows), similar=())
    return min(GenericPoint(bare, seed).null_space().dimension for seed in (1, 2))
