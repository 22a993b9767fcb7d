"""lavaan's own labels `.p1.`, `.p2.`, ..., which count the rows of its parameter table."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from heapq import merge
from itertools import combinations_with_replacement

from semstan.errors import SemstanError, Span
from semstan.ir.grouping import grouped
from semstan.ir.table import ROW_LEVEL, Row
from semstan.language.draft import Draft
from semstan.language.outcomes import bar_names
from semstan.language.statements import Script, Term, random_names, right_names
from semstan.language.syntax import Piece, Statement
from semstan.language.variables import latents_of
from semstan.options import Options

_NUMBERED = re.compile(r"\.p([0-9]{1,9})\.")


def with_numbered_rows(script: Script, draft: Draft, options: Options) -> Script:
    """The script with each such label replaced by its row's name. `:=` takes labels, so there the row gets one."""
    terms = list(merge(script.terms, script.scale_factors, key=lambda term: (term.span.line, term.span.start)))
    table = _Table(draft, terms, options, {one.left.text for one in script.definitions})
    definitions = [table.renamed(one, labelled=True) for one in script.definitions]
    constraints = [table.renamed(one, labelled=False) for one in script.constraints]
    for index, target in draft.equal.items():
        if table.is_numbered(target):
            draft.equal[index] = draft.name(table.place(target, draft.rows[index].span))
    return replace(script, definitions=definitions, constraints=constraints)


class _Table:
    """The rows in lavaan's order. `defined` has the names of the `:=`, which are not taken for numbers."""

    def __init__(self, draft: Draft, terms: list[Term], options: Options, defined: set[str]) -> None:
        self.draft, self.spec, self.terms, self.options = draft, draft.spec, terms, options
        self.taken = defined | {row.label for row in draft.rows}

    def is_numbered(self, name: str) -> bool:
        return name not in self.taken and bool(_NUMBERED.fullmatch(name))

    def renamed(self, statement: Statement, labelled: bool) -> Statement:
        left, right = (self._renamed(side, labelled) for side in (statement.left, statement.right))
        return statement._replace(left=left, right=right)

    def _renamed(self, piece: Piece, labelled: bool) -> Piece:
        if not piece.is_name or not self.is_numbered(piece.text):
            return piece._replace(parts=tuple(self._renamed(part, labelled) for part in piece.parts))
        draft, index = self.draft, self.place(piece.text, piece.span)
        if labelled and not draft.rows[index].label:
            for holder in next((tied for tied in draft.ties if index in tied), [index]):
                draft.change(holder, label=piece.text)
        return piece._replace(kind="quoted", text=draft.rows[index].label or draft.name(index))

    def place(self, name: str, span: Span | None) -> int:
        number = int(name[2:-1])
        if self.spec.classes > 1:
            raise SemstanError(f"{name} counts the rows of lavaan's table, which has no classes. Use a label.", span)
        if any(term.lags for term in self.terms):
            raise SemstanError(f"{name} counts the rows of lavaan's table, which has no lags. Use a label.", span)
        if not 1 <= number <= len(self.rows):
            raise SemstanError(f"There is no {name}: lavaan's table of this model has {len(self.rows)} rows.", span)
        index = self.draft.place(row := self.rows[number - 1])
        if index is None or self.draft.rows[index].hidden:
            raise SemstanError(f"{name} is {self.spec.row_name(row)} in lavaan, which is not a parameter here.", span)
        return index

    @cached_property
    def rows(self) -> list[Row]:
        blocks = grouped(((term.group, term.level), term) for term in self.terms)
        return [
            row
            for group in range(self.spec.n_groups)
            for level in self.spec.level_numbers
            for row in self._block(blocks.get((group, level)) or blocks.get((None, level), []), group, level)
        ]

    def _block(self, terms: list[Term], group: int, level: int) -> Iterator[Row]:
        """The written rows in their order, and then the defaults that they leave open."""
        found: dict[object, Row] = {}
        for lhs, op, factors in (*map(_written, terms), *self._defaults(terms, group, level)):
            row = Row(lhs, op, ":".join(factors), group, level, factors=factors if len(factors) > 1 else ())
            found.setdefault(row.slot, row)
        return iter(found.values())

    def _defaults(self, terms: list[Term], group: int, level: int) -> Iterator[tuple[str, str, tuple[str, ...]]]:
        latents = latents_of(self.terms, level)
        observed, covariates = _observed([term for term in terms if term.op != "~*~"], latents)
        outcomes = [name for name in observed if name not in covariates]
        ordinal = [name for name in outcomes if name in self.spec.categories and level == ROW_LEVEL]
        random = random_names(self.terms)
        yield from ((name, "=~", (name,)) for name in latents if name in random)
        yield from ((name, "|", (bar,)) for name in ordinal for bar in bar_names(self.spec, name))
        yield from ((name, "~~", (name,)) for name in (*outcomes, *latents))
        for row in self.draft.rows if self.options.kind != "lavaan" else ():
            if row.is_covariance and (row.group, row.level) == (group, level) and not self.draft.is_saturating(row):
                yield row.lhs, "~~", (row.rhs,)
        yield from ((one, "~~", (other,)) for one, other in combinations_with_replacement(covariates, 2))
        yield from ((name, "~*~", (name,)) for name in ordinal)
        yield from ((name, "~1", ()) for name in (*observed, *latents))


def _written(term: Term) -> tuple[str, str, tuple[str, ...]]:
    phantom = term.op == "=~" and not term.factors
    return term.lhs.text, term.op, (term.lhs.text,) if phantom else term.names


def _observed(terms: list[Term], latents: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """A block's observed variables in lavaan's order, and those of them that only predict. A product counts as one."""
    indicators = list(right_names(terms, "=~"))
    regressed = [term.lhs.text for term in terms if term.op == "~"]
    predictors = [":".join(term.names) for term in terms if term.op == "~"]
    rest = [term.lhs.text for term in terms if term.op == "~~"] + [t.names[0] for t in terms if t.op == "~~"]
    rest += [term.lhs.text for term in terms if term.op in ("~1", "|")]
    names = [name for name in dict.fromkeys(indicators + regressed + predictors + rest) if name not in latents]
    modelled = {*indicators, *regressed, *rest}
    return names, [name for name in names if name not in modelled]
