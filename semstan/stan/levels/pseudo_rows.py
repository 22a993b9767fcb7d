"""Rows from which a sampled level's effects can be estimated as if there were no other level.

The program standardizes those effects by their normal posterior given these rows, so that they move with the
intercepts, slopes and SDs. Its accuracy affects speed alone.

Each column of the table is fitted by a rough mixed model with independent effects. A pseudo-row has what the other
levels' effects leave of it, and counts for less the less is known of them. At that model's variances the mean is then
the exact one, whatever the coefficients are.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.stan.levels.sparse import spread

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ROUNDS = 6  # of estimating the variances
RATIOS = (1e-4, 1e4)  # the range of an effect's variance over the error variance
TOLERANCE, MOST_ITERATIONS = 1e-6, 300  # of conjugate gradients


class Design(NamedTuple):
    """What a level's effects multiply in each row, the row's unit, and the number of units."""

    columns: Floats
    unit: Ints
    units: int

    @property
    def spread(self) -> "csr_array":
        return spread(self.columns, self.unit, self.units)

    @property
    def squares(self) -> Floats:
        """Each unit's sum of squares of each column."""
        return np.column_stack([np.bincount(self.unit, column**2, self.units) for column in self.columns.T])


def pseudo_rows(
    table: Floats, root: Floats, outcomes: int, designs: Mapping[int, Design], sampled: Sequence[int]
) -> dict[int, tuple[Floats, Floats]]:
    """For each sampled level, the table and the rows' weights. `table @ root` has the outcomes, then fixed columns."""
    if len(designs) == 1:
        return {sampled[0]: (table, np.ones(len(table)))}
    model = _MixedModel(designs)
    model.estimate(_summary(table @ root[:, :outcomes], table @ root[:, outcomes:]))
    fits = [model.fitted(model.effects(column)) for column in table.T]
    fitted = {level: np.column_stack([own[level] for own in fits]) for level in designs}
    errors, weights = table - sum(fitted.values()), {level: model.weights(level) for level in sampled}
    return {level: (fitted[level] + errors / own[:, None], own) for level, own in weights.items()}


def _summary(outcomes: Floats, fixed: Floats) -> Floats:
    """The first principal component of the outcomes' standardized residuals."""
    residuals = outcomes - fixed @ np.linalg.lstsq(fixed, outcomes)[0]
    sd = residuals.std(axis=0)
    return np.linalg.svd(residuals / np.where(sd > 0, sd, 1), full_matrices=False)[0][:, 0]


class _MixedModel:
    """`ratios` has, for each column of a level's design, its effects' variance over the error variance."""

    def __init__(self, designs: Mapping[int, Design]) -> None:
        from scipy.sparse import csr_array, hstack

        self.designs, self.squares = designs, {level: own.squares for level, own in designs.items()}
        self.ratios = {level: np.ones(own.columns.shape[1]) for level, own in designs.items()}
        self._matrix = csr_array(hstack([own.spread for own in designs.values()]))
        self._gram = csr_array(self._matrix.T @ self._matrix)

    def effects(self, values: Floats) -> dict[int, Floats]:
        """Their conditional means, as units × columns."""
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import cg

        prior = np.concatenate([np.tile(1 / self.ratios[level], own.units) for level, own in self.designs.items()])
        precision = self._gram + diags_array(prior)
        scaling = diags_array(1 / precision.diagonal())
        found = cg(precision, self._matrix.T @ values, rtol=TOLERANCE, maxiter=MOST_ITERATIONS, M=scaling)[0]
        parts = np.split(found, np.cumsum([own.size for own in self.squares.values()])[:-1])
        return {level: part.reshape(own.shape) for (level, own), part in zip(self.squares.items(), parts, strict=True)}

    def fitted(self, effects: Mapping[int, Floats]) -> dict[int, Floats]:
        return {level: (own.columns * effects[level][own.unit]).sum(axis=1) for level, own in self.designs.items()}

    def estimate(self, values: Floats) -> None:
        """Each variance is a sum of squares over its effective degrees of freedom, taken as if units were apart."""
        tiny = np.finfo(float).eps
        for _ in range(ROUNDS):
            effects = self.effects(values)
            used = {level: (1 - 1 / (1 + self.ratios[level] * own)).sum(axis=0) for level, own in self.squares.items()}
            left = max(len(values) - sum(own.sum() for own in used.values()), 1)
            error = np.square(values - sum(self.fitted(effects).values())).sum() / left + tiny
            for level, own in effects.items():
                self.ratios[level] = np.clip(np.square(own).sum(axis=0) / (used[level] + tiny) / error, *RATIOS)

    def weights(self, level: int) -> Floats:
        """The rows that two units share all bear the other unit's effect, which only its remaining rows tell."""
        variance, unit = np.ones(self._matrix.shape[0]), self.designs[level].unit
        for other, design in self.designs.items():
            if other != level:
                cell = np.unique(unit * design.units + design.unit, return_inverse=True)[1]
                shared = Design(design.columns, cell, int(cell.max()) + 1).squares[cell]
                variance += (shared / (self.squares[other][design.unit] - shared + 1 / self.ratios[other])).sum(axis=1)
        return 1 / variance
