"""The model's diagonally weighted least squares fit to the sample moments, starting from the posterior.

The posterior rests on whole patterns of answers. Where the model or its normality is wrong, that is not the fit to the
polychoric correlations by which limited-information indices are defined.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.ir.table import Spec
from semstan.ir.values import complete
from semstan.numerics.batches import chunks
from semstan.results.checks.directions import NO_EFFECT, spanned
from semstan.results.checks.informative import held_parameters
from semstan.results.checks.polychoric.moments import SampleMoments

STEP = 1e-4  # of a posterior SD, for central differences
MOST_STEPS = 50
CONVERGED = 1e-7  # a relative gain in the sum of squares
LEAST_DAMPING, FIRST_DAMPING, MOST_DAMPING = 1e-9, 1e-4, 1e6  # shares of the information's diagonal


@dataclass(frozen=True, eq=False)
class Solution:
    """`free` and `held` are orthonormal directions in which parameters move the weighted moments."""

    values: Floats
    free: Floats
    held: Floats


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """`draws` are draws × rows. Moments are those of all groups, end to end, over their standard errors."""

    spec: Spec
    groups: list[SampleMoments]
    draws: Floats

    @cached_property
    def errors(self) -> Floats:
        return np.sqrt(np.concatenate([group.variances for group in self.groups])).clip(1e-150)

    @cached_property
    def spans(self) -> list[slice]:
        """Each group's moments."""
        return [slice(*ends) for ends in pairwise([0, *np.cumsum([len(group.estimates) for group in self.groups])])]

    def times_cov(self, directions: Floats) -> Floats:
        """The moments' sampling covariance times some directions. Groups that share a survey's PSUs covary."""
        scaled = [directions[own] / self.errors[own, None] for own in self.spans]
        found = [group.cov @ own for group, own in zip(self.groups, scaled, strict=True)]
        roots = [group.deviations for group in self.groups if group.deviations is not None]
        moves = [root @ own for root, own in zip(roots, scaled, strict=False)]
        for at, (root, own) in enumerate(zip(roots, moves, strict=True)):
            found[at] += root.T @ (sum(moves) - own)
        return np.vstack(found) / self.errors[:, None]

    def residuals(self, values: Floats) -> Floats:
        size = len(self.spec.modelled_nodes) ** 2
        with np.errstate(invalid="ignore", divide="ignore"):
            parts = [
                np.hstack([group.estimates - group.layout.implied(values[some]) for group in self.groups])
                for some in chunks(len(values), size)
            ]
        return np.concatenate(parts) / self.errors

    def solution(self) -> Solution:
        """Parameters that a prior holds stay at their posterior means, as do those that would pass their bounds."""
        start, held = self._start(), held_parameters(self.spec, self.draws)
        while True:
            free = np.array([number not in held for number in self._numbers], bool)
            point = self._minimum(start, free)
            rows = zip(self.spec.rows, self._values(point[None])[0], strict=True)
            beyond = {row.parameter for row, value in rows if not row.lower <= value <= row.upper}
            if not (more := {number for number in self._numbers if number in beyond} - held):
                break
            held |= more
        jacobian = self._jacobian(point, np.ones_like(free))
        own = spanned(jacobian[:, free])
        others = spanned(jacobian[:, ~free] - own @ (own.T @ jacobian[:, ~free]))
        return Solution(self._values(point[None]), own, others)

    @cached_property
    def _numbers(self) -> list[int]:
        return [number for number in self.spec.holders if number not in self.spec.derived]

    @cached_property
    def _points(self) -> Floats:
        return self.draws[:, [self.spec.holders[number][0] for number in self._numbers]]

    @cached_property
    def _units(self) -> Floats:
        return np.maximum(self._points.std(axis=0), 1e-4 * np.abs(self._points.mean(axis=0)))

    def _values(self, points: Floats) -> Floats:
        return np.atleast_2d(complete(self.spec, dict(zip(self._numbers, points.T, strict=True))))

    def _loss(self, point: Floats) -> float:
        """Infinite where the implied correlations are those of no variables."""
        values = self._values(point[None])
        loss = float(np.square(self.residuals(values)).sum())
        matrices = (group.layout.implied_with_correlations(values)[1] for group in self.groups)
        return loss if np.isfinite(loss) and all(np.linalg.eigvalsh(one).min() > 0 for one in matrices) else np.inf

    def _start(self) -> Floats:
        """The posterior mean, unless it lies between modes."""
        mean, losses = self._points.mean(axis=0), np.square(self.residuals(self.draws)).sum(axis=1)
        return mean if self._loss(mean) < losses.max() else self._points[losses.argmin()]

    def _jacobian(self, point: Floats, free: Flags) -> Floats:
        if not free.any():
            return np.zeros((len(self.errors), 0))
        steps = STEP * np.diag(self._units)[free]
        below, above = (self.residuals(self._values(point + sign * steps)) for sign in (-1, 1))
        return np.nan_to_num(below - above).T / (2 * STEP)

    def _minimum(self, point: Floats, free: Flags) -> Floats:
        """By Levenberg and Marquardt's method."""
        loss, damping = self._loss(point), FIRST_DAMPING
        for _ in range(MOST_STEPS):
            jacobian = self._jacobian(point, free)
            information, score = jacobian.T @ jacobian, self.residuals(self._values(point[None]))[0] @ jacobian
            ridge = np.diag(np.diag(information) + NO_EFFECT)
            while damping < MOST_DAMPING:
                moved = point.copy()
                moved[free] += self._units[free] * np.linalg.solve(information + damping * ridge, score)
                if (gain := loss - self._loss(moved)) >= 0:
                    break
                damping *= 10
            else:
                break
            point, loss, damping = moved, loss - gain, max(damping / 10, LEAST_DAMPING)
            if gain < CONVERGED * (loss + 1):
                break
        return point
