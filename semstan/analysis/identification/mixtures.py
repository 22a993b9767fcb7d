"""What a mixture needs beyond the identification of its classes as if they were known groups."""

from collections import defaultdict
from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np

from semstan.analysis.identification.modular import PRIME, echelon
from semstan.analysis.identification.rank import is_informative
from semstan.arrays import Ints
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError, counted
from semstan.ir.classes import slots_of
from semstan.ir.equations import all_equations
from semstan.ir.table import CLASS, ROW_LEVEL, Row, Spec

MOST_PARAMETERS = 400  # for the test of rank; models with more have so many items that it can hardly fail
FEWER = "Ask for fewer classes, add indicators, or fix or equate some parameters."


def with_known_classes(spec: Spec) -> Spec:
    """The logits are no part of any class's moments, so they are put at 0."""
    if spec.classes == 1:
        return spec
    rows = tuple(replace(row, value=0.0, parameter=None) if spec.is_membership(row) else row for row in spec.rows)
    left = {row.parameter for row in rows}
    constraints = tuple(one for one in spec.constraints if left.issuperset((one.parameter, *one.inputs)))
    similar = tuple(one for one in spec.similar if left.issuperset(one.parameters))
    return replace(spec, rows=rows, constraints=constraints, similar=similar)


def mixture_problem(spec: Spec) -> SemstanError | None:
    """The error to raise if no data could tell the classes' parameters, since nobody's class is known."""
    if spec.classes == 1:
        return None
    slots = [own for own in slots_of(spec, range(spec.n_user_groups)) if not spec.is_membership(spec.rows[own.max()])]
    kinds = ({(None, 0.0) if i < 0 else (spec.rows[i].parameter, spec.rows[i].value) for i in own} for own in slots)
    if all(len(own) == 1 for own in kinds):
        return SemstanError(
            "The classes differ in nothing, so the data can't tell them apart. Leave intercepts or thresholds free in "
            "each class, or name what differs in class_varying=."
        )
    items = [name for name in spec.outcomes if name not in spec.owners]
    if spec.multilevel or spec.covariates or not all(name in spec.categories for name in items):
        return None
    unknown = [number for number in spec.holders if not is_informative(spec.row_of(number))]
    count, patterns = len(unknown) - len(spec.constraints), prod(len(spec.categories[name]) for name in items)
    opening = f"The model is not identified: {spec.classes} classes have {counted(count, 'free parameter')}, and"
    if count > (patterns - 1) * spec.n_user_groups and not spec.similar:
        each = " in each group" if spec.user_groups else ""
        return SemstanError(
            f"{opening} the {patterns:,} possible patterns of answers determine only {patterns - 1:,}{each}. {FEWER}"
        )
    if _is_plain(spec) and count <= MOST_PARAMETERS and all(_rank(spec, unknown, seed) < count for seed in (1, 2)):
        return SemstanError(
            f"{opening} the answers to these {counted(len(items), 'item')} determine only {_rank(spec, unknown, 1)} "
            f"of them, since different classes give the same patterns. {FEWER}"
        )
    return None


def _is_plain(spec: Spec) -> bool:
    """Whether items are independent in each class, and each threshold is a cumulative probability under one link."""
    others = (row for row in spec.rows if not (row.is_threshold or spec.is_membership(row)))
    is_standard = all(row.value == row.is_variance for row in others)
    return is_standard and not (spec.constraints or spec.similar or spec.absent) and len({*spec.families.values()}) == 1


def _rank(spec: Spec, unknown: list[int], seed: int) -> int:
    """Of the patterns' probabilities, by the classes' odds and cumulative probabilities, at random whole numbers.

    Each row of the Jacobian is for the mean of a product of random scores, one for each item's answer.
    """
    rng = np.random.default_rng(seed)
    column: dict[int | None, int] = {number: place for place, number in enumerate(unknown)}
    drawn: dict[object, int] = defaultdict(lambda: int(rng.integers(1, PRIME)))

    def value(row: Row) -> int:
        return drawn[row.parameter, row.value, row.op]

    size, systems = len(unknown) + 2, all_equations(spec)
    jacobian = np.zeros((spec.n_user_groups, size, len(unknown) + 1), dtype=np.intp)  # the last column is for the rest
    for group, own in enumerate(jacobian):
        steps = {name: rng.integers(PRIME, size=(len(known), size)) for name, known in spec.categories.items()}
        odds, means = [], []
        for system in systems[spec.cell(group, 0) : spec.cell(group + 1, 0)]:
            cuts = {name: [spec.rows[i] for i in system[spec.node(name)].thresholds] for name in steps}
            scores = {name: (np.array([*map(value, cuts[name]), 1]) @ steps[name]) % PRIME for name in steps}
            index = system[spec.node(CLASS)].intercept
            odds.append((1, None) if index is None else (value(spec.rows[index]), spec.rows[index].parameter))
            means.append(mean := _product(list(scores.values())))
            for name, rows in cuts.items():
                rest = _product([odds[-1][0] + 0 * mean, *(each for other, each in scores.items() if other != name)])
                for row, step in zip(rows, steps[name], strict=False):
                    own[:, column.get(row.parameter, -1)] += rest * step % PRIME
        total = pow(sum(one for one, _ in odds), -1, PRIME)
        overall = sum(one * mean for (one, _), mean in zip(odds, means, strict=True)) % PRIME * total
        for (_, number), mean in zip(odds, means, strict=True):
            own[:, column.get(number, -1)] += (mean - overall) % PRIME
    return len(echelon(np.vstack(list(jacobian))[:, :-1] % PRIME).pivots)


def _product(factors: list[Ints]) -> Ints:
    return reduce(lambda one, other: one * other % PRIME, factors)


def require_enough_patterns(spec: Spec, dataset: Dataset) -> None:
    """Each class needs a unit, and a pattern of values, of its own."""
    import pandas as pd

    for group in range(spec.n_user_groups if spec.classes > 1 else 0):
        rows, where = dataset.group == group, f" in group {spec.user_groups[group]}" if spec.user_groups else ""
        if spec.class_level == ROW_LEVEL:
            count, what = len(pd.DataFrame(dataset.values[rows]).drop_duplicates()), "different pattern"
        else:
            count, what = len(np.unique(dataset.unit(spec.class_level)[rows])), "cluster"
        if count < spec.classes:
            raise SemstanError(
                f"classes={spec.classes} is more classes than the data can fill: they have only "
                f"{counted(count, what)}{where}. Ask for fewer classes."
            )
