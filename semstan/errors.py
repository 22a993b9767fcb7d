"""Errors that are the user's to mend, with the place in the model text that caused them."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral


@dataclass(frozen=True)
class Span:
    """A stretch of one line of model text. Lines count from 1, columns from 0."""

    line: int
    text: str
    start: int
    end: int

    def __str__(self) -> str:
        margin = f"  line {self.line}: "
        caret = " " * (len(margin) + self.start) + "^" * max(self.end - self.start, 1)
        return f"{margin}{self.text.expandtabs(1)}\n{caret}"


class SemstanError(ValueError):
    """Something in the model, the data or the options is wrong."""

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(message if span is None else f"{message}\n{span}")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest valid name, ready to append to a message; empty if none is near."""
    by_folded = {str(candidate).casefold(): candidate for candidate in known}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]}?" if nearest else ""


def whole(name: str, value: object, least: int = 1) -> int:
    """An argument that has to be a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SemstanError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)
