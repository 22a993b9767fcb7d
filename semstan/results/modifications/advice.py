"""The words that lift one restriction and leave the rest of the model as it is."""

from collections.abc import Sequence
from typing import NamedTuple

from semstan.ir.grouping import grouped
from semstan.ir.table import Node, Row, Spec
from semstan.ir.text import quoted, right_side, statement
from semstan.language.invariance import equality_class
from semstan.language.names import Names
from semstan.language.parser import parse
from semstan.language.statements import read
from semstan.language.syntax import Header, Statement, statement_text
from semstan.options import Options


class Advice(NamedTuple):
    """Statements to `add` to the text, what to `remove` from it, and a name to list in `group_partial`."""

    add: str = ""
    remove: str = ""
    group_partial: str = ""


class Adviser:
    def __init__(self, spec: Spec, text: str, options: Options) -> None:
        self.spec, self.options, script = spec, options, read(parse(text))
        self.shared = {*options.group_equal, *options.group_similar}
        self.slots = grouped((row.slot, row) for row in spec.rows if not row.hidden)
        self.terms = grouped(((term.lhs.text, term.op, ":".join(term.names)), term) for term in script.terms)
        self.markers = {(row.lhs, row.group, row.level): row for row in reversed(spec.rows) if row.op == "=~"}
        self.equalities = [one for one in script.constraints if one.op == "=="]
        # The model as it was read has labels in place of lavaan's `.p2.`.
        self.names = names = Names(spec)
        if any(p.text.startswith(".p") and not names.find(p.text) for one in self.equalities for p in one.names()):
            as_read = [one for one in read(parse("\n".join(spec.equations))).constraints if one.op == "=="]
            self.equalities = as_read[: len(self.equalities)]

    def omitted(self, row: Row, displaced: Sequence[Row]) -> Advice:
        unwritten = (own for own in displaced if not any((lhs, "~~", rhs) in self.terms for lhs, rhs in own.sides()))
        lines = [self._freeing(row), *(self._line(own, {row.group: "NA" if own.free else "0"}) for own in unwritten)]
        families = [self.spec.family_at(Node(name, row.level)) for name in (row.lhs, row.rhs) if row.is_covariance]
        link = next((f'the option link="{one.name}"' for one in families if not one.normal_residual), "")
        return Advice("; ".join(lines), link, self._partial(row))

    def fixed(self, row: Row) -> Advice:
        is_item = row.lhs in self.spec.categories and (row.op == "~1" or row.is_variance)
        if is_item and row.group and "thresholds" in self.shared and not self._has(row, "value") and self._partial(row):
            return Advice(group_partial=self._partial(row, self.spec.n_groups > 2))  # equal thresholds then free it
        written = [f"the value of {row}"] if self._has(row, "value") else []
        if len(self.names.labels.get(row.label, ())) > 1:
            written.append(f"the label {row.label} of {self.spec.row_name(row)}")
        return Advice(self._freeing(row), " and ".join(written), self._partial(row))

    def tied(self, row: Row, count: int) -> Advice:
        """`count` rows are equal."""
        if row.label:
            return Advice(remove=f"the label {row.label} of {self.spec.row_name(row)}")
        for own in (own for own in self.spec.rows_of(row.parameter) if self._has(own, "equal")):
            return Advice(remove=f"the equal() of {self.spec.row_name(row if self._has(row, 'equal') else own)}")
        return Advice(group_partial=self._partial(row, count > 2))

    def equality(self, written: Statement) -> Advice:
        return Advice(remove=statement_text(written, {}))

    def is_set(self, row: Row) -> bool:
        """Whether it is fixed whatever the equalities say: by a written value, or to give a factor its scale."""
        if row.free or self._has(row, "value"):
            return not row.free
        if self.options.identification == "standardized":
            return row.is_variance and (row.lhs, row.group, row.level) in self.markers
        return self.is_marker(row)

    def is_marker(self, row: Row) -> bool:
        return not row.free and self.markers.get((row.lhs, row.group, row.level)) == row

    def _has(self, row: Row, key: str) -> bool:
        """Whether the text gives it such a setting."""
        terms = (term for lhs, rhs in row.sides() for term in self.terms.get((lhs, row.op, rhs), ()))
        terms = (term for term in terms if all(self._is_under(header, row) for header in term.headers))
        return any(one is not None for term in terms for one in term.settings(key))

    def _is_under(self, header: Header, row: Row) -> bool:
        if header.kind == "level":
            return header.position == row.level or header.name == self.spec.level_name(row.level)
        return header.position == row.group + 1 if header.position else header.name == self.spec.groups[row.group]

    def _partial(self, row: Row, by_group: bool = False) -> str:
        if row.label or equality_class(self.spec, row) not in self.shared:
            return ""
        places = self.spec.place_names(row)[0 if by_group else 1 :]
        return f"{row} [{', '.join(places)}]" if places else str(row)

    def _freeing(self, row: Row) -> str:
        return self._line(row, {row.group: "NA"})

    def _line(self, row: Row, modifiers: dict[int, str]) -> str:
        """A row that the table lacks stays 0 in the other groups."""
        own = self.slots.get(row.slot, [])
        blocks = self.spec.has_group_blocks
        others = {} if own or blocks else dict.fromkeys(range(self.spec.n_groups), "0")
        # `statement` reads the other groups' values from the table, which here needs only this slot.
        table = Spec(tuple(own), self.spec.levels, self.spec.groups, equations=("group:",) if blocks else ())
        line = statement(table, [(row, others | modifiers)])
        plain = f"{quoted(row.lhs)} {row.op} "
        needless = not any(not other.free for other in own)
        return line.replace(f"{plain}NA*{right_side(row)}", plain + right_side(row), 1) if needless else line
