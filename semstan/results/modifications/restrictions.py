"""Every restriction of a model that could be lifted by itself, and the direction in which the rows would then move."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from semstan.arrays import Floats
from semstan.ir.expressions import Call, evaluate
from semstan.ir.table import Row, Spec
from semstan.ir.values import defined
from semstan.language.syntax import Statement
from semstan.results.checks.directions import jacobian
from semstan.results.modifications.advice import Advice, Adviser
from semstan.results.modifications.omitted import Roles

OMITTED, FIXED, EQUAL = "omitted", "fixed", "equal"


@dataclass(frozen=True)
class Restriction:
    """Of one `row`, or else a written `equality`, whose left side then exceeds its right by the step.

    `moves` has the step of each row of the table that moves. It is empty for an omitted row.
    """

    kind: str
    row: Row | None
    moves: Mapping[int, float]
    advice: Advice
    equality: Statement | None = None

    def freed(self, spec: Spec) -> tuple[Spec, Mapping[int, float]]:
        """A table whose rows can move so, and their steps. An omitted row comes last."""
        rows, number = list(spec.rows), max(spec.holders, default=-1) + 1
        moves = self.moves or {len(rows): 1.0}
        if self.row is not None and not self.moves:
            rows.append(self.row)
        for index in (index for index in moves if self.row is not None or not rows[index].free):
            rows[index] = replace(rows[index], value=None, parameter=number)
        return replace(spec, rows=tuple(rows)), moves


def restrictions(adviser: Adviser, values: Floats, sizes: Floats, loops: bool, items: bool) -> list[Restriction]:
    """`values` and `sizes` have a value and a unit for each row.

    `loops` allows new feedback loops, and `items` new covariances of ordinal items, whatever their link.
    """
    spec, found = adviser.spec, list[Restriction]()
    for group in range(spec.n_groups):
        for roles in (Roles(spec, group, level, items) for level in spec.level_numbers):
            omitted = roles.omitted(loops)
            found += [Restriction(OMITTED, row, {}, adviser.omitted(row, roles.displaced(row))) for row in omitted]
    equalities = list(_equalities(adviser, values, sizes))
    governed = {index for each in equalities for index in each.moves}
    for index, row in enumerate(spec.rows):
        if row.hidden or row.random or row.knots or row.column:
            continue
        if row.value is not None and index not in governed:
            found.append(Restriction(FIXED, row, {index: 1.0}, adviser.fixed(row)))
        elif row.parameter is not None and index not in spec.moderations:  # whose label also moderates it
            tied = [other for other in spec.holders[row.parameter] if not spec.rows[other].hidden]
            tied = [other for other in tied if index not in governed or _name(spec.rows[other]) == _name(row)]
            if len(tied) > 2 or (len(tied) == 2 and index == tied[1]):
                found.append(Restriction(EQUAL, row, {index: 1.0}, adviser.tied(row, len(tied))))
    return found + equalities


def _name(row: Row) -> object:
    """Rows that share this are tied whatever the equalities say."""
    return row.label or row.slot


def _equalities(adviser: Adviser, values: Floats, sizes: Floats) -> Iterator[Restriction]:
    """Each `==` is lifted by a step that keeps all the others, among the labelled rows that they name."""
    spec, statements, names = adviser.spec, adviser.equalities, adviser.names
    if not statements:
        return
    named = {piece.text: names.find(piece.text) for one in statements for piece in one.names()}
    differences = [Call("-", (one.left.expression(), one.right.expression())) for one in statements]

    def slack(points: Floats) -> Floats:
        known = {name: points[:, rows[0]] for name, rows in named.items() if rows} | defined(spec, points)
        return np.column_stack([evaluate(each, known) + np.zeros(len(points)) for each in differences])

    sets = {rows[0]: rows for rows in (*named.values(), *names.labels.values()) if rows}
    sets = {first: rows for first, rows in sets.items() if not any(adviser.is_set(spec.rows[at]) for at in rows)}
    firsts = np.array(list(sets), np.intp)
    slopes = jacobian(slack, values, firsts, sizes) * sizes[firsts]
    lengths = np.linalg.norm(slopes, axis=1).clip(1e-300)
    steps = np.linalg.pinv(slopes / lengths[:, None]) / lengths
    for statement, step, slope in zip(statements, steps.T, slopes, strict=True):
        # One that follows from the others can't be lifted alone.
        if abs(slope @ step - 1) < 1e-6:
            moving = np.flatnonzero(np.abs(step) > 1e-9 * np.abs(step).max())
            moves = {index: step[at] * sizes[firsts[at]] for at in moving for index in sets[int(firsts[at])]}
            yield Restriction(EQUAL, None, moves, adviser.equality(statement), statement)
