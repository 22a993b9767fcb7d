"""Maximum likelihood estimates of the covariates' own model, whose residual blocks are wholly free."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from semstan.analysis.starts.scales import row_units, variable_scales
from semstan.analysis.starts.values import start_values
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import WITHIN, Spec
from semstan.numerics.likelihood import log_likelihood
from semstan.numerics.structure import structure

STEP = 1e-5
FLOOR = 1e-9  # added to each standardized variance, so that one whose estimate is 0 leaves the matrices regular


def maximum_likelihood(spec: Spec, dataset: Dataset) -> Floats:
    """By BFGS on central differences, which are all evaluated in one call."""
    spec = replace(spec, rows=tuple(replace(row, hidden=False) for row in spec.rows))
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
        for model in (structure(spec, group) for group in range(spec.n_groups)):
            for equation in model.system.values():
                for term in equation.terms if equation.intercept is not None else ():
                    if self.free[equation.intercept]:
                        self.centring[term.row, equation.intercept] = -means.get(term.factors[0].name, 0.0)
            for nodes in model.residual_blocks:
                own = [model.system[node] for node in nodes]
                if own[0].variance is not None and self.free[own[0].variance]:
                    self.blocks.append(np.array([[e.covariances.get(n, e.variance) for n in nodes] for e in own]))
        self.start = np.linalg.solve(self.centring.T, start_values(spec, dataset)) / self.units
        for index, row in enumerate(spec.rows):
            if row.op == "~1" and row.start is None:
                within_part = row.level == WITHIN and spec.is_split(row.lhs)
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
