"""Moderated parameters at chosen values of their moderators."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError, listed, one_of
from semstan.ir.moderation import moderated, moderators_from
from semstan.ir.table import Node, Spec
from semstan.results.fitted import Fitted
from semstan.results.intervals import COLUMNS, labelled
from semstan.results.predictor_values import column_of, predictor_values
from semstan.results.quantities import place, place_columns, unused

type At = Mapping[str, Any] | str | None  # values by moderator; or one moderator, at its typical values

# The tables' own columns, which a moderator's must not replace
TAKEN = {"label", "lhs", "op", "rhs", "group", "level", "factor", "item", "parameter", "category", "theta", *COLUMNS}


class Setting(NamedTuple):
    """Values of some variables: as the model has them, with dummies, and as a table shows them."""

    point: dict[Node, Floats | float]
    shown: dict[str, Any]


def settings(fit: Fitted, group: int, at: At, among: Iterable[Node]) -> list[Setting]:
    """Every combination of the values in `at`, whose names are `among` these variables or their columns."""
    if not (at is None or isinstance(at, str | Mapping)):
        raise SemstanError(f'at= takes values by moderator, as in {{"age": [20, 40, 60]}}, or its name; not {at!r}.')
    columns = {column.name: column for column in (column_of(fit, node) for node in among)}
    axes = []
    for name, given in ({at: None} if isinstance(at, str) else at or {}).items():
        one_of(name, list(columns), "a moderator")
        own = predictor_values(fit, group, columns[name])
        chosen = own.chosen(given)
        axes.append(
            [Setting(own.point(x), {unused(name, TAKEN): y}) for x, y in zip(chosen, own.shown(chosen), strict=True)]
        )
    return [
        Setting(
            {node: x for one in each for node, x in one.point.items()},
            {name: y for one in each for name, y in one.shown.items()},
        )
        for each in product(*axes)
    ]


def value_at(spec: Spec, index: int, values: Floats, point: Mapping[Node, Any]) -> Floats:
    """A row's draws at a point that has all its moderators."""
    moderators = moderators_from(lambda name: point[spec.node(name, spec.rows[index].level)])
    return moderated(spec, index, lambda k: values[..., k], moderators) + np.zeros(values.shape[:-1])


def moderators_of(spec: Spec, index: int) -> list[Node]:
    """With those of a covariance's variances."""
    row = spec.rows[index]
    owners = [index, *(spec.variances_of(row) if row.is_covariance else ())]
    effects = (spec.rows[effect].moderation for owner in owners for effect in spec.moderations.get(owner, ()))
    return list(dict.fromkeys(spec.node(name, row.level) for one in effects if one for name in one.by))


def moderation(fit: Fitted, labels: Sequence[str] | str | None, at: At, prob: float) -> pd.DataFrame:
    spec = fit.spec
    first = {(row.label, row.group): i for i in sorted(spec.moderations, reverse=True) if (row := spec.rows[i]).label}
    if not first:
        raise SemstanError("This model has no moderated parameter. Label one and write, say, l2 :~ age.")
    names = listed("labels", labels)
    for name in () if names is None else names or ["An empty list"]:
        one_of(name, [label for label, _ in first], "a moderated parameter's label")
    chosen = [index for index in sorted(first.values()) if names is None or spec.rows[index].label in names]
    everyone = [node for index in first.values() for node in moderators_of(spec, index)]
    records = [record for index in chosen for record in _records(fit, index, at, everyone)]
    keys, own = [key for key, _ in records], ["label", "lhs", "op", "rhs", *place_columns(spec)]
    columns = list(dict.fromkeys([*own, *(name for key in keys for name in key)]))
    table = labelled(keys, [draws for _, draws in records], prob, columns)
    table.attrs["prob"] = prob
    return table


def _records(fit: Fitted, index: int, at: At, everyone: list[Node]) -> Iterator[tuple[dict[str, object], Floats]]:
    """By default each moderator varies in turn. A covariance is followed by its correlation."""
    spec, values, row = fit.spec, fit.posterior.values, fit.spec.rows[index]
    own = moderators_of(spec, index)
    means = {node: fit.scales.mean[row.group][node] for node in own}
    each: list[At] = [at] if at is not None else [*dict.fromkeys(column_of(fit, node).name for node in own)]
    key = {"label": row.label, "lhs": row.lhs, "op": row.op, "rhs": row.rhs} | place(spec, row.group, row.level)
    points = [(one.shown, means | one.point) for asked in each for one in settings(fit, row.group, asked, everyone)]
    yield from ((key | shown, value_at(spec, index, values, point)) for shown, point in points)
    for shown, point in points if row.is_covariance else ():
        sds = [np.sqrt(value_at(spec, variance, values, point)) for variance in spec.variances_of(row)]
        yield key | {"op": "correlation"} | shown, value_at(spec, index, values, point) / sds[0] / sds[1]
