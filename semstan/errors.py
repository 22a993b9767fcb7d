"""Errors that are the user's to mend, with the place in the model text that caused them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import Any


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


def switch(name: str, value: object) -> None:
    """An argument that has to be True or False."""
    if value not in (True, False):
        raise SemstanError(f"{name} must be True or False, not {value!r}.")


def listed(name: str, value: object) -> list[str] | None:
    """An argument that is one name or several, if it is given."""
    if value is None:
        return None
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(each, str) for each in names):
        raise SemstanError(f"{name} takes a name or a list of names, not {value!r}.")
    return list(map(str, names))


def mapped(name: str, value: object, example: str) -> dict[str, Any]:
    """An argument that maps names to something, and is empty if it is not given."""
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise SemstanError(f"{name} takes a mapping such as {example}, not {value!r}.")
    return dict(value)


def one_of(name: str, known: Collection[str], role: str) -> str:
    """An argument that has to name something in the model. `role` completes "x is not ..."."""
    if not isinstance(name, str) or name not in known:
        advice = did_you_mean(name, known) or f" There are {', '.join(dict.fromkeys(known)) or 'none'}."
        raise SemstanError(f"{name} is not {role}.{advice}")
    return name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def abridged(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first names of a list for a message, and how many more there are."""
    return separator.join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
