"""The population's values, laid on the rows of a fitted model that may differ from it."""

from collections.abc import Iterator
from math import isclose, isfinite, nan

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import Row, Spec
from semstan.ir.text import inequality_text
from semstan.ir.values import value_of


def true_values(population: Spec, values: Floats, fitted: Spec) -> Floats:
    """A path or covariance that the population lacks is 0. A row with no counterpart in it is NaN."""
    known: dict[object, dict[str, float]] = {}
    for row, value in zip(population.rows, values, strict=True):
        group = population.groups[row.group] if population.groups else ""
        known.setdefault(row.slot, {})[group] = nan if row.random else value
    variables = {name for level in population.levels for name in (*level.modelled, *level.covariates)}

    def true_value(row: Row) -> float:
        if population.multilevel != fitted.multilevel and not row.is_coefficient:
            return nan
        is_link = (row.is_coefficient or row.is_covariance) and variables >= {row.lhs, *(row.factors or [row.rhs])}
        groups = (fitted.groups[row.group],) if fitted.groups and population.groups else population.groups or ("",)
        found = {known.get(row.slot, {}).get(group, 0.0 if is_link else nan) for group in groups}
        return found.pop() if len(found) == 1 else nan

    return np.array([0.0 if row.random else true_value(row) for row in fitted.rows])


def departures(fitted: Spec, truth: Floats) -> Iterator[str]:
    """Where the fitted model cannot take the population's values, since it fixes or constrains them otherwise."""
    for row, value in zip(fitted.rows, truth, strict=True):
        if row.value is not None and not row.hidden and _differ(row.value, value):
            yield f"{fitted.row_name(row)} is fixed at {row.value:g} but is {value:g}"
    for first, *others in fitted.holders.values():
        if any(_differ(truth[first], truth[other]) for other in others):
            yield f"{fitted.row_name(fitted.rows[first])} is tied to rows whose values differ"
    for constraint in fitted.visible_constraints:
        index = fitted.holders[constraint.parameter][0]
        value = float(value_of(fitted, constraint.expression, truth))
        if _differ(value, truth[index]):
            yield f"a constraint sets {fitted.row_name(fitted.rows[index])} to {value:g} but it is {truth[index]:g}"
    for inequality in fitted.inequalities:
        if value_of(fitted, inequality.slack, truth) < 0:
            yield f"{inequality_text(fitted, inequality)} is required but does not hold"


def _differ(one: float, other: float) -> bool:
    return isfinite(one) and isfinite(other) and not isclose(one, other, abs_tol=1e-9)
