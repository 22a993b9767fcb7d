"""The PSUs' scores and information along some directions, from differences of each row's or cluster's likelihood."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.design_variance import Deviations, sums
from semstan.errors import SemstanError
from semstan.inference.survey.coordinates import Coordinates
from semstan.ir.hidden import with_covariates_as_outcomes
from semstan.ir.table import Spec
from semstan.numerics.batches import chunks, first_to_last
from semstan.numerics.cost import BUDGET, total_cost
from semstan.numerics.likelihood import log_likelihood, pointwise

TOLERANCE = 1e-4  # of each unit's integral
SLOPE_STEP, BEND_STEP = 0.1, 0.5  # in posterior SDs: for first differences, which go one way, and for second ones
# Where units are integrated by importance sampling, steps go both ways and are long enough to stand out from its
# noise: this share of the SD that a single unit would leave.
NOISY_STEP = 0.2
PROBED = 100  # units that tell whether there is such noise
MOST_UNITS = 10_000  # a subsample of so many gives the information to about 2%, and so an SD to 1%
MOST_COST = BUDGET / 2  # of a whole Hessian
NUMBERS_AT_ONCE = 2**21


class Differences:
    """Around a `centre`. Directions are rows of coordinates, each about one posterior SD long."""

    def __init__(self, spec: Spec, dataset: Dataset, space: Coordinates, centre: Floats) -> None:
        assert dataset.design is not None
        self.spec, self.dataset, self.space, self.centre = with_covariates_as_outcomes(spec), dataset, space, centre
        self.design, self.unit = dataset.design, dataset.unit(spec.top_level)
        self.psu, weights = self.design.psu[dataset.unit_rows(spec.top_level)], dataset.unit_weights(spec.top_level)
        self.weights = np.ones(len(self.psu)) if weights is None else weights
        probed = first_to_last(len(self.psu), PROBED)
        twice = np.vstack([heights for _, heights in self._heights(np.zeros((2, len(centre))), probed)])
        self._least_step = NOISY_STEP * np.sqrt(len(self.psu)) if np.abs(twice).max() > 1e-9 else 0.0

    def slopes(self, directions: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Some units at a time, and their own scores: units × directions."""
        lengths = self.space.steps(self.centre, directions, max(SLOPE_STEP, self._least_step))
        moves = lengths[:, None] * directions
        for units, heights in self._heights(np.vstack([moves, -moves]) if self._least_step else moves):
            if self._least_step:
                heights = (heights[:, : len(moves)] - heights[:, len(moves) :]) / 2
            yield units, heights / lengths

    def scores(self, directions: Floats) -> tuple[Floats, Floats, Floats]:
        """The weighted scores' sum and `Deviations`, and the size of each unit's share in the information."""
        total = np.zeros(len(directions))
        deviations, found, leverage = Deviations(self.design), np.zeros(()), np.empty(len(self.psu))
        for units, slopes in self.slopes(directions):
            total += self.weights[units] @ slopes
            found = found + deviations(self.weights[units, None] * slopes, self.psu[units])
            leverage[units] = self.weights[units] * np.square(slopes).sum(axis=1)
        return total, found, leverage

    def information(self, directions: Floats, leverage: Floats) -> Floats:
        """Minus the second derivative of each PSU's weighted log-likelihood: some PSUs × directions.

        Very many units are subsampled, by their weight and their `leverage`, so that rare answers are not missed.
        """
        chances = np.ones(len(leverage))
        if len(chances) > MOST_UNITS:
            chances = (MOST_UNITS / 2 * (leverage / leverage.sum() + self.weights / self.weights.sum())).clip(max=1)
        chosen = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
        lengths = self.space.steps(self.centre, directions, max(BEND_STEP, self._least_step))
        moves, (psus, psu) = lengths[:, None] * directions, np.unique(self.psu[chosen], return_inverse=True)
        both = np.vstack([heights for _, heights in self._heights(np.vstack([moves, -moves]), chosen)])
        bends = -(both[:, : len(moves)] + both[:, len(moves) :]) / lengths**2
        return sums(psu, bends, len(psus), (self.weights / chances)[chosen])

    def whole_information(self, directions: Floats) -> Floats | None:
        """Minus the Hessian of the weighted log-likelihood, unless that takes too long or is too noisy."""
        size, (i, j) = len(directions), np.triu_indices(len(directions))
        if self._least_step or len(i) * (total_cost(self.spec, self.dataset) + len(self.spec.rows)) > MOST_COST:
            return None
        lengths = self.space.steps(self.centre, directions, SLOPE_STEP)
        moves = lengths[:, None] * directions
        points = self.space.along(self.centre, np.vstack([0 * self.centre, moves, moves[i] + moves[j]]))
        heights = log_likelihood(self.spec, self.space.table_values(points), self.dataset, TOLERANCE).value
        (one, two), found = np.split(heights[1:] - heights[0], [size]), np.empty((size, size))
        found[i, j] = found[j, i] = one[i] + one[j] - two
        return found / np.outer(lengths, lengths) if np.isfinite(found).all() else None

    def _heights(self, moves: Floats, units: Ints | None = None) -> Iterator[tuple[Ints, Floats]]:
        """Some units at a time, and their log-likelihoods after each move, less that at the centre: units × moves."""
        units = np.arange(len(self.psu)) if units is None else units
        values = self.space.table_values(np.vstack([self.centre, self.space.along(self.centre, moves)]))
        for part in chunks(len(units), len(values), NUMBERS_AT_ONCE):
            data = self.dataset.take(np.flatnonzero(np.isin(self.unit, units[part])))
            try:
                heights = pointwise(self.spec, values, data, TOLERANCE).value
            except np.linalg.LinAlgError:
                raise _no_scores() from None
            if not np.isfinite(heights).all():
                raise _no_scores()
            yield units[part], (heights[1:] - heights[0]).T


def _no_scores() -> SemstanError:
    return SemstanError(
        "The draws can't be rescaled to the design, since the data have no likelihood in the middle of the posterior. "
        "The chains may disagree: fit without weights=, strata= and psu=, and see fit.diagnostics."
    )
