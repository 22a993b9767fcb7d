"""Rows that are one parameter: by a label, by `equal()`, or across groups."""

import re
from collections.abc import Iterable

from semstan.language.draft import Draft
from semstan.language.names import Names


class Ties:
    """Sets of equal rows, each known by its first row."""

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
        sets: dict[int, list[int]] = {}
        for index in range(len(self.draft.rows)):
            sets.setdefault(self.first(index) if index in self._earlier else index, []).append(index)
        return sets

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
