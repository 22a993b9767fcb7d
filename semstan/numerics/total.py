"""The log-likelihood at values that a user supplies, with the covariates' own model at its maximum likelihood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from semstan.analysis.scales import row_units, variable_scales
from semstan.analysis.starts.values import start_values
from semstan.arrays import Floats
from semstan.data.cells import by_cell
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.table import Spec
from semstan.ir.values import values_from_frame
from semstan.numerics.covariates import covariate_model
from semstan.numerics.likelihood import log_likelihood
from semstan.planning.structure import structures_of

STEP = 1e-5
FLOOR = 1e-9  # added to each standardized variance, so that one whose estimate is 0 leaves the matrices regular


class Estimate(float):
    """A number that knows its numerical error."""

    error: float = 0.0


def total_log_likelihood(spec: Spec, frame: pd.DataFrame, datasets: Sequence[Dataset]) -> Estimate:
    for row in (row for row in spec.rows if row.is_smooth and not row.is_zero):
        raise SemstanError(f"A table of estimates doesn't hold the curve of {spec.row_name(row)}. Use fit.loo().")
    values = values_from_frame(spec, frame)
    try:
        each = [log_likelihood(spec, fill_hidden(spec, values, dataset), dataset) for dataset in datasets]
    except np.linalg.LinAlgError as error:
        raise SemstanError("These values imply a covariance matrix that is not positive definite.") from error
    total = Estimate(np.mean([one.value for one in each]))
    total.error = float(np.mean([one.error for one in each]))
    return total


def fill_hidden(spec: Spec, values: Floats, dataset: Dataset) -> Floats:
    """A copy of `values` with the covariate model's maximum likelihood estimates in its rows."""
    filled, covariates = np.array(values), covariate_model(spec)
    if covariates:
        filled[..., covariates.rows] = maximum_likelihood(replace(covariates.spec, classes=1), by_cell(spec, dataset))
        _move_means_between(spec, filled)
    return filled


def _move_means_between(spec: Spec, values: Floats) -> None:
    """The data tell only the sum of a split covariate's two intercepts. A hidden constraint says how it is shared."""
    intercepts = {(row.outcome, row.group): index for index, row in enumerate(spec.rows) if row.op == "~1"}
    for constraint in set(spec.constraints) - set(spec.visible_constraints):
        within = spec.holders[constraint.parameter][0]
        row = spec.rows[within]
        if not spec.parts_above(row.outcome):  # a cluster part, whose origin nothing depends on
            continue
        wanted = sum(weight * values[..., spec.holders[other][0]] for other, weight in constraint.weights)
        values[..., intercepts[spec.parts(row.lhs)[-1], row.group]] += values[..., within] - wanted
        values[..., within] = wanted


def maximum_likelihood(spec: Spec, dataset: Dataset) -> Floats:
    """By BFGS on central differences, which are all evaluated in one call."""
    spec = replace(spec, rows=tuple(replace(row, hidden=False) for row in spec.rows))
    if not spec.holders:  # as the autoregressions of a time series' covariates
        return np.array([row.value for row in spec.rows])
    coordinates = _Coordinates(spec, dataset)
    steps = STEP * np.eye(len(spec.rows))[coordinates.free]

    def descent(point: Floats) -> tuple[float, Floats]:
        centre = coordinates.start.copy()
        centre[coordinates.free] = point
        values = coordinates.values(np.vstack([centre, centre + steps, centre - steps]))
        loss = -log_likelihood(spec, values, dataset).value / len(dataset)
        above, below = np.split(loss[1:], 2)
        return loss[0], (above - below) / (2 * STEP)

    best = coordinates.start.copy()
    best[coordinates.free] = minimize(descent, best[coordinates.free], jac=True, options={"gtol": 1e-9}).x
    return coordinates.values(best[None])[0]


class _Coordinates:
    """A number for each row: standardized, with intercepts at the predictors' means and covariances by their root."""

    def __init__(self, spec: Spec, dataset: Dataset) -> None:
        self.free = np.array([row.free for row in spec.rows])
        self.units = row_units(spec, variable_scales(spec, dataset), {})
        self.centring = np.eye(len(spec.rows))
        self.blocks = []
        means = dict(zip(dataset.names, dataset.sample.mean, strict=True))
        for structure in structures_of(spec):
            for equation in structure.system.values():
                for term in equation.terms if equation.intercept is not None else ():
                    if self.free[equation.intercept]:
                        self.centring[term.row, equation.intercept] = -means.get(term.factors[0].name, 0.0)
            for nodes in structure.residual_blocks:
                own = [structure.system[node] for node in nodes]
                if own[0].variance is not None and self.free[own[0].variance]:
                    self.blocks.append(np.array([[e.covariances.get(n, e.variance) for n in nodes] for e in own]))
        self.start = np.linalg.solve(self.centring.T, start_values(spec, dataset)) / self.units
        for index, row in enumerate(spec.rows):
            if row.op == "~1" and row.start is None and row.free:
                within_part = spec.parts_above(row.outcome)
                self.start[index] = 0.0 if within_part else means.get(row.lhs, 0.0) / self.units[index]
        for rows in self.blocks:
            lower = np.tril_indices(len(rows))
            self.start[rows[lower]] = np.linalg.cholesky(self.start[rows])[lower]

    def values(self, points: Floats) -> Floats:
        points = points.copy()
        for rows in self.blocks:
            root = np.tril(points[:, rows])
            points[:, rows] = root @ root.mT + FLOOR * np.eye(len(rows))
        return (points * self.units) @ self.centring
