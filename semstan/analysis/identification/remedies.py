"""Restrictions to offer for a model that is not identified.

One is offered only if each parameter that it takes away closes an open direction: then it restricts nothing that the
data could have told.
"""

from collections.abc import Iterator
from dataclasses import replace

from semstan.analysis.identification.rank import GenericPoint
from semstan.ir.advice import fresh_labels, statement
from semstan.ir.table import Constraint, Row, Spec


class Remedies:
    """`rows` are those that move along the `directions` open directions."""

    def __init__(self, spec: Spec, rows: list[Row], directions: int) -> None:
        self.spec, self.rows, self.directions = spec, rows, directions

    def fixing(self, row: Row, value: float) -> str | None:
        """The text that fixes a row in the groups that need it."""
        for rows in self._choices(row):
            numbers = {one.parameter for one in rows if one.parameter is not None}
            if self._only_identifies([Constraint(number, value, ()) for number in numbers]):
                return statement(self.spec, [(row, {one.group: f"{value:g}" for one in rows})])
        return None

    def equating(self, one: Row, other: Row) -> str | None:
        """The text that makes two loadings of a factor equal in each group."""
        by_group = [{row.group: row for row in self.spec.rows if row.slot == each.slot} for each in (one, other)]
        pairs = {group: (row, by_group[1][group]) for group, row in by_group[0].items() if group in by_group[1]}
        if any(row.random or row.label for pair in pairs.values() for row in pair):
            return None
        equalities = {group: _equality(*pair) for group, pair in pairs.items()}
        distinct = [equality for equality in dict.fromkeys(equalities.values()) if equality]
        if None in equalities.values() or not self._only_identifies(distinct):
            return None
        labels: dict[Constraint | None, str] = dict(zip(distinct, fresh_labels(self.spec, len(distinct)), strict=True))
        modifiers = {group: labels[equality] for group, equality in equalities.items()}
        return statement(self.spec, [(one, modifiers), (other, modifiers)])

    def _choices(self, row: Row) -> Iterator[list[Row]]:
        """A row in every group in which it moves, and then in the first of them alone."""
        moving = [other for other in self.rows if other.slot == row.slot]
        if moving:
            yield moving
        if len({other.parameter for other in moving}) > 1:
            yield moving[:1]

    def _only_identifies(self, restrictions: list[Constraint]) -> bool:
        if len(restrictions) > self.directions:
            return False
        point = GenericPoint(replace(self.spec, constraints=(*restrictions, *self.spec.constraints)), seed=1)
        return has_density(point) and point.open_directions().directions == self.directions - len(restrictions)


def has_density(point: GenericPoint) -> bool:
    return not any(skeleton.total is None or skeleton.dependent_outcomes() for skeleton in point.skeletons)


def _equality(one: Row, other: Row) -> Constraint | None:
    for free, rest in ((other, one), (one, other)):
        if free.parameter is not None:
            weights = () if rest.parameter is None else ((rest.parameter, 1.0),)
            return Constraint(free.parameter, rest.value or 0.0, weights)
    return None
