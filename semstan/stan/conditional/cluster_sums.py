"""Sums of vectors over the members of each cluster, at any level."""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import BETWEEN, ROW_LEVEL
from semstan.stan.algebra import ONE, Atom, Sum, total, vector
from semstan.stan.code import Code
from semstan.stan.conditional.unit_values import UnitValues
from semstan.stan.expressions import Index, Name, at
from semstan.stan.templates import macros

type Vectors = tuple[Atom, ...]  # their product


class ClusterSums:
    """The program must have the rows of each innermost cluster together."""

    def __init__(self, values: UnitValues) -> None:
        self.values, self.spec, self.units, self._write = values, values.spec, values.units, macros("conditional/joint")
        self._sums: dict[tuple[Vectors, int, int], Sum] = {}
        self._runs: dict[tuple[int, int], Code] = {}
        self._shares: dict[tuple[int, int], Code] = {}

    @property
    def declarations(self) -> list[Code]:
        return [*self._runs.values(), *self._shares.values()]

    def data(self, rows: Rows) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for (level, above), code in self._runs.items():
            cluster = rows.unit(above)[rows.first_of(level)]
            own = np.bincount(cluster).cumsum(), np.argsort(cluster, kind="stable") + 1
            found |= dict(zip((variable.name for variable in code.variables), own, strict=False))
        for (level, other), code in self._shares.items():
            cluster = rows.unit(other)
            _, pair, counts = np.unique(cluster * len(rows) + rows.unit(level), return_inverse=True, return_counts=True)
            found[code.name] = (np.bincount(cluster) / np.bincount(cluster, counts[pair]))[cluster]
        return found

    def of(self, value: Sum, level: int, above: int) -> Sum:
        """Of a value for each unit of `level`, over the units in each cluster of the level `above`."""
        if level == above:
            return value
        return total(scalars * self._of_product(vectors, level, above) for vectors, scalars in by_vectors(value))

    def share(self, level: int, other: int) -> Sum:
        """For each row. Its sum in a cluster of `other` is the effective number of units of `level` behind its rows."""
        if level == ROW_LEVEL:
            return ONE
        name = Name(f"{self.units.word(level)}_share_in_{self.units.word(other)}", (level, other))
        self._shares[level, other] = self._write.share(name, self.units.word(level), self.units.word(other))
        return vector(name)

    def is_constant(self, atom: Atom, level: int) -> bool:
        """Whether a vector over the rows has one value in each unit of a level."""
        outer = (level, *self.spec.levels_above(level))
        return level == ROW_LEVEL or self._level_of(atom, ROW_LEVEL) in outer

    def _of_product(self, vectors: Vectors, level: int, above: int) -> Sum:
        """Without scalars most are sums of data, which stanli works out only once."""
        for place, atom in enumerate(vectors):
            outer = self._level_of(atom, level)  # a cluster's own values are mere data, unless the model is extended
            if outer in self.spec.levels_above(above) or (outer == above and self.values.structure.is_extended):
                assert outer and isinstance(atom.value, Index)
                rest = self._of_product(vectors[:place] + vectors[place + 1 :], level, above)
                own = vector(atom.value.base)
                return rest * (own if outer == above else own.indexed(self.units.index(above, outer)))
        if (vectors, level, above) not in self._sums:
            between = (one for one in self.spec.levels_above(level) if self.spec.level(one).parent == above)
            members = next(between, level)
            terms = self.of(Sum(((vectors, 1.0),)), level, members).filled(self.units.size(members))
            last, *order = (variable.name for variable in self._run(members, above).variables)
            terms = at(terms, *order) if order else terms
            definition = self._write.cluster_sum(len(self._sums) + 1, self.units.size(above), terms, last)
            self._sums[vectors, level, above] = vector(self.values.define(definition))
        return self._sums[vectors, level, above]

    def _level_of(self, atom: Atom, level: int) -> int | None:
        """That of the clusters whose values a vector repeats for the units of `level`, if it does."""
        indices = atom.value.indices if isinstance(atom.value, Index) else ()
        return next(
            (one for one in self.spec.levels_above(level) if self.units.index_name(level, one) in indices), None
        )

    def _run(self, level: int, above: int) -> Code:
        units, is_sorted = self.units, (level, above) == (ROW_LEVEL, BETWEEN)
        name, words = units.index_name(level, above), (units.word(level), units.word(above))
        code = self._write.runs(name, units.size(level), units.size(above), *words, is_sorted)
        return self._runs.setdefault((level, above), code)


def by_vectors(value: Sum) -> list[tuple[Vectors, Sum]]:
    """Each term as its product of vectors and the scalars that multiply it."""

    def of_kind(atoms: Vectors, is_vector: bool) -> Vectors:
        return tuple(atom for atom in atoms if atom.is_vector == is_vector)

    return [(of_kind(atoms, True), Sum(((of_kind(atoms, False), weight),))) for atoms, weight in value.terms]
