"""The loop over one group's classes.

To the parameters' code a class is a group: `G` counts the cells, group × class, and `g` is one of them. Without groups
the cells are the classes, and those names print as `K` and `k`.
"""

from collections.abc import Mapping, Sequence

from semstan.stan.code import Code, lines, needed
from semstan.stan.expressions import Name
from semstan.stan.groups import Stacking
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros


class GroupsOfClasses(Stacking):
    count, counter = Name("groups"), "group"


class ClassLoop:
    """A body gets the cell's vectors of parameters, and those of the `definitions`, that it uses."""

    def __init__(self, cells: Cells, definitions: Sequence[Code] = ()) -> None:
        spec = cells.parameters.spec
        self.sizes = {Name("K"): spec.classes, Name("G"): spec.n_groups}
        self.has_groups = spec.n_groups > spec.classes
        self._definitions, self._write = [*cells.group_vectors(), *definitions], macros("mixture/loops")

    @property
    def declarations(self) -> Code:
        return self._write.declarations(self.has_groups)

    @property
    def aliases(self) -> Mapping[Name, str]:
        return {} if self.has_groups else {Name("G"): "K", Name("g"): "k"}

    def each(self, body: Code) -> Code:
        body = self._with_definitions(body)
        return self._write.each(body, "\n" not in body.spelling) if body else body

    def where_they_differ(self, body: Code) -> Code:
        """Once, if it reads no class's own parameters."""
        return self.each(body) if Name("g") in self._with_definitions(body).names else body

    def first(self, body: Code) -> Code:
        """For what is the same in all classes, or is measured from the first."""
        body = self._with_definitions(body)
        return self._write.first(body) if Name("g") in body.names else body

    def _with_definitions(self, body: Code) -> Code:
        body = lines([*needed(self._definitions, body), body])
        return lines([self._write.cell(), body]) if self.has_groups and Name("g") in body.names else body
