"""The rows that a rotation changes, and the unrotated model that is sampled in place of one with `efa()` blocks.

A rotation replaces a block's factors f by M f. Rows that differ only in which of those factors they name then mix with
each other, as the entries of a tensor do: by M along an axis of outcomes, and by its inverse along one of predictors.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.exploratory import Exploratory
from semstan.ir.expressions import names
from semstan.ir.table import Node, Row, Spec

ABSENT = -1


class Axis(NamedTuple):
    predicts: bool
    block: int  # its place in `spec.exploratory`


@dataclass(frozen=True, eq=False)
class RowSet:
    """`cells` has an axis for each of `axes`, and holds rows' places. A covariance or a product may fill several."""

    axes: tuple[Axis, ...]
    cells: Ints

    @property
    def rows(self) -> list[int]:
        return sorted(set(self.cells.ravel().tolist()) - {ABSENT})


def row_sets(spec: Spec) -> list[RowSet]:
    """All rows that name an exploratory factor, in the sets that mix."""
    places = {
        (block.group, node): (number, place)
        for number, block in enumerate(spec.exploratory)
        for place, node in enumerate(block.nodes)
    }
    found: dict[object, RowSet] = {}
    for index, row in enumerate(spec.rows if places else ()):
        own, others = [], []
        for predicts, node in _variables(spec, row):
            if place := places.get((row.group, node)):
                own.append((Axis(predicts, place[0]), place[1]))
            else:
                others.append((predicts, node))
        if own:
            axes = tuple(sorted(axis for axis, _ in own))
            shape = [len(spec.exploratory[axis.block].factors) for axis in axes]
            key = axes, tuple(sorted(others)), "~" if row.is_coefficient else row.op, row.knots, row.knot
            cells = found.setdefault(key, RowSet(axes, np.full(shape, ABSENT))).cells
            for order in permutations(own):
                if tuple(axis for axis, _ in order) == axes:
                    cells[tuple(place for _, place in order)] = index
    return list(found.values())


def _variables(spec: Spec, row: Row) -> list[tuple[bool, Node]]:
    """Each with whether it predicts."""
    if row.is_coefficient:
        return [(False, row.outcome), *((True, spec.node(name, row.level)) for name in row.predictors)]
    if row.op == "~~":
        return [(False, row.outcome), (False, Node(row.rhs, row.level))]
    return [(False, row.outcome)] if row.op == "~1" else []


def names_any(spec: Spec, row: Row, nodes: Collection[Node]) -> bool:
    return any(node in nodes for _, node in _variables(spec, row))


def turning_rows(spec: Spec) -> set[int]:
    """The free rows whose values depend on the rotation."""
    return {index for each in row_sets(spec) for index in each.rows if spec.rows[index].free}


def leader(spec: Spec, number: int) -> int:
    """The block whose rotation this one takes."""
    follows = spec.exploratory[number].follows
    return number if follows is None else follows


def loading_rows(spec: Spec, block: Exploratory, items: tuple[str, ...] = ()) -> Ints:
    """Items × factors."""
    own = (
        (i, row)
        for i, row in enumerate(spec.rows)
        if (row.op, row.group, row.level) == ("=~", block.group, block.level)
    )
    places = {(row.lhs, row.rhs): index for index, row in own}
    return np.array([[places[factor, item] for factor in block.factors] for item in items or block.items])


def covariance_rows(spec: Spec, block: Exploratory) -> Ints:
    """Factors × factors."""
    own = (
        (i, row)
        for i, row in enumerate(spec.rows)
        if (row.op, row.group, row.level) == ("~~", block.group, block.level)
    )
    places = {frozenset((row.lhs, row.rhs)): index for index, row in own}
    return np.array([[places[frozenset((one, other))] for one in block.factors] for other in block.factors])


def anchors_of(block: Exploratory) -> tuple[str, ...]:
    """Until data have chosen them, the first items serve."""
    return block.anchors or block.items[: len(block.factors)]


def unrotated(spec: Spec) -> Spec:
    """The same rows as an ordinary model, with uncorrelated factors and a triangle of zeros among the loadings.

    Labels and definitions mean the rotated values, so those that a rotation changes are left out.
    """
    if not spec.exploratory:
        return spec
    zeros: list[int] = []
    for block in (block for block in spec.exploratory if block.follows is None):
        above = np.triu_indices(len(block.factors), 1)
        zeros += [*loading_rows(spec, block, anchors_of(block))[above], *covariance_rows(spec, block)[above]]
    fixed, rows = {spec.rows[index].parameter for index in zeros}, list(spec.rows)
    turning = turning_rows(spec)
    dropped = {rows[index].label for index in turning}
    for index in turning:
        row = replace(rows[index], label="")
        rows[index] = replace(row, value=0.0, parameter=None, prior=None) if row.parameter in fixed else row
    for definition in spec.definitions:
        if not dropped.isdisjoint(names(definition.expression)):
            dropped.add(definition.name)
    definitions = tuple(one for one in spec.definitions if one.name not in dropped)
    return replace(spec, rows=tuple(rows), definitions=definitions, exploratory=())


def with_rotation(sampled: Spec, written: Spec) -> Spec:
    """The table that is reported: `written`, with the priors and the basis that its unrotated model was given."""
    rows = list(sampled.rows)
    for index in turning_rows(written):
        rows[index] = replace(written.rows[index], prior=rows[index].prior)
    return replace(sampled, rows=tuple(rows), definitions=written.definitions, exploratory=written.exploratory)


def turned(spec: Spec, values: Floats, matrices: Mapping[int, Floats]) -> Floats:
    """Draws × rows, once each leading block's factors f are M f. `matrices` has M for each draw.

    Fixed rows are computed like the others, so they are right only to rounding.
    """
    inverses = {number: np.linalg.inv(matrix).mT for number, matrix in matrices.items()}
    found = values.copy()
    for each in row_sets(spec):
        if (each.cells == ABSENT).any():  # then the others are 0
            continue
        # The coefficient of f:g stands for that of g:f too.
        is_coefficient = spec.rows[each.rows[0]].is_coefficient
        copies = np.bincount(each.cells.ravel())[each.cells] if is_coefficient else 1
        tensor = values[:, each.cells] / copies
        for place, axis in enumerate(each.axes, 1):
            matrix = (inverses if axis.predicts else matrices)[leader(spec, axis.block)]
            tensor = np.moveaxis(np.einsum("dij,d...j->d...i", matrix, np.moveaxis(tensor, place, -1)), -1, place)
        found[:, each.cells] = tensor * copies
    return found
