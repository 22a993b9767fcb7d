"""Where the smooths' knots lie: over a predictor's values, or over a latent one's distribution at the starts."""

from dataclasses import replace

import numpy as np

from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import values_as_predictor
from semstan.errors import SemstanError
from semstan.ir.equations import equations
from semstan.ir.matrices import linear_system
from semstan.ir.splines import Spline
from semstan.ir.table import Node, Row, Spec

FEWEST_VALUES = 3  # a line passes through any two


def with_knots(spec: Spec, dataset: Dataset | None, typical: Typical, starts: Floats) -> Spec:
    rows = {(spec.node(row.factors[0], row.level), row.knots): row for row in spec.rows if row.is_smooth}
    splines = tuple(_placed(spec, row, node, dataset, typical, starts) for (node, _), row in rows.items())
    return replace(spec, splines=splines) if splines else spec


def predicts_by_value(spec: Spec, node: Node) -> bool:
    """Whether a variable predicts by its column, rather than by a latent part or a latent response."""
    if spec.is_latent(node) or spec.family_at(node).latent_response:
        return False
    return not spec.is_split(node.name) or not spec.family_at(node).normal_residual


def _placed(spec: Spec, row: Row, node: Node, dataset: Dataset | None, typical: Typical, starts: Floats) -> Spline:
    if spec.is_covariate(node) and dataset is None:
        return spec.spline(node, row.knots)
    if dataset is None or not predicts_by_value(spec, node):
        return Spline.over_normal(node, row.knots, *_mean_and_sd(spec, node, typical, starts))
    values = values_as_predictor(spec, dataset, node.name)[dataset.unit_rows(node.level)]
    values = values[~np.isnan(values)]
    if (distinct := len(np.unique(values))) < FEWEST_VALUES:
        message = f"{node.name} has only {distinct} distinct values, so it has no curve. Write it without s()."
        raise SemstanError(message, row.span)
    return Spline.over(node, row.knots, values)


def _mean_and_sd(spec: Spec, node: Node, typical: Typical, starts: Floats) -> tuple[float, float]:
    """Over all groups, from the linear part of the model, with its covariates taken as uncorrelated."""
    means, variances = [], []
    for group in range(spec.n_groups):
        linear = linear_system(equations(spec, group), starts, node.level)
        place, single = linear.place[node], [k for k, factors in enumerate(linear.regressors) if len(factors) == 1]
        effects, inputs = linear.effects[place, single], [linear.regressors[k][0] for k in single]
        means.append(linear.mean[place] + effects @ [typical.centre(one) for one in inputs])
        variances.append(linear.variance[place] + effects**2 @ [typical.spread(one) ** 2 for one in inputs])
    return float(np.mean(means)), float(np.sqrt(np.mean(variances) + np.var(means))) or typical.scale[node]
