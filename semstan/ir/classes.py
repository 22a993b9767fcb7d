"""Latent classes: one class as a model of its own, which classes are exchangeable, and renumbering them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.expressions import evaluate
from semstan.ir.grouping import connected, grouped
from semstan.ir.prior import MULTI_NORMAL, SYMMETRIC
from semstan.ir.table import Row, Spec
from semstan.ir.values import complete


class Exchange(NamedTuple):
    """`classes` that may trade places, in all of these user's `groups` at once. Both count from 0."""

    groups: tuple[int, ...]
    classes: tuple[int, ...]


def exchangeable(spec: Spec) -> list[Exchange]:
    """The sets of two or more classes that the text does not tell apart. Labels and starts alone never do.

    Groups that share no parameter of a class have sets of their own, since nothing lines their classes up.
    """
    found, spec = [], _without_defaults(spec) if spec.classes > 1 else spec
    for groups in linked_groups(spec) if spec.classes > 1 else ():
        pairs = [pair for pair in combinations(range(spec.classes), 2) if _can_swap(spec, groups, *pair)]
        found += [Exchange(groups, own) for own in connected(range(spec.classes), pairs) if len(own) > 1]
    return found


def relabelled(spec: Spec, values: Floats, order: Sequence[int] | Ints, groups: Sequence[int] | None = None) -> Floats:
    """The same mixture with the old class `order[k]` as class k, in these groups or in all.

    `order` may have the leading axes of `values`, to give each draw its own. The logits get their new reference.
    """
    slots = slots_of(spec, range(spec.n_user_groups) if groups is None else groups)
    logits = np.array([spec.is_membership(spec.rows[own.max()]) for own in slots])
    padded = np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)  # a row that a class lacks is 0
    old = padded[..., slots]
    new = np.take_along_axis(old, np.broadcast_to(np.asarray(order)[..., None, :], old.shape), axis=-1)
    new[..., logits, :] -= new[..., logits, :1]
    padded[..., slots] = new
    return padded[..., :-1]


def slots_of(spec: Spec, groups: Sequence[int]) -> Ints:
    """For each thing that a row can mean in each of these groups, its row in each class, or -1."""
    found: dict[object, list[int]] = {}
    for index, row in enumerate(spec.rows):
        if (group := spec.group_of(row.group)) in groups:
            found.setdefault((group, row.slot, row.random), [-1] * spec.classes)[spec.class_of(row.group)] = index
    return np.array(list(found.values()))


def _without_defaults(spec: Spec) -> Spec:
    """Default priors on a basis differ in their numbers where they are exchangeable together, as the logits' are."""
    on_basis = {row.slot for row in spec.rows if row.prior and row.prior.on and spec.is_membership(row)}
    is_default = (row.slot in on_basis or (row.prior and row.prior.on) for row in spec.rows)
    rows = (replace(row, prior=None) if own else row for row, own in zip(spec.rows, is_default, strict=True))
    return replace(spec, rows=tuple(rows))


def linked_groups(spec: Spec) -> list[tuple[int, ...]]:
    """A parameter that all classes hold links no groups."""
    slots = slots_of(spec, range(spec.n_user_groups))
    numbers = [{None if index < 0 else spec.rows[index].parameter for index in own} for own in slots]
    specific = {number for own in numbers if len(own) > 1 for number in own}
    sets = [*((number,) for number in spec.holders), *spec.related, *(one.parameters for one in spec.similar)]
    members = ([row for n in own if n in specific for row in spec.rows_of(n)] for own in sets)
    links = ((spec.group_of(rows[0].group), spec.group_of(row.group)) for rows in members for row in rows)
    return connected(range(spec.n_user_groups), links)


def _can_swap(spec: Spec, groups: tuple[int, ...], one: int, other: int) -> bool:
    partner = list(range(len(spec.rows)))
    for own in slots_of(spec, groups):
        first, second = (None if own[k] < 0 else spec.rows[own[k]] for k in (one, other))
        if spec.is_membership(spec.rows[own.max()]) and one == 0:
            if not _takes_any_reference(spec, own, other):
                return False
        elif _restrictions(first) != _restrictions(second):
            return False
        elif first and second:
            partner[own[one]], partner[own[other]] = own[other], own[one]
    images = grouped((row.parameter, spec.rows[partner[index]].parameter) for index, row in enumerate(spec.rows))
    if any(len(set(own)) > 1 for own in images.values()):
        return False
    similar = {frozenset(each.parameters) for each in spec.similar}
    if similar != {frozenset(images[number][0] for number in own) for own in similar}:
        return False
    order = [other if k == one else one if k == other else k for k in range(spec.classes)]
    return not spec.related or _keeps_constraints(spec, order, groups)


def _restrictions(row: Row | None) -> tuple[object, ...]:
    if row is None or not row.free:
        return (row.value if row else 0.0,)
    prior = row.prior and (row.prior.family, row.prior.arguments, row.prior.scale, row.prior.matrix)
    return None, row.lower, row.upper, prior


def _takes_any_reference(spec: Spec, logits: Ints, other: int) -> bool:
    """Whether one term of the classes' logits looks the same against class `other` as against the first."""
    rows = [None if index < 0 else spec.rows[index] for index in logits[1:]]
    if (reference := rows[other - 1]) is None or reference.is_zero:
        return True
    free = [row for row in rows if row and row.free and (row.lower, row.upper) == (-np.inf, np.inf)]
    priors = (row.prior for row in free if row.prior and row.prior.family in (*SYMMETRIC, MULTI_NORMAL))
    distinct = {row.parameter for row in free if all(each.slot == row.slot for each in spec.rows_of(row.parameter))}
    alike = len(set(map(_restrictions, free))) == 1 and not any(prior.arguments[-2] for prior in priors)
    return len(distinct) == len(rows) and alike


def _keeps_constraints(spec: Spec, order: list[int], groups: tuple[int, ...]) -> bool:
    """At one generic point: the equalities still hold, and the inequalities have the same slacks among them."""
    generic = np.random.default_rng(0).uniform(0.2, 0.8, len(spec.holders))
    before = complete(spec, dict(zip(spec.holders, generic, strict=True)))
    after = relabelled(spec, before, order, groups)
    points = [{str(number): values[rows[0]] for number, rows in spec.holders.items()} for values in (before, after)]
    slacks = [np.sort([float(evaluate(each.slack, point)) for each in spec.inequalities]) for point in points]
    solved = complete(spec, {int(number): value for number, value in points[1].items()})
    return np.allclose(solved, after, equal_nan=True) and np.allclose(slacks[0], slacks[1], equal_nan=True)


def pooled(spec: Spec) -> Spec:
    """A model of the user's groups with every row that any class has. It is for reading and checking data."""
    if spec.classes == 1:
        return spec
    rows = (max((spec.rows[index] for index in own if index >= 0), key=_weight) for own in _all_slots(spec))
    return replace(
        spec,
        rows=tuple(replace(row, group=spec.group_of(row.group)) for row in rows),
        groups=spec.user_groups,
        classes=1,
        absent=tuple(dict.fromkeys((spec.group_of(cell), name) for cell, name in spec.absent)),
        constraints=(),
    )


def _all_slots(spec: Spec) -> Ints:
    return slots_of(spec, range(spec.n_user_groups))


def _weight(row: Row) -> tuple[bool, bool]:
    return row.free, not row.is_zero


def with_completion(spec: Spec, completed: Spec) -> Spec:
    """`completed` is `pooled(spec)` with the hidden rows that the data call for. All classes share those."""
    if spec.classes == 1:
        return completed
    before, rows, slots = pooled(spec), list(spec.rows), _all_slots(spec)
    new = (number for number in completed.holders if number not in before.holders)
    numbers: dict[int | None, int] = {old: n for n, old in enumerate(new, max(spec.holders, default=-1) + 1)}

    def copy(row: Row, k: int) -> Row:
        return replace(row, group=spec.cell(row.group, k), parameter=numbers.get(row.parameter, row.parameter))

    for own, old, row in zip(slots, before.rows, completed.rows, strict=False):
        for k in np.flatnonzero(own >= 0).tolist() if row != old else ():
            rows[own[k]] = copy(row, k)
    rows += [copy(row, k) for row in completed.rows[len(slots) :] for k in range(spec.classes)]
    constraints = (
        replace(one, parameter=numbers[one.parameter], weights=tuple((numbers.get(n, n), w) for n, w in one.weights))
        for one in completed.constraints
    )
    return replace(
        completed,
        rows=tuple(rows),
        groups=spec.groups,
        classes=spec.classes,
        absent=tuple((spec.cell(group, k), name) for group, name in completed.absent for k in range(spec.classes)),
        constraints=(*spec.constraints, *constraints),
    )
