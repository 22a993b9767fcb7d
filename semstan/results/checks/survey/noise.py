"""How much a design's sampling error moves the residual means and covariances of a linear normal model.

The saturated model's estimates have the covariance inverse(A) B inverse(A), from its information A and the design's
covariance B of its score. In units where A is the identity, fitting removes the error in the directions of the free
parameters. The mean variance of what is left is the chi-square's scaling factor (Satorra and Bentler, 1994).
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.linalg import block_diag

from semstan.arrays import Floats
from semstan.data.sufficient import cross_product_root
from semstan.numerics.batches import chunks
from semstan.results.checks.chi_square import Frame
from semstan.results.checks.directions import completed, independent_rows, jacobian, spanned
from semstan.results.checks.informative import held_parameters
from semstan.results.checks.linear import design_of
from semstan.results.checks.normal import Normal, basis_of, on_basis
from semstan.results.checks.normal_rows import NormalRows, upper

UNINFORMED = 1e-10  # an eigenvalue of the scaled information, as for two outcomes that are never seen together
# The least share of its variance that a residual is taken to have. One that the model reproduces has none, and yet is
# not 0, since a posterior mean is no maximum likelihood estimate.
LEAST_LEFT = 0.05
STEP = 1e-4  # of an error, for the delta method

type Statistic = Callable[[Normal], Floats]


class Saturated:
    """One group's saturated model. Its slopes are on orthonormal combinations of the design's columns."""

    def __init__(self, frame: Frame, number: int) -> None:
        self.group, self.estimates = group, estimates = frame.groups[number], frame.estimates[number]
        own = frame.dataset.in_group(number)
        design, self.basis, self._survey = design_of(own, group.inputs), basis_of(group.data.design.T), own.design
        residuals = own.columns(group.outcomes) - design @ estimates.slopes[0].T
        regressors = np.column_stack([np.ones(len(own)), on_basis(design, self.basis)])
        self._rows = NormalRows(residuals, regressors, estimates.cov[0], own.weights)
        information = self._rows.information()
        unit = np.sqrt(np.where(np.diag(information) > 0, np.diag(information), 1))[:, None]
        sizes, axes = np.linalg.eigh(information / unit / unit.T)
        sizes, axes = np.sqrt(sizes[sizes > UNINFORMED]), axes[:, sizes > UNINFORMED]
        self.root, self._inverse_root = unit * axes * sizes, axes / unit / sizes

    def errors(self) -> Floats:
        """Rows whose cross-product is the covariance of the standardized estimates. They are large, and not kept."""
        assert self._survey is not None
        return self._rows.deviations(self._survey) @ self._inverse_root

    def implied(self, values: Floats) -> Floats:
        """The standardized moments at some draws."""
        parts = (normal for _, normal in self.group.normals(values))
        moments = [np.hstack([(slopes @ self.basis).reshape(len(cov), -1), upper(cov)]) for slopes, cov in parts]
        return np.vstack(moments) @ self.root

    def independent(self) -> Floats:
        """The standardized directions in which the independence model is free."""
        own = np.isin(np.arange(len(self.group.outcomes)), self.group.blocks.outcomes)
        auxiliary = np.isin(np.arange(len(own)), self.group.blocks.auxiliaries)
        slopes = ~own[:, None] | (np.arange(self.basis.shape[1]) == 0)
        cov = np.eye(len(own), dtype=bool) | np.outer(~own, ~own) | auxiliary | auxiliary[:, None]
        free = self.root[np.append(slopes, cov[np.triu_indices(len(own))])].T
        return spanned(free / np.linalg.norm(free, axis=0).clip(1e-300))

    def variances(self, statistic: Statistic, errors: Floats) -> Floats:
        """Of a function of the estimates, by the delta method."""
        moves, (slopes, cov) = STEP * cross_product_root(errors) @ self._inverse_root.T, self.estimates
        size, base = cov.shape[-1], statistic(self.estimates)
        (i, j), total = np.triu_indices(size), np.zeros(base.shape[1:])
        unit = np.linalg.norm(self.basis, axis=1).clip(1e-300)
        back = np.linalg.pinv(self.basis / unit[:, None], rtol=1e-13) / unit
        for some in chunks(len(moves), self.group.data.numbers_per_draw):
            own, changes = moves[some], np.zeros((some.stop - some.start, size, size))
            changes[:, i, j] = changes[:, j, i] = own[:, -len(i) :]
            moved = Normal(slopes + own[:, : -len(i)].reshape(len(own), size, -1) @ back, cov + changes)
            total += np.square((statistic(moved) - base) / STEP).sum(axis=0)
        return total


class DesignNoise:
    """Groups may share PSUs, so their errors are taken together."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.groups = frame, [Saturated(frame, group.group) for group in frame.groups]

    @cached_property
    def _free(self) -> list[Floats]:
        """Each group's part of the directions of the parameters that no prior holds, at the draw that fits best."""
        spec, values = self.frame.spec, self.frame.values
        held, sds = held_parameters(spec, values), values.std(axis=0)
        places = np.array([at for at in independent_rows(spec) if spec.rows[at].parameter not in held and sds[at]], int)
        best = values[self.frame.chi_squares().sum(axis=0).argmin()]

        def implied(group: Saturated, points: Floats) -> Floats:
            return group.implied(completed(spec, points))

        slopes = [jacobian(partial(implied, group), best, places, sds) * sds[places] for group in self.groups]
        return self._by_group(spanned(np.vstack(slopes)))

    @cached_property
    def scalings(self) -> tuple[float, float]:
        """Of the model's chi-square, and of the independence model's. One without degrees of freedom has 1."""
        models = self._free, self._by_group(block_diag(*(group.independent() for group in self.groups)))
        whole, absorbed = 0.0, [np.zeros(()), np.zeros(())]
        for group, *own in zip(self.groups, *models, strict=True):
            errors = group.errors()
            whole += np.square(errors).sum()
            absorbed = [before + errors @ free for before, free in zip(absorbed, own, strict=True)]
        dfs = (sum(map(len, model)) - model[0].shape[1] for model in models)
        model, baseline = (
            (whole - np.square(own).sum()) / df if df else 1.0 for own, df in zip(absorbed, dfs, strict=True)
        )
        return float(model), float(baseline)

    @cached_property
    def _absorbed(self) -> Floats:
        return sum((group.errors() @ free for group, free in zip(self.groups, self._free, strict=True)), np.zeros(()))

    def errors(self, number: int, statistic: Statistic, residuals: Floats) -> Floats:
        """The standard errors of a statistic's residuals in one group. Each imputed frame has its own `residuals`."""
        group, count = self.groups[number], len(residuals)
        errors = group.errors()
        left = group.variances(statistic, errors - self._absorbed @ self._free[number].T)
        between = (1 + 1 / count) * residuals.var(axis=0, ddof=1) if count > 1 else 0
        return np.sqrt(np.maximum(left + between, LEAST_LEFT * group.variances(statistic, errors)).clip(1e-300))

    def _by_group(self, directions: Floats) -> list[Floats]:
        return np.split(directions, np.cumsum([group.root.shape[1] for group in self.groups])[:-1])
