"""A likelihood, which is written for one group, repeated over several.

Each of its variables is stacked under the name `x_all`, and the loop over groups takes out its own `x`. A variable
with a size that is an integer of the data differs in length between groups, so its pieces lie end to end.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from semstan.stan.code import Code, lines, needed
from semstan.stan.expressions import ALL, Expression, Name, at, call, joined, span
from semstan.stan.templates import macros
from semstan.stan.types import Variable

UNITS = {Name("N"): "row", Name("J"): "cluster"}  # what these sizes count


class Stacking:
    """`common` names the data that are the same for all groups. `context` goes to the template."""

    count, counter, template = Name("G"), "g", "groups"

    def __init__(self, likelihood: Code, kept: Sequence[Code], common: Collection[Name | str], **context: Any) -> None:
        self.likelihood, self.common, self.context = likelihood, common, context
        self.data = [variable for variable in likelihood.block("data").variables if variable.name not in common]
        self.sampled = likelihood.block("parameters").variables
        self.kept = [definition.variables[0] for definition in kept]
        self.sizes = [v.name for v in self.data if v.type.kind == "int" and not v.type.dimensions]
        used = set(map(self._length, (*self.data, *self.sampled, *self.kept)))
        self.lengths = [size for size in self.sizes if size in used]

    def name(self, name: Name) -> Name:
        return name if name in self.common else joined(name, "_by_group" if name in self.sizes else "_all")

    def code(self, picked: Sequence[Code], derived: Sequence[Code], body: Code, generated: bool = False) -> Code:
        """`picked` takes a group's parameters out of those of all groups. What is kept may be `generated`."""
        write, context = macros(self.template), {"count": self.count, **self.context}
        each_group = partial(write.each_group, counter=self.counter, **context)
        taken = {variable.name: self._taken(variable) for variable in (*self.data, *self.sampled, *self.kept)}
        given = [*picked, *(taken[variable.name] for variable in (*self.data, *self.sampled))]
        stores = lines(write.store(variable.name, self._part(variable)) for variable in self.kept)
        later = [taken.get(definition.name, definition) for definition in derived]
        return write.over_groups(
            data=self.likelihood.block("data").redeclared(self._stacked),
            ends=[_ends(length) for length in self.lengths],
            sampled=self.likelihood.block("parameters").redeclared(self._stacked),
            kept=[self._stacked(variable) for variable in self.kept],
            keeping=each_group(needed([*given, *derived], stores), stores) if self.kept else Code(),
            model=each_group(needed([*given, *later], body), body) if body else Code(),
            **context | ({"generated": True} if generated else {}),
        )

    def values(self, groups: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
        stacked = {name: groups[0][name] for name in self.common if name in groups[0]} | {self.count: len(groups)}
        for variable in self.data:
            pieces = [group[variable.name] for group in groups]
            whole = np.concatenate(pieces, self._axis(variable)) if self._length(variable) else np.array(pieces)
            stacked[self.name(variable.name)] = whole
        for length in self.lengths:
            lengths, (first, last) = stacked[self.name(length)], _ends(length)
            stacked |= {first: np.cumsum(lengths) - lengths + 1, last: np.cumsum(lengths)}
        return stacked

    def _length(self, variable: Variable) -> Name | None:
        """The size that differs between groups, if any."""
        return next((size for own in variable.type.dimensions for size in self.sizes if size == own), None)

    def _axis(self, variable: Variable) -> int:
        return [size in self.sizes for size in variable.type.dimensions].index(True)

    def _stacked(self, variable: Variable) -> Variable:
        if variable.name in self.common:
            return variable
        bounds = tuple(bound for bound in variable.type.bounds if bound[1].names.isdisjoint(self.sizes))
        own, name = replace(variable.type, bounds=bounds), self.name(variable.name)
        if length := self._length(variable):
            total = {length: call("sum", self.name(length))}
            array, sizes = (tuple(size.replaced(total) for size in part) for part in (own.array, own.sizes))
            return Variable(replace(own, array=array, sizes=sizes), name)
        return Variable(replace(own, array=(self.count, *own.array)), name)

    def _part(self, variable: Variable) -> Expression:
        """A group's own part of a stacked variable."""
        if not (length := self._length(variable)):
            return at(self.name(variable.name), self.counter)
        first, last = (at(end, self.counter) for end in _ends(length))
        return at(self.name(variable.name), *[ALL] * self._axis(variable), span(first, last))

    def _taken(self, variable: Variable) -> Code:
        return macros("groups").take(replace(variable.type, bounds=()), variable.name, self._part(variable))


def _ends(length: Name) -> tuple[Name, Name]:
    """The data that give where each group's part begins and ends."""
    if length in UNITS:
        return Name(f"first_{UNITS[length]}"), Name(f"last_{UNITS[length]}")
    return joined(length, "_from"), joined(length, "_to")
