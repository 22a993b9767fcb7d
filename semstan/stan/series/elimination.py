"""Integrating the unknown values of series out of a sparse quadratic form, as a schedule for Stan.

This is a Cholesky factorization of their precision matrix. Each round takes unknowns that share no term, so it is one
vector operation, and a chain of them halves at each round (cyclic reduction).
"""

import numpy as np

from semstan.arrays import Ints
from semstan.stan.series.schedule import Schedule, Terms, Then


class Form:
    """The entries of a symmetric matrix, as terms of a schedule. Its quadratic form is twice the log density.

    Its first rows stand for the `unknowns`. Then each of the `persons` has `kept` rows, of which the first is for the
    constant 1 and the others for that person's effects.
    """

    def __init__(self, schedule: Schedule, unknowns: int, persons: int, kept: int) -> None:
        self.schedule, self.unknowns, self.persons, self.kept = schedule, unknowns, persons, kept
        self._size = unknowns + persons * kept
        self._open: list[Terms] = []  # those that involve an unknown
        self._closed: list[Terms] = []

    def kept_row(self, person: Ints, effect: Ints | int = 0) -> Ints:
        return self.unknowns + person * self.kept + effect

    def entry(self, a: Ints, b: Ints) -> Ints:
        """The target for terms of two rows."""
        return np.minimum(a, b) * self._size + np.maximum(a, b)

    def add(self, terms: Terms) -> None:
        is_open = terms.target < self.unknowns * self._size
        self._open.append(terms.take(is_open))
        self._closed.append(terms.take(~is_open))

    def integrated(self, person: Ints, position: Ints) -> Ints:
        """The schedule's places of what is left, as kept rows × kept rows × persons.

        Each unknown has its `person`, and the `position` of its occasion in a chain where only neighbours share terms.
        """
        # Odd positions go first, then twice an odd one, and so on. The start goes last, since it is unlike the rest.
        rank = np.argsort(np.argsort(np.where(position, position & -position, np.inf), kind="stable"))
        roots, left = np.zeros(self.unknowns, dtype=np.intp), np.ones(self.unknowns, dtype=bool)
        while left.any():
            terms = Terms.joined(self._open)
            a, b = np.divmod(terms.target, self._size)
            first, second = (rows[(a != b) & (b < self.unknowns)] for rows in (a, b))
            chosen = np.pad(left, (0, self.persons * self.kept))
            chosen[np.where(rank[first] > rank[second], first, second)] = False  # it waits for a neighbour
            self._open = [terms.take(~(due := chosen[a] | chosen[b]))]
            column, row = np.where(chosen[a], a, b)[due], np.where(chosen[a], b, a)[due]
            self._eliminate(terms.take(due), column, row, roots)
            left &= ~chosen[: self.unknowns]
        logs = self.schedule.sums(Terms.weighted(np.arange(len(roots)), roots, 1), len(roots), Then.LOG)
        self.add(Terms.weighted(self.entry(self.kept_row(person), self.kept_row(person)), logs, 2))

        terms = self.schedule.counted(Terms.joined(self._closed))
        (owner, low), (_, high) = (
            np.divmod(row - self.unknowns, self.kept) for row in divmod(terms.target, self._size)
        )
        shape = self.kept, self.kept, self.persons
        target = np.ravel_multi_index((high, low, owner), shape)
        lower = self.schedule.sums(terms._replace(target=target), int(np.prod(shape))).reshape(shape)
        return np.where(np.tri(self.kept, dtype=bool)[..., None], lower, lower.swapaxes(0, 1))

    def _eliminate(self, terms: Terms, column: Ints, row: Ints, roots: Ints) -> None:
        """Make these columns of the factor, and add the products of each one's entries to the rows that remain."""
        on_diagonal = column == row
        columns, target = np.unique(column[on_diagonal], return_inverse=True)
        roots[columns] = self.schedule.sums(terms.take(on_diagonal)._replace(target=target), len(columns), Then.PIVOT)

        keys, target = np.unique((column * self._size + row)[~on_diagonal], return_inverse=True)
        column, row = np.divmod(keys, self._size)
        below = terms.take(~on_diagonal)._replace(target=target)
        places = self.schedule.sums(below, len(keys), Then.SCALE, roots[column])

        first = np.searchsorted(column, column)
        partners = np.arange(len(keys)) - first + 1
        a = np.repeat(np.arange(len(keys)), partners)
        b = first[a] + np.arange(len(a)) - (np.cumsum(partners) - partners)[a]
        self.add(Terms.products(self.entry(row[a], row[b]), places[a], places[b]))
