"""The text as the grammar divides it, before any of it has a meaning."""

from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple

from semstan.errors import SemstanError, Span, did_you_mean
from semstan.ir.expressions import FUNCTIONS, OPERATORS, Call, Expression, evaluate


class Piece(NamedTuple):
    """A leaf ("name", "quoted", "number", "string"), a "call" of `text`, or the "operator" `text` on its parts."""

    kind: str
    text: str
    span: Span
    parts: tuple["Piece", ...] = ()
    depth: int = 0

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

    def expression(self) -> Expression:
        if self.kind == "number":
            if not isfinite(number := float(self.text)):
                raise SemstanError("This is not a finite number.", self.span)
            return number
        if self.kind in ("name", "quoted"):
            return self.text
        if self.kind == "string":
            raise SemstanError(
                f'Arithmetic takes numbers and labels: write `{self.text}`, not "{self.text}".', self.span
            )
        if self.kind == "operator" and self.text not in OPERATORS:
            raise SemstanError(f"'{self.text}' has no meaning in arithmetic.", self.span)
        if self.text in FUNCTIONS and len(self.parts) != 1:
            raise SemstanError(f"{self.text}() takes one argument.", self.span)
        if self.text not in FUNCTIONS and self.text not in OPERATORS:
            hint = did_you_mean(self.text, [*FUNCTIONS, "min", "max"])
            raise SemstanError(f"There is no function called {self.text}.{hint}", self.span)
        return Call(self.text, tuple(part.expression() for part in self.parts))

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
