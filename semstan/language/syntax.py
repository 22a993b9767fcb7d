"""The syntax tree of the model text, its way back to text, and the limits on a model's size."""

from collections.abc import Iterator, Mapping
from math import isfinite
from typing import NamedTuple

from semstan.errors import SemstanError, Span, did_you_mean
from semstan.ir.expressions import FUNCTIONS, OPERATORS, Call, Expression, evaluate
from semstan.ir.text import quoted, string_text

# R's functions of any number of values, and the operator that each applies between them.
REDUCTIONS = {"sum": "+", "prod": "*", "mean": "+", "min": "min", "max": "max"}
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "?": 2, ":": 3, "^": 4}

# Each limit is far above real use, and is checked before the work that it bounds.
LIMITS = {
    "characters": 500_000,
    "levels of nesting in one expression": 100,
    "variables": 2_000,
    "rows in the parameter table": 100_000,
    "factors in one product": 6,
    "occasions in one lag": 60,
    "modifiers on one term": 50,
    "values in one list": 250_000,
    "groups": 1_000,
    "categories in one ordinal item": 100,
    "categories in one nominal outcome": 100,
    "definitions and constraints": 5_000,
}


class Piece(NamedTuple):
    """A leaf ("name", "quoted", "number", "string"), a "call" of `text`, or the "operator" `text` on its parts.

    A "keyword" is a named argument, such as `times=2`. A predictor's name has the `lag` at which it is taken.
    """

    kind: str
    text: str
    span: Span
    parts: tuple["Piece", ...] = ()
    depth: int = 0
    lag: int = 0

    @property
    def is_na(self) -> bool:
        return self.kind == "name" and self.text == "NA"

    @property
    def is_name(self) -> bool:
        return self.kind in ("name", "quoted") and not self.is_na

    def is_operator(self, symbol: str) -> bool:
        return self.kind == "operator" and self.text == symbol

    def split(self, symbol: str) -> tuple["Piece", ...]:
        """What `symbol` joins here, or else this piece alone."""
        return self.parts if self.is_operator(symbol) else (self,)

    def names(self) -> Iterator["Piece"]:
        if self.kind in ("name", "quoted"):
            yield self
        for part in self.parts:
            yield from part.names()

    @property
    def is_vector(self) -> bool:
        return self.kind == "call" and self.text in ("c", "rep")

    def entries(self) -> list["Piece"]:
        """What `c()` and `rep()` list here, however they nest, or else this piece alone."""
        if not self.is_vector:
            return [self]
        return _flattened(self.parts) if self.text == "c" else self._repeated()

    def _repeated(self) -> list["Piece"]:
        values, counts = self.parts[0].entries(), dict[str, list[int]]()
        for part in self.parts[1:]:
            key, argument = (part.text, part.parts[0]) if part.kind == "keyword" else ("times=", part)
            numbers = [entry.number() for entry in argument.entries()]
            lengths = (1, len(values)) if key == "times=" and len(self.parts) == 2 else (1,)
            if (
                key in ("k=", *counts)
                or len(numbers) not in lengths
                or any(n < 0 or not n.is_integer() for n in numbers)
            ):
                raise SemstanError("rep() takes a value and how often to repeat it, as in rep(1, 3).", argument.span)
            counts[key] = list(map(int, numbers))
        times, (each,) = counts.get("times=", [1]), counts.get("each=", [1])
        each_value, rounds = (times, 1) if len(times) > 1 else ([each] * len(values), times[0])
        within_limit(max(sum(each_value), 1) * max(rounds, 1), "groups", self.span)
        return [value for value, count in zip(values, each_value, strict=True) for _ in range(count)] * rounds

    def expression(self) -> Expression:
        if self.kind == "number":
            if not isfinite(number := float(self.text)):
                raise SemstanError("This is not a finite number.", self.span)
            return number
        if self.kind in ("name", "quoted"):
            return self.text
        if self.kind == "string":
            message = f'Arithmetic takes numbers and labels: write `{self.text}`, not "{self.text}".'
            raise SemstanError(message, self.span)
        if self.kind != "call" and self.text not in OPERATORS:
            raise SemstanError(f"'{self.text}' has no meaning in arithmetic.", self.span)
        if self.is_vector:
            raise SemstanError(f"{self.text}() lists several values, and one is needed here.", self.span)
        if self.text in REDUCTIONS:
            return self._reduced()
        if self.text in FUNCTIONS and len(self.parts) != 1:
            raise SemstanError(f"{self.text}() takes one argument.", self.span)
        if self.text not in FUNCTIONS and self.text not in OPERATORS:
            hint = did_you_mean(self.text, [*FUNCTIONS, *REDUCTIONS])
            raise SemstanError(f"There is no function called {self.text}.{hint}", self.span)
        return Call(self.text, tuple(part.expression() for part in self.parts))

    def _reduced(self) -> Expression:
        if self.text == "mean" and len(self.parts) > 1:  # R would return the first
            raise SemstanError("mean() takes one list of values, as in mean(c(a, b)).", self.span)
        values = tuple(entry.expression() for entry in _flattened(self.parts))
        if not values:
            raise SemstanError(f"{self.text}() needs a value.", self.span)
        total = Call(REDUCTIONS[self.text], values) if len(values) > 1 else values[0]
        return Call("/", (total, float(len(values)))) if self.text == "mean" else total

    def number(self) -> float:
        """The value of arithmetic on numbers alone."""
        for name in self.names():
            raise SemstanError(f"A number is needed here, not {name.text}.", name.span)
        if self.kind == "string":
            raise SemstanError(f'A number is needed here, not "{self.text}".', self.span)
        value = float(evaluate(self.expression(), {}))
        if not isfinite(value):
            raise SemstanError("This is not a finite number.", self.span)
        return value


def _flattened(parts: tuple[Piece, ...]) -> list[Piece]:
    entries: list[Piece] = []
    for part in parts:
        entries += part.entries()
        within_limit(len(entries), "values in one list", part.span)
    return entries


class Header(NamedTuple):
    """`level: name` or `group: name`. A quoted name is never a position."""

    kind: str
    name: str
    quoted: bool
    span: Span

    @property
    def position(self) -> int | None:
        return int(self.name) if not self.quoted and self.name.isdecimal() and len(self.name) < 10 else None


class Statement(NamedTuple):
    left: Piece
    op: str
    right: Piece
    span: Span

    def names(self) -> list[Piece]:
        return [*self.left.names(), *self.right.names()]


def within_limit(count: int, what: str, span: Span | None = None, about: str = "The model") -> None:
    if count > LIMITS[what]:
        raise SemstanError(f"{about} exceeds the limit of {LIMITS[what]:,} {what}.", span)


def statement_text(statement: Statement, changes: Mapping[Span, str]) -> str:
    """`changes` has new text for some modifiers, by their spans; "" drops one."""
    return f"{_text(statement.left, changes)} {statement.op} {_text(statement.right, changes)}"


def _text(piece: Piece, changes: Mapping[Span, str], outer: int = 0) -> str:
    if piece.kind == "call":
        return f"{piece.text}({', '.join(_text(part, {}) for part in piece.parts)})"
    if piece.kind == "keyword":
        return piece.text + _text(piece.parts[0], {})
    if piece.kind == "string":
        return string_text(piece.text)
    if piece.kind != "operator":
        return quoted(piece.text) if piece.kind == "quoted" else piece.text
    if len(piece.parts) == 1:
        text = f"-{_text(piece.parts[0], {}, 3)}"
        return f"({text})" if outer > 3 else text
    binding = _BINDING[piece.text]
    # Operators group from the left, except that a power's base needs its brackets.
    texts = [_text(part, changes, binding - (not place and binding < 4)) for place, part in enumerate(piece.parts)]
    if piece.text == "*" and changes:
        for place, part in enumerate(piece.parts[:-1]):
            if (part.kind, part.text) != ("call", "fixed"):
                texts[place] = changes.get(part.span, texts[place])
    text = (f" {piece.text} " if binding == 1 else piece.text).join(filter(None, texts))
    return f"({text})" if binding <= outer else text
