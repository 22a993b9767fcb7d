"""Finding rows by a label or by a parameter's name, such as `f =~ x2` or `x1 ~1 [Pasteur]`."""

from functools import cached_property

from semstan.errors import SemstanError, Span, did_you_mean
from semstan.ir.frame import sides
from semstan.ir.table import Row, Spec


def select(spec: Spec, name: str) -> list[int]:
    """The rows that a name means: in every group and level, unless brackets after it say which."""
    return Names(spec).select(name)


def _squeezed(text: str) -> str:
    return "".join(text.replace("`", "").split())


class Names:
    """An index of the visible rows, for looking up many names."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.visible = [(index, row) for index, row in enumerate(spec.rows) if not row.hidden]
        self.labels: dict[str, list[int]] = {}
        for index, row in self.visible:
            if row.label:
                self.labels.setdefault(row.label, []).append(index)

    def select(self, name: str, span: Span | None = None, others: tuple[str, ...] = ()) -> list[int]:
        """`others` are further names worth suggesting."""
        if found := self.find(name):
            return found
        plain = (f"{row.lhs} {row.op} {row.rhs}".rstrip() for _, row in self.visible)
        full = (self.spec.row_name(row) for _, row in self.visible)
        hint = did_you_mean(name, [*others, *self.labels, *(full if "[" in str(name) else plain)])
        raise SemstanError(f"The model has no parameter or label called {name}.{hint}", span)

    def find(self, name: str) -> list[int]:
        if not isinstance(name, str):
            return []
        if name in self.labels:
            return self.labels[name]
        text = _squeezed(name)
        found = self._spellings.get(text, [])
        for at in (at for at, character in enumerate(text) if character == "[" and text.endswith("]")):
            rows = self._spellings.get(text[:at], [])
            found = found or [index for index in rows if text[at + 1 : -1] in self._places(self.spec.rows[index])]
        # Spaces matter only between names that differ in nothing else.
        rows_as_spelled = [i for i in found if all(part in name for part in self._parts(self.spec.rows[i]))]
        return rows_as_spelled or found

    @cached_property
    def _spellings(self) -> dict[str, list[int]]:
        spellings: dict[str, list[int]] = {}
        for index, row in self.visible:
            for lhs, rhs in sides(row):
                spellings.setdefault(_squeezed(lhs + row.op + rhs), []).append(index)
        return spellings

    @staticmethod
    def _parts(row: Row) -> tuple[str, ...]:
        return row.lhs, *(row.factors or (row.rhs,))

    def _places(self, row: Row) -> list[str]:
        places = [_squeezed(name) for name in self.spec.place_names(row)]
        return [*places, ",".join(places)]
