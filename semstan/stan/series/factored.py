"""Effects that reach the unknowns alike, and so share one row in the factorization.

The means of a factor's indicators all shift its scores at every occasion. If the indicators are observed together, one
weighted sum of the means stands for them while the factor is integrated out, and is then taken apart again.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.stan.series.elimination import Form
from semstan.stan.series.occasions import Column, Occasions
from semstan.stan.series.pieces import Piece
from semstan.stan.series.schedule import Schedule, Terms


class Factored:
    """Each of the `shapes` has some unknowns and a weight for each. It gets a row of the form after the `kept` ones."""

    def __init__(
        self, schedule: Schedule, occasions: Occasions, columns: Mapping[Piece, Sequence[Column]], kept: int
    ) -> None:
        self.schedule, self.occasions, self.kept = schedule, occasions, kept
        self.shapes: dict[bytes, tuple[Ints, Floats]] = {}
        self._weights: list[Terms] = []
        effects = set()
        for piece, own in columns.items():
            for numbers in occasions.unknowns(piece).values():
                for column in (column for column in own if _is_of_effect(piece, column)):
                    if (shape := _shape(numbers, column))[0].size:
                        self.shapes[_key(shape)] = shape
                        effects.add(column.kept)
        if len(self.shapes) >= len(effects):
            self.shapes = {}

    def shape_of(self, piece: Piece, numbers: Ints, column: Column) -> int | None:
        """Of the coupling of a column with the unknown term that has these `numbers`, if it is factored."""
        key = _key(_shape(numbers, column)) if self.shapes and _is_of_effect(piece, column) else None
        return list(self.shapes).index(key) if key in self.shapes else None

    def add(self, shape: int, effect: int, weights: Terms) -> None:
        """To an effect's weight in a shape's sum. The targets are persons."""
        first = (shape * self.kept + effect) * self.occasions.persons
        self._weights.append(weights._replace(target=first + weights.target))

    def add_to(self, form: Form) -> None:
        person = self.occasions.links.series[np.nonzero(self.occasions.unknown >= 0)[0]]
        for row, (numbers, values) in enumerate(self.shapes.values(), self.kept):
            entries = form.entry(numbers, form.kept_row(person[numbers], row))
            form.add(Terms.weighted(entries, self.schedule.one, values))

    def restored(self, form: Ints) -> Ints:
        """The lower triangle for the kept rows alone, from the places of all rows × rows × persons."""
        if self.shapes:
            shape = len(self.shapes), self.kept, self.occasions.persons
            weights = self.schedule.sums(Terms.joined(self._weights), int(np.prod(shape))).reshape(shape)
            form = self._substituted(self._substituted(form, weights).swapaxes(0, 1), weights)
        return form[np.tril_indices(self.kept)].ravel()

    def _substituted(self, form: Ints, weights: Ints) -> Ints:
        """With the shapes' rows added to the kept ones."""
        own, zero = form[: self.kept], self.schedule.zero
        targets = np.arange(own.size).reshape(own.shape)
        target, left, right = map(np.ravel, np.broadcast_arrays(targets, form[self.kept :, None], weights[:, :, None]))
        products = Terms.products(target, left, right).take((left != zero) & (right != zero))
        terms = Terms.joined([Terms.weighted(targets, own, 1).take(own.ravel() != zero), products])
        return self.schedule.sums(terms, own.size).reshape(own.shape)


def _is_of_effect(piece: Piece, column: Column) -> bool:
    """Whether a column's coefficients are the same at all of a person's occasions, and multiply an effect."""
    return piece.kind == "measured" and column.kept > 0 and column.multiplier is None


def _shape(numbers: Ints, column: Column) -> tuple[Ints, Floats]:
    own = (numbers >= 0) & (column.values != 0)
    return numbers[own], column.values[own]


def _key(shape: tuple[Ints, Floats]) -> bytes:
    return b"".join(part.tobytes() for part in shape)
