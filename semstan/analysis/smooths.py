"""Where the smooths' knots lie, and roughly how much the data say about their weights."""

from dataclasses import replace

import numpy as np

from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import values_as_predictor
from semstan.errors import SemstanError
from semstan.ir.equations import Equation, equations
from semstan.ir.matrices import linear_system
from semstan.ir.splines import Information, Spline, normal_points
from semstan.ir.table import Node, Row, Spec

FEWEST_VALUES = 3  # a line passes through any two
RELIABILITY = 0.8  # with which a latent variable is taken to be measured


def with_splines(spec: Spec, dataset: Dataset | None, typical: Typical, starts: Floats) -> Spec:
    rows = {(spec.node(row.factors[0], row.level), row.knots): row for row in spec.rows if row.is_smooth}
    if not rows:
        return spec
    predictors = _Predictors(spec, dataset, typical, starts)
    spec = replace(spec, splines=tuple(predictors.spline(row, node) for (node, _), row in rows.items()))
    totals: dict[tuple[int, ...], Floats] = {}
    for group in range(spec.n_groups if dataset else 0):
        for equation in equations(spec, group).values():
            for smooth in (term.smooth for term in equation.terms if term.smooth):
                weights = tuple(spec.rows[index].parameter or 0 for index in smooth.weights)
                totals[weights] = totals.get(weights, 0) + predictors.information(equation, smooth.spline, group)
    return replace(spec, information=tuple(Information.of(*each) for each in totals.items()))


def predicts_by_value(spec: Spec, node: Node) -> bool:
    """Whether a variable predicts by its column, rather than by a latent part or a latent response."""
    family = spec.family_at(node)
    if spec.is_latent(node) or family.latent_response:
        return False
    return not spec.is_split(node.name) or not family.normal_residual


class _Predictors:
    def __init__(self, spec: Spec, dataset: Dataset | None, typical: Typical, starts: Floats) -> None:
        self.spec, self.dataset, self.typical, self.starts = spec, dataset, typical, starts

    def spline(self, row: Row, node: Node) -> Spline:
        """Over a predictor's values, or over a latent one's distribution at the starts."""
        if self.dataset is None and self.spec.is_covariate(node):
            return self.spec.spline(node, row.knots)
        if self.dataset is None or not predicts_by_value(self.spec, node):
            mean, sd = self._mean_and_sd(node)
            return Spline.over(node, row.knots, mean + sd * normal_points())
        values = values_as_predictor(self.spec, self.dataset, node.name)[self.dataset.unit_rows(node.level)]
        values = values[~np.isnan(values)]
        if (distinct := len(np.unique(values))) < FEWEST_VALUES:
            message = f"{node.name} has only {distinct} distinct values, so it has no curve. Write it without s()."
            raise SemstanError(message, row.span)
        return Spline.over(node, row.knots, values)

    def information(self, equation: Equation, spline: Spline, group: int) -> Floats:
        """About one group's changes of slope, as in a regression on the hinges."""
        assert self.dataset
        node, outcome, knots = spline.node, equation.node, spline.knots
        units = self.dataset.group[self.dataset.unit_rows(outcome.level)] == group
        if predicts_by_value(self.spec, node):
            x = np.column_stack([self._column(node, outcome.level)[units]])
        else:  # an unreliable predictor blurs the hinges
            (mean, sd), z = self._mean_and_sd(node), normal_points()
            x = mean + sd * (RELIABILITY**0.5 * z[:, None] + (1 - RELIABILITY) ** 0.5 * z[5::10])
        x = x[~np.isnan(x[:, 0])]
        hinges = np.column_stack([knot.hinge(x).mean(axis=1) for knot in knots])
        hinges = _residuals(hinges, x.mean(axis=1))
        return hinges.T @ hinges / max(len(x), 1) * units.sum() / self._noise(equation, units)

    def _noise(self, equation: Equation, units: np.ndarray) -> float:
        """An outcome's residual variance. The starting value still holds the curves, so it is refitted if possible."""
        spec, node = self.spec, equation.node
        family, whole = spec.family_at(node), self.typical.scale[node] ** 2
        if family.discrete:
            return whole * float(np.exp(-self.typical.mean[node])) if family.counts else whole
        residual = 0.0 if equation.variance is None else float(self.starts[equation.variance])
        if spec.is_unobserved(node):
            return residual + (1 - RELIABILITY) * whole
        known = {one: self._column(one, node.level)[units] for one in equation.parents if predicts_by_value(spec, one)}
        hinges = (hinge for term in equation.terms if term.smooth for hinge, _ in term.smooth.hinges)
        bends = [hinge.knot.hinge(known[hinge[0]]) for hinge in hinges if hinge[0] in known]
        table = np.column_stack([self._column(node, node.level)[units], *known.values(), *bends])
        table = table[~np.isnan(table).any(axis=1)]
        if (spare := len(table) - table.shape[1]) > table.shape[1]:
            fitted = float(np.square(_residuals(table[:, 0], table[:, 1:])).sum() / spare)
            residual = min(residual or fitted, fitted)
        return max(residual, 1e-8 * whole)

    def _column(self, node: Node, level: int) -> Floats:
        assert self.dataset
        return values_as_predictor(self.spec, self.dataset, node.name)[self.dataset.unit_rows(level)]

    def _mean_and_sd(self, node: Node) -> tuple[float, float]:
        """Over all groups, from the linear part of the model, with its covariates taken as uncorrelated."""
        means, variances, typical = [], [], self.typical
        for group in range(self.spec.n_groups):
            linear = linear_system(equations(self.spec, group), self.starts, node.level)
            place, single = linear.place[node], [k for k, own in enumerate(linear.regressors) if len(own) == 1]
            effects, inputs = linear.effects[place, single], [linear.regressors[k][0] for k in single]
            means.append(linear.mean[place] + effects @ [typical.centre(one) for one in inputs])
            variances.append(linear.variance[place] + effects**2 @ [typical.spread(one) ** 2 for one in inputs])
        return float(np.mean(means)), float(np.sqrt(np.mean(variances) + np.var(means))) or typical.scale[node]


def _residuals(y: Floats, predictors: Floats) -> Floats:
    """Of a regression with an intercept."""
    if not len(y):
        return y
    x = np.column_stack([predictors - predictors.mean(axis=0)])
    x, y = x / np.linalg.norm(x, axis=0).clip(1e-300), y - y.mean(axis=0)
    return y - x @ np.linalg.lstsq(x, y)[0]
