"""Labels and parameter names such as `x1 ~1 [Pasteur]`: the rows that they mean, their ties, and `:=` definitions."""

import re
from collections.abc import Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from heapq import heapify, heappop, heappush

from semstan.errors import SemstanError, Span, abridged, did_you_mean
from semstan.ir.constraints import Definition
from semstan.ir.grouping import grouped
from semstan.ir.table import Row, Spec
from semstan.ir.text import quoted, written
from semstan.language.draft import Draft
from semstan.language.syntax import Piece, Statement


def _squeezed(text: str) -> str:
    return "".join(text.replace("`", "").split())


def _right(row: Row) -> tuple[str, ...]:
    return row.moderation.by if row.moderation else row.factors or (row.rhs,)


class Names:
    """An index of the visible rows, for looking up many names."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.visible = [(index, row) for index, row in enumerate(spec.rows) if not row.hidden]
        self.labels = grouped((row.label, index) for index, row in self.visible if row.label)

    def select(self, name: str, span: Span | None = None, others: tuple[str, ...] = ()) -> list[int]:
        """The rows that a name means, in every group and level unless brackets say which. `others` are for hints."""
        if found := self.find(name):
            return found
        spelled = (self.spec.row_name(row) if "[" in str(name) else str(row) for _, row in self.visible)
        hint = did_you_mean(name, [*others, *self.labels, *spelled])
        raise SemstanError(f"The model has no parameter or label called {name}.{hint}", span)

    def find(self, name: str) -> list[int]:
        if not isinstance(name, str):
            return []
        if name in self.labels:
            return self.labels[name]
        text = _squeezed(name)
        found = self._spellings.get(text, [])
        for at in (at for at, character in enumerate(text) if character == "[" and text.endswith("]")):
            anywhere = self._spellings.get(text[:at], [])
            found = found or [index for index in anywhere if text[at + 1 : -1] in self._places(self.spec.rows[index])]
        # Spaces matter only between names that differ in nothing else.
        rows = ((index, self.spec.rows[index]) for index in found)
        return [i for i, row in rows if all(part in name for part in (row.lhs, *_right(row)))] or found

    @cached_property
    def _spellings(self) -> dict[str, list[int]]:
        return grouped(
            (_squeezed(lhs + row.op + rhs), index) for index, row in self.visible for lhs, rhs in row.sides()
        )

    def _places(self, row: Row) -> list[str]:
        places = [_squeezed(name) for name in self.spec.place_names(row)]
        return [*places, ",".join(places)]


def ordered_definitions(statements: list[Statement], names: Names) -> tuple[Definition, ...]:
    """The `:=` in the order written, except that one which refers forward waits for what it needs."""
    places: dict[str, int] = {}
    for place, (left, *_) in enumerate(statements):
        if not left.is_name:
            raise SemstanError("One new name stands on the left of :=.", left.span)
        if left.text in names.labels or places.setdefault(left.text, place) != place:
            what = "a label. To constrain it, use ==" if left.text in names.labels else "defined"
            raise SemstanError(f"{left.text} is already {what}.", left.span)
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for place, statement in enumerate(statements):
        used = list(statement.right.names())
        for piece in used:
            if piece.text not in places and piece.text not in names.labels:
                raise unknown_label(piece, names, list(places))
        sorter.add(place, *(places[piece.text] for piece in used if piece.text in places))
    try:
        sorter.prepare()
    except CycleError as error:
        circle = [statements[place].left for place in reversed(error.args[1])]
        path = " needs ".join(piece.text for piece in circle)
        raise SemstanError(f"A definition cannot depend on itself: {path}.", circle[0].span) from None
    definitions = []
    heapify(ready := list(sorter.get_ready()))
    while ready:
        sorter.done(place := heappop(ready))
        expression = statements[place].right.expression()
        definitions.append(Definition(statements[place].left.text, expression, written(expression, quoted)))
        for freed in sorter.get_ready():
            heappush(ready, freed)
    return tuple(definitions)


def unknown_label(piece: Piece, names: Names, defined: list[str]) -> SemstanError:
    name = piece.text
    if of_dummies := [label for label in names.labels if label.startswith(f"{name}_")]:  # as on dummies
        hint = f" There are {abridged(list(map(quoted, of_dummies)), 6)}."
    elif any(name in level for level in names.spec.levels):
        hint = f' {name} is a variable; to use that name as a label, write label("{name}")*.'
    else:
        hint = did_you_mean(name, [*names.labels, *defined])
    return SemstanError(f"No parameter is labelled {name}.{hint}", piece.span)


class Ties:
    """Sets of rows that are one parameter (by a label, `equal()` or across groups), each known by its first row."""

    def __init__(self, draft: Draft, names: Names) -> None:
        self.draft = draft
        self._earlier: dict[int, int] = {}
        for indices in (*names.labels.values(), *draft.ties):
            self.join(indices)
        for index, target in draft.equal.items():
            self.join([index, self._target(names, index, target)])

    def _target(self, names: Names, index: int, name: str) -> int:
        """As in lavaan, a plain name is the first group's, and `.g2` or `.l2` after it picks a group or level."""
        rows = self.draft.rows
        found = names.find(name)
        if not found and (suffixed := re.fullmatch(r"(.*?)(?:\.g(\d{1,4}))?(?:\.l(\d))?", name)):
            place = int(suffixed[2] or 1) - 1, int(suffixed[3] or 1)
            found = [other for other in names.find(suffixed[1]) if (rows[other].group, rows[other].level) == place]
        target = (found or names.select(name, rows[index].span))[0]
        if rows[target].random:
            raise self.draft.error(index, f"cannot equal {name}, which is random. Give both the same rv().")
        return target

    def first(self, index: int) -> int:
        path = []
        while index in self._earlier:
            path.append(index)
            index = self._earlier[index]
        self._earlier.update(dict.fromkeys(path, index))
        return index

    def join(self, indices: Iterable[int]) -> None:
        firsts = sorted({self.first(index) for index in indices})
        self._earlier.update({later: firsts[0] for later in firsts[1:]})

    def sets(self) -> dict[int, list[int]]:
        """Every row, in its set."""
        return grouped((self.first(index), index) for index in range(len(self.draft.rows)))

    def spread(self) -> None:
        """Give every holder of a parameter the fixed value, start and bounds that any of them has."""
        rows = self.draft.rows
        for indices in (indices for indices in self.sets().values() if len(indices) > 1):
            shared = {
                "value": self._fixed_value(indices),
                "lower": max(rows[index].lower for index in indices),
                "upper": min(rows[index].upper for index in indices),
                "start": next((rows[index].start for index in indices if rows[index].start is not None), None),
            }
            for index in indices:
                if any(getattr(rows[index], key) != value for key, value in shared.items()):
                    self.draft.change(index, **shared)

    def _fixed_value(self, indices: list[int]) -> float | None:
        given = {value: index for index in indices if (value := self.draft.rows[index].value) is not None}
        if len(given) > 1:
            (one, first), (other, second), *_ = given.items()
            raise self.draft.error(second, f"is fixed at {other:g}, yet tied to {self.draft.name(first)} at {one:g}.")
        return next(iter(given), None)
