"""Statements to terms: one for each left-hand name and each thing added on the right."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from semstan.errors import SemstanError, Span
from semstan.ir.table import ROW_LEVEL, Node
from semstan.language.lags import is_lag, read_lag
from semstan.language.modifiers import EFA_USAGE, Modifier, read_modifier
from semstan.language.smooths import ALONE, is_smooth, read_smooth
from semstan.language.syntax import Header, Piece, Statement, within_limit

_UNSUPPORTED = {
    "<~": "Composites (<~) are not supported. For c <~ x1 + x2, write c =~ 0; c ~ 1*x1 + x2; c ~~ 0*c.",
    "|~": "Instruments (|~) are not supported. Write the instrument's own regression and the residual covariance.",
}
_FORMULAS = ("=~", "~", "~~", "|", "~*~")
OF_CLASS = "measures class"  # the operator of what `class =~` makes of each indicator
MENTION = ""  # the operator of a term that makes its left side an outcome of its group and level, and has no row

type Product = tuple[Piece, ...]


class Term(NamedTuple):
    """`lhs op modifiers * factors`. An intercept and a phantom's `=~ 0` have no factors.

    In a regression, `starred` holds the names before a `*`, each of which is either a label or a variable.
    `group` is None for a term of every group. A smooth has a number of `knots`. `efa` names the block of
    an exploratory factor. `latent_class` counts from 0, and is None outside `class:` blocks.
    """

    lhs: Piece
    op: str
    factors: Product
    span: Span
    modifiers: tuple[Modifier, ...] = ()
    starred: tuple[Product, ...] = ()
    headers: tuple[Header, ...] = ()
    group: int | None = None
    level: int = ROW_LEVEL
    knots: int = 0
    efa: str = ""
    latent_class: int | None = None
    random_parts: tuple[Node, ...] = ()  # the latents that make up its rv()

    def settings(self, key: str) -> list[str]:
        return [one[1] for modifier in self.modifiers for one in modifier.settings if one and one[0] == key]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(piece.text for piece in self.factors)

    @property
    def is_variance(self) -> bool:
        return self.op == "~~" and self.names == (self.lhs.text,)

    @property
    def lags(self) -> tuple[int, ...]:
        """Of each factor, if any is lagged."""
        lags = tuple(piece.lag for piece in self.factors)
        return lags if any(lags) else ()

    @property
    def concurrent(self) -> tuple[str, ...]:
        return tuple(piece.text for piece in self.factors if not piece.lag)

    @property
    def variables(self) -> Product:
        return (self.lhs,) if self.op == "|" else (self.lhs, *self.factors)


@dataclass
class Script:
    terms: list[Term] = field(default_factory=list)
    blocks: list[tuple[Header, ...]] = field(default_factory=list)  # each header, after the one that encloses it
    definitions: list[Statement] = field(default_factory=list)
    constraints: list[Statement] = field(default_factory=list)
    scale_factors: list[Term] = field(default_factory=list)
    moderations: list[Term] = field(default_factory=list)  # with a label on the left
    moderating: list[Statement] = field(default_factory=list)  # the same, as they were written
    items: list[Header | Statement] = field(default_factory=list)  # the whole text

    def mentioned(self) -> set[str]:
        """The names in definitions and constraints, and the labels that are moderated."""
        found = {piece.text for one in self.definitions + self.constraints for piece in one.names()}
        return found | {term.lhs.text for term in self.moderations}


def variable_names(terms: Iterable[Term]) -> dict[str, Piece]:
    """The variables in the order that they appear, each with its last mention."""
    return {piece.text: piece._replace(lag=0) if piece.lag else piece for term in terms for piece in term.variables}


def right_names(terms: Iterable[Term], op: str) -> dict[str, Piece]:
    """Likewise for the right sides of one operator: the indicators of `=~`, or the predictors of `~`."""
    return {piece.text: piece for term in terms if term.op == op for piece in term.factors}


def class_indicators(terms: Iterable[Term]) -> list[str]:
    return list(dict.fromkeys(term.lhs.text for term in terms if term.op == OF_CLASS))


def random_names(terms: Iterable[Term]) -> list[str]:
    return [name for term in terms for name in term.settings("random")]


def random_parts(terms: Iterable[Term], level: int) -> list[str]:
    """The random coefficients that have a part at a level."""
    return [node.name for term in terms for node in term.random_parts if node.level == level]


def read(items: list[Header | Statement]) -> Script:
    script = Script(items=items)
    headers: tuple[Header, ...] = ()
    for item in items:
        if isinstance(item, Header):
            headers = (*takewhile(lambda outer: outer.kind != item.kind, headers), item)  # noqa: B023
            script.blocks.append(headers)
        elif item.op in _UNSUPPORTED:
            raise SemstanError(_UNSUPPORTED[item.op], item.span)
        elif item.op == ":~":
            count = len(script.moderations) + len(item.left.split("+")) * len(item.right.split("+"))
            within_limit(count, "rows in the parameter table", item.span)
            script.moderations += _terms(item, ())
            script.moderating.append(item)
        elif item.op in _FORMULAS:
            terms = script.scale_factors if item.op == "~*~" else script.terms
            count = len(terms) + len(item.left.split("+")) * len(item.right.split("+"))
            within_limit(count, "rows in the parameter table", item.span)
            terms += _terms(item, headers)
        else:
            (script.definitions if item.op == ":=" else script.constraints).append(item)
    within_limit(len(script.definitions) + len(script.constraints), "definitions and constraints")
    if not script.terms:
        raise SemstanError("The model has no formula. Write at least one, such as f =~ x1 + x2 + x3 or y ~ x.")
    return script


def _terms(statement: Statement, headers: tuple[Header, ...]) -> Iterator[Term]:
    left = [_left(piece, statement.op) for piece in statement.left.split("+")]
    written = (_term(left[0][0], statement.op, piece, headers) for piece in statement.right.split("+"))
    terms = [each for term in written for each in _with_linear_part(term)]
    yield from (term._replace(lhs=lhs, efa=block) for lhs, block in left for term in terms)


def _left(piece: Piece, op: str) -> tuple[Piece, str]:
    """A variable on the left, and the name of its `efa()` block if it has one."""
    if piece.is_name:
        return piece, ""
    if is_lag(piece):
        raise SemstanError(f"A lag can only be a predictor, after ~; it cannot stand on the left of {op}.", piece.span)
    parts = piece.split("*")
    if not (call := next((part for part in parts if (part.kind, part.text) == ("call", "efa")), None)):
        raise SemstanError(f"Only variables, joined by '+', stand on the left of {op}.", piece.span)
    name = call.parts[0]
    is_named = len(call.parts) == 1 and (name.is_name or name.kind in ("string", "number")) and name.text
    if op != "=~" or len(parts) != 2 or not parts[1].is_name or not is_named:
        raise SemstanError(EFA_USAGE, call.span)
    return parts[1], name.text


def _with_linear_part(term: Term) -> list[Term]:
    """A smooth's modifiers are for its SD."""
    return [term._replace(knots=0, modifiers=(), starred=()), term] if term.knots else [term]


def _term(lhs: Piece, op: str, piece: Piece, headers: tuple[Header, ...]) -> Term:
    before, last = _chain(piece)
    within_limit(len(before), "modifiers on one term", piece.span)
    if last.kind == "number" and op == ":~":
        raise SemstanError(
            "Only moderators follow :~. The labelled parameter is the value where they are 0.", last.span
        )
    if last.kind == "number":
        return _constant(lhs, op, last, tuple(map(read_modifier, before)))._replace(headers=headers)
    last, knots = read_smooth(last, op) if is_smooth(last) else (last, 0)
    factors = _product(last, op)
    modifiers, starred = [], []
    for part in before:
        if is_smooth(part):
            raise SemstanError(ALONE, part.span)
        if is_lag(part) or (op == "~" and (part.is_name or part.is_operator(":"))):
            starred.append(_product(part, op))
        else:
            modifiers.append(read_modifier(part))
    return Term(lhs, op, factors, factors[0].span, tuple(modifiers), tuple(starred), headers, knots=knots)


def _chain(piece: Piece) -> tuple[list[Piece], Piece]:
    """What stands before each `*`, and what ends the term. `0.5?x` is short for `start(0.5)*x`."""
    if not piece.is_operator("*") and not piece.is_operator("?"):
        return [], piece
    first, *rest = piece.parts
    before, last = _chain(first)
    *middle, end = [last, *rest]
    if piece.text == "?":
        middle = [Piece("call", "start", part.span, (part,)) for part in middle]
    return before + middle, end


def _constant(lhs: Piece, op: str, number: Piece, modifiers: tuple[Modifier, ...]) -> Term:
    value = number.number()
    if op == "~" and value == 1:
        return Term(lhs, "~1", (), number.span, modifiers)
    if op == "~" and value == 0 and not modifiers:
        return Term(lhs, "~1", (), number.span, (Modifier((("value", 0.0),), number.span),))
    if op == "=~" and value == 0 and not modifiers:
        return Term(lhs, op, (), number.span)
    example = f"{number.text}*x" + (f", or {number.text}*1 for an intercept" if op == "~" else "")
    raise SemstanError(f"A number stands before the variable that it modifies, as in {example}.", number.span)


def _product(piece: Piece, op: str) -> Product:
    factors = tuple(read_lag(one, op) if is_lag(one) else one for one in piece.split(":"))
    within_limit(len(factors), "factors in one product", piece.span)
    if len(factors) > 1 and op not in ("~", ":~"):
        raise SemstanError(f"A product can only be a predictor, after ~; it cannot follow {op}.", piece.span)
    for factor in factors:
        if not factor.is_name:
            raise SemstanError(_not_a_variable(factor), factor.span)
    return factors


def _not_a_variable(piece: Piece) -> str:
    if piece.is_operator("-"):
        return "Terms cannot be subtracted. Write + -0.5*x for a negative value, and y ~ 0 for no intercept."
    if piece.is_operator("^"):
        return "A power is written as a product: x:x for the square of x."
    if is_smooth(piece):
        return ALONE
    if piece.kind == "call":
        return f"{piece.text}() is not a variable. A modifier is followed by *, and transformations belong in the data."
    if piece.kind == "string" or piece.is_na:
        return f"A variable is needed here. For one called {piece.text}, write `{piece.text}` in backticks."
    return "A variable is needed here."
