"""A likelihood, which is written for one group, repeated over several.

Each of its variables is stacked under the name `x_all`, and the loop over groups takes out its own `x`. A variable
whose first size is an integer of the data differs in length between groups, so its pieces lie end to end.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from semstan.stan.code import Code, lines, needed
from semstan.stan.expressions import Name, call, joined
from semstan.stan.templates import macros
from semstan.stan.types import Variable


class Stacking:
    """`common` names the data that are the same for all groups."""

    def __init__(self, likelihood: Code, kept: Sequence[Code], common: Collection[Name | str]) -> None:
        self.likelihood, self.common = likelihood, common
        self.data = [variable for variable in likelihood.block("data").variables if variable.name not in common]
        self.sampled = likelihood.block("parameters").variables
        self.kept = [definition.variables[0] for definition in kept]
        firsts = {size for variable in (*self.data, *self.sampled, *self.kept) for size in variable.type.dimensions[:1]}
        self.lengths = [variable.name for variable in self.data if variable.name in firsts]

    def name(self, name: Name) -> Name:
        return name if name in self.common else joined(name, "_all")

    def code(self, picked: Sequence[Code], derived: Sequence[Code], body: Code) -> Code:
        """`picked` takes a group's parameters out of those of all groups."""
        write = macros("groups")
        taken = {variable.name: self._taken(variable) for variable in (*self.data, *self.sampled, *self.kept)}
        given = [*picked, *(taken[variable.name] for variable in (*self.data, *self.sampled))]
        stores = lines(write.store(variable.name, self._length(variable)) for variable in self.kept)
        later = [taken.get(definition.name, definition) for definition in derived]
        return write.over_groups(
            data=self.likelihood.block("data").redeclared(self._stacked),
            lengths=self.lengths,
            sampled=self.likelihood.block("parameters").redeclared(self._stacked),
            kept=[self._stacked(variable) for variable in self.kept],
            keeping=write.each_group(needed([*given, *derived], stores), stores) if self.kept else Code(),
            model=write.each_group(needed([*given, *later], body), body) if body else Code(),
        )

    def values(self, groups: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
        stacked = {name: groups[0][name] for name in self.common if name in groups[0]} | {Name("G"): len(groups)}
        for variable in self.data:
            pieces = [group[variable.name] for group in groups]
            stacked[self.name(variable.name)] = np.concatenate(pieces) if self._length(variable) else np.array(pieces)
        for length in self.lengths:
            lengths = stacked[self.name(length)]
            stacked[joined(length, "_from")] = np.cumsum(lengths) - lengths + 1
            stacked[joined(length, "_to")] = np.cumsum(lengths)
        return stacked

    def _length(self, variable: Variable) -> Name | None:
        """The first size, if it differs between groups."""
        return next((length for length in self.lengths if (length,) == variable.type.dimensions[:1]), None)

    def _stacked(self, variable: Variable) -> Variable:
        if variable.name in self.common:
            return variable
        if length := self._length(variable):
            return Variable(variable.type.with_first_size(call("sum", self.name(length))), self.name(variable.name))
        return Variable(replace(variable.type, array=(Name("G"), *variable.type.array)), self.name(variable.name))

    def _taken(self, variable: Variable) -> Code:
        return macros("groups").take(replace(variable.type, bounds=()), variable.name, self._length(variable))
