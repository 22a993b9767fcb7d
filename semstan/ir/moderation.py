"""The values of moderated parameters, and the table with its moderators' origin moved.

A moderated coefficient or intercept is one more term of its equation. Variances, covariances and thresholds are not:
they are the table's `varying` rows, and have a value for each row of the data.
"""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import Moderation, Node, Row, Spec

type Moderators = Callable[[Moderation], Any]  # the value of a moderator, or of a product of them


def moderators_from(column: Callable[[str], Any]) -> Moderators:
    return lambda moderation: prod(map(column, moderation.by))


def moderated(spec: Spec, index: int, row: Callable[[int], Any], moderators: Moderators) -> Any:
    """A row's value at some values of the moderators. `row` looks up the table's values."""
    own, value = spec.rows[index], row(index)
    effects = ((effect, spec.rows[effect].moderation) for effect in spec.moderations.get(index, ()))
    shift = sum(row(effect) * moderators(moderation) for effect, moderation in effects if moderation)
    if own.column:
        return shift
    if own.is_variance:
        return value * np.exp(shift)
    if not own.is_covariance:
        return value + shift
    variances = spec.variances_of(own)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = value / prod(np.sqrt(row(k)) for k in variances)
        correlation = np.tanh(np.arctanh(correlation) + shift) if index in spec.moderations else correlation
    return correlation * prod(np.sqrt(moderated(spec, k, row, moderators)) for k in variances)


def by_unit(spec: Spec, row: Callable[[int], Any], moderators: Moderators) -> Callable[[int], Any]:
    """A lookup in which the varying rows have each unit's own value."""
    return lambda index: moderated(spec, index, row, moderators) if index in spec.varying else row(index)


@np.errstate(over="ignore", invalid="ignore")  # at year 0, a wide prior reaches beyond all numbers
def at_centres(spec: Spec, values: Floats, inverse: bool = False) -> Floats:
    """The same model with each moderator counted from its `centre`, which is how Stan and the priors have it.

    Where that would change a fixed variance, its variable is rescaled instead.
    """
    if not any(row.moderation and row.moderation.centre for row in spec.rows):
        return values
    found, sign = np.array(values, dtype=float), -1 if inverse else 1
    for index in spec.varying:
        if not spec.rows[index].column:
            found[..., index] = moderated(spec, index, lambda k: values[..., k], lambda one: sign * one.centre)
    for variance, unit in rescalings(spec, values):
        for index, power in rescaled_rows(spec, variance):
            found[..., index] *= unit ** (-sign * power)
    fixed = [index for index, row in enumerate(spec.rows) if row.value is not None]
    found[..., fixed] = values[..., fixed]
    return found


def rescalings(spec: Spec, values: Floats) -> Iterator[tuple[Row, Floats]]:
    """Each fixed variance with centred moderators, and its variable's SD at their centres over that at 0."""
    for index, effects in spec.varying.items():
        row = spec.rows[index]
        centres = {k: own.centre for k in effects if (own := spec.rows[k].moderation) and own.centre}
        if row.is_variance and not row.free and centres:
            yield row, np.exp(values[..., list(centres)] @ list(centres.values()) / 2)


def rescaled_rows(spec: Spec, variance: Row) -> Iterator[tuple[int, int]]:
    """The rows whose units hold a power of that of a variance's variable, with that power."""
    for index, row in enumerate(spec.rows):
        power = sum(power for node, power in spec.unit_powers(row) if node == Node(variance.lhs))
        if power and row.group == variance.group and not row.is_zero:
            yield index, power


def centred_rows(spec: Spec) -> set[int]:
    """The rows that `at_centres` changes."""
    found = {i for i, own in spec.varying.items() if any((m := spec.rows[k].moderation) and m.centre for k in own)}
    found |= {i for i in spec.varying if spec.rows[i].is_covariance and found & {*spec.variances_of(spec.rows[i])}}
    for variance, _ in rescalings(spec, np.zeros(len(spec.rows))):
        found |= {index for index, _ in rescaled_rows(spec, variance)}
    return found
