"""What a mixture changes in the default priors.

They are the same for exchangeable classes, whichever is the reference. A class with few members or none is left to its
priors, so those of its own parameters stay near the data, and keep its variances from 0.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, log, sqrt

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.logits import stand_in
from semstan.ir.grouping import grouped
from semstan.ir.prior import WISHARTS, Basis, Combination, Prior
from semstan.ir.table import Row, Spec

# Prior SDs of a class's own parameters, in the units of `defaults.py`.
CLASS_MEAN = 3.0  # only a class of under a tenth of the rows can lie further out
CLASS_THRESHOLD = 1.0  # of an item without predictors: its categories' probabilities are then nearly uniform
CLASS_THRESHOLD_PREDICTED = 2.5
TYPICAL_SD, LOG_SD = 0.5, 1.0  # a class's residual SD is lognormal: its median over the variable's SD, and its log's SD
# A class that holds one repeated value would have no variance, whatever its prior. So its SD gets a floor.
HEAP = 5  # a value is a heap if it occurs so many times as often as its four neighbours do on average, plus one
HEAP_FLOOR, NEGLIGIBLE_FLOOR = 0.1, 0.01  # as shares of the variable's SD


def is_class_specific(spec: Spec, parameter: int | None) -> bool:
    return len({spec.class_of(row.group) for row in spec.rows_of(parameter)}) not in (0, spec.classes)


def is_class_probability(spec: Spec, row: Row) -> bool:
    """Whether a row only sets a category's probability in one class, as a threshold of an item without predictors does.

    Those are often near 0, where the likelihood levels off, so their priors are meant to be firm.
    """
    is_logit = row.op == "~1" and row.lhs in spec.owners and not spec.is_membership(row)
    if not (row.is_threshold or is_logit) or not is_class_specific(spec, row.parameter):
        return False
    return not spec.is_split(row.lhs) and not any(
        one.is_coefficient and one.outcome == row.outcome and not one.is_zero for one in spec.rows
    )


def mean_over_classes(spec: Spec, row: Row, values: Floats) -> float:
    """Of a free row's copies in its group."""
    own = ((index, one) for index, one in enumerate(spec.rows) if one.slot == row.slot and one.free)
    return float(np.mean([values[i] for i, one in own if spec.group_of(one.group) == spec.group_of(row.group)]))


def symmetric_logits(spec: Spec, basis: Basis) -> tuple[Basis, dict[int, float]]:
    """Each class's logit less the mean of the earlier classes', and the factor by which that narrows its prior.

    Independent normals on those (Helmert's contrasts) give the difference between any two classes the same prior.
    """
    found = {one.parameter: one for one in basis.combinations}
    before, factors = dict(found), dict[int, float]()
    for numbers in _logit_sets(spec):
        for count, number in list(enumerate(numbers, 1))[1:]:
            own = before.get(number, Combination(number, None, ()))
            weights = list(own.weights)
            for earlier in numbers[: count - 1]:
                terms = ((earlier, 1.0), *(before[earlier].weights if earlier in before else ()))
                weights += [(other, -weight / count) for other, weight in terms]
            summed = tuple((other, sum(each)) for other, each in grouped(weights).items())
            found[number], factors[number] = replace(own, weights=summed), sqrt((count + 1) / (2 * count))
    return replace(basis, combinations=tuple(found.values())), factors


def _logit_sets(spec: Spec) -> Iterator[tuple[int, ...]]:
    """The parameters of each term of membership that every class has freely, under a default prior."""
    rows = (row for row in spec.rows if spec.is_membership(row) and row.prior is None)
    free = (row for row in rows if row.free and (row.lower, row.upper) == (-inf, inf))
    by_term = grouped(((row.slot, spec.group_of(row.group)), row.parameter or 0) for row in free)
    for numbers in dict.fromkeys(map(tuple, by_term.values())):
        if len(set(numbers)) == spec.classes - 1 and spec.constrained.isdisjoint(numbers):
            yield numbers


def can_collapse(spec: Spec, row: Row, dataset: Dataset | None = None) -> bool:
    """Whether the likelihood has no limit as a variance goes to 0.

    That is so if it is one class's own, or if the data have so few values that each can have a class to itself.
    """
    if spec.classes == 1 or not row.is_variance or (name := _observed_as(spec, row)) is None:
        return False
    if is_class_specific(spec, row.parameter):
        return True
    if dataset is None:
        return False
    column = stand_in(spec, name, dataset.column)[1]
    return len(np.unique(column[~np.isnan(column)])) <= spec.classes


def _observed_as(spec: Spec, variance: Row) -> str | None:
    """The column of a variable, or of a factor's indicator that has no error."""
    node = variance.outcome
    if not spec.is_latent(node):
        return None if spec.is_cluster_part(node) or spec.family(node.name).discrete else node.name
    own = [row for row in spec.rows if (row.group, row.level) == (variance.group, variance.level)]
    exact = {row.lhs for row in own if row.is_variance and row.is_zero and node.level == spec.node(row.lhs).level}
    items = (row.rhs for row in own if row.op == "=~" and row.lhs == node.name and row.value == 1)
    return next((name for name in items if name in exact and name in spec.observed), None)


def sd_prior(unit: float) -> Prior:
    return Prior("lognormal", (round(log(TYPICAL_SD * unit), 2) + 0.0, LOG_SD), scale="sd")


def with_variance_floors(spec: Spec, dataset: Dataset | None, starts: Floats) -> Spec:
    """Bound the variances that can collapse and have no prior or bound of the user's, if their data have ties."""
    rows = list(spec.rows)
    for number, holders in spec.holders.items() if dataset and spec.classes > 1 else ():
        row = spec.row_of(number)
        if row.prior or row.lower > 0 or number in spec.constrained or _has_wishart(spec, row):
            continue
        if not can_collapse(spec, row, dataset):
            continue
        assert dataset is not None
        name = _observed_as(spec, row) or ""
        floor = _least_sd(stand_in(spec, name, dataset.column)[1][dataset.unit_rows(row.level)], spec.classes)
        alike = [index for index, other in enumerate(spec.rows) if other.slot == row.slot and other.free]
        floor = float(f"{min(floor, sqrt(starts[alike].min()) / 2):.2g}") ** 2  # programs print the SD
        for index in holders if floor else ():
            rows[index] = replace(rows[index], lower=floor)
    return replace(spec, rows=tuple(rows))


def _has_wishart(spec: Spec, variance: Row) -> bool:
    """Such a prior, written on a covariance, is the variance's too."""
    if not variance.is_variance:
        return False
    own = (row for row in spec.rows if row.is_covariance and (row.group, row.level) == (variance.group, variance.level))
    return any(row.prior and row.prior.family in WISHARTS for row in own if variance.lhs in (row.lhs, row.rhs))


def _least_sd(column: Floats, copies: int) -> float:
    """What rounding alone gives, or more where values are heaped, as at 0. The column has `copies` of each row."""
    seen = column[~np.isnan(column)]
    values, counts = np.unique(seen, return_counts=True)
    top = counts.argmax()
    near = np.argsort(np.abs(values - values[top]))[1:5]
    if counts[top] < 3 * copies or not len(near):
        return 0.0
    rounding = abs(values[near[0]] - values[top]) / sqrt(12)
    least = max(rounding, HEAP_FLOOR * seen.std() * (counts[top] >= HEAP * (counts[near].mean() + copies)))
    return float(least) if least > NEGLIGIBLE_FLOOR * seen.std() else 0.0
