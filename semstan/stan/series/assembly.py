"""The data of the series' program: which coefficients, with which weights, add up to each entry of the form.

What is observed enters by its sums of products for each person and length of gap. The rest are unknowns of the form.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.stan.series.elimination import Form
from semstan.stan.series.factored import Factored
from semstan.stan.series.occasions import Column, Occasions
from semstan.stan.series.pieces import Piece
from semstan.stan.series.schedule import Schedule, Terms

NONE = -1  # in place of a multiplier


class Assembly:
    """`by_person` says which multipliers of the offsets are vectors, and `kept` counts the form's variables."""

    def __init__(self, occasions: Occasions, by_person: Sequence[bool], kept: int) -> None:
        self.occasions, persons = occasions, occasions.persons
        starts = np.cumsum([0, *(uses.cells * piece.width for piece, uses in occasions.uses.items())])
        self._starts = dict(zip(occasions.uses, starts, strict=False))
        lengths, order = np.where(by_person, persons, 1), np.argsort(by_person, kind="stable")
        firsts = (starts[-1] + np.cumsum(lengths[order]) - lengths[order])[np.argsort(order)]
        self._multipliers = firsts[:, None] + np.arange(persons) * (lengths[:, None] > 1)  # the place of each person's
        self.schedule = Schedule(int(starts[-1] + lengths.sum()))
        self._columns = {piece: list(occasions.columns(piece)) for piece in occasions.uses}
        self._factored = Factored(self.schedule, occasions, self._columns, kept)
        self.form = Form(self.schedule, int(occasions.unknown.max()) + 1, persons, kept + len(self._factored.shapes))
        # Terms that are still to be multiplied, with the places of their multipliers
        self._of_unknowns: list[tuple[Terms, Ints]] = []
        self._of_sums: list[tuple[Terms, Ints, Ints]] = []

    def data(self) -> dict[str, Any]:
        occasions, links = self.occasions, self.occasions.links
        for piece, uses in occasions.uses.items():
            if len(uses.places):
                self._add_known(piece, self._columns[piece])
                self._add_unknown(piece, self._columns[piece])
        self._factored.add_to(self.form)
        self._multiply()
        place = np.nonzero(occasions.unknown >= 0)[0]
        results = self.form.integrated(links.series[place], links.position[place] // occasions.pieces.order)
        lists = {"result": self._factored.restored(results) + 1} | self.schedule.data()
        found = {f"sum_{name}": own for name, own in lists.items()} | {f"n_{n}": len(own) for n, own in lists.items()}
        return found | occasions.gap_data | {"n_coefficients": self.schedule.coefficients}

    def _add_known(self, piece: Piece, columns: Sequence[Column]) -> None:
        form, uses = self.form, self.occasions.uses[piece]
        keys, group = np.unique(self.occasions.links.series[uses.places] * uses.cells + uses.cell, return_inverse=True)
        person, cell = np.divmod(keys, uses.cells)
        log_det = self._starts[piece] + len(piece.outcomes) ** 2 * uses.cells + cell
        form.add(Terms.weighted(form.entry(form.kept_row(person), form.kept_row(person)), log_det, -np.bincount(group)))
        for one, other in combinations_with_replacement(columns, 2):
            if not piece.coupled[one.term, other.term]:
                continue
            sums = np.bincount(group, one.values * other.values) * (1 + (one is not other and one.kept == other.kept))
            own = np.flatnonzero(sums)
            entry = form.entry(form.kept_row(person[own], one.kept), form.kept_row(person[own], other.kept))
            terms = self._terms(piece, one.term, other.term, entry, cell[own], sums[own])
            if one.multiplier is None and other.multiplier is None:
                form.add(terms)
            else:
                low, high = np.sort([self._multiplier(column, person[own]) for column in (one, other)], axis=0)
                self._of_sums.append((terms, low, high))

    def _add_unknown(self, piece: Piece, columns: Sequence[Column]) -> None:
        form, uses, unknowns = self.form, self.occasions.uses[piece], self.occasions.unknowns(piece)
        person = self.occasions.links.series[uses.places]
        for (a, first), (b, second) in combinations_with_replacement(unknowns.items(), 2):
            if piece.coupled[a, b]:
                own = (first >= 0) & (second >= 0)
                form.add(self._terms(piece, a, b, form.entry(first[own], second[own]), uses.cell[own], 1))
        for a, numbers in unknowns.items():
            for column in (column for column in columns if piece.coupled[a, column.term]):
                if (shape := self._factored.shape_of(piece, numbers, column)) is not None:
                    everyone = np.arange(self.occasions.persons)
                    cells = everyone * (not piece.shared)
                    self._factored.add(shape, column.kept, self._terms(piece, a, column.term, everyone, cells, 1))
                    continue
                own = (numbers >= 0) & (column.values != 0)
                entry = form.entry(numbers[own], form.kept_row(person[own], column.kept))
                terms = self._terms(piece, a, column.term, entry, uses.cell[own], column.values[own])
                if column.multiplier is None:
                    form.add(terms)
                else:
                    self._of_unknowns.append((terms, self._multiplier(column, person[own])))

    def _terms(self, piece: Piece, a: int, b: int, entry: Ints, cell: Ints, weight: Floats | float) -> Terms:
        """The coefficient of two terms. It is subtracted, unless it is that of an outcome and a predictor."""
        n, places = len(piece.outcomes), piece.column(a, b) * self.occasions.uses[piece].cells + cell
        return Terms.weighted(entry, self._starts[piece] + places, weight * (-1 if (a < n) == (b < n) else 1))

    def _multiplier(self, column: Column, person: Ints) -> Ints:
        return np.full(len(person), NONE) if column.multiplier is None else self._multipliers[column.multiplier, person]

    def _multiply(self) -> None:
        """An unknown's few coefficients are multiplied first. A person's many known terms are added up first."""
        schedule = self.schedule
        if self._of_unknowns:
            parts, multipliers = zip(*self._of_unknowns, strict=True)
            terms = Terms.joined(parts)
            self.form.add(terms._replace(left=schedule.products(terms.left, np.concatenate(multipliers))))
        if self._of_sums:
            parts, lows, highs = zip(*self._of_sums, strict=True)
            terms = Terms.joined(parts)
            keys = np.column_stack([terms.target, np.concatenate(lows), np.concatenate(highs)])
            keys, target = np.unique(keys, axis=0, return_inverse=True)
            sums, (entry, low, high) = schedule.sums(terms._replace(target=target.ravel()), len(keys)), keys.T
            sums[low != NONE] = schedule.products(sums[low != NONE], low[low != NONE])
            self.form.add(Terms.products(entry, sums, high))
