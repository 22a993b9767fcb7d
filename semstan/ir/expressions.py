"""Arithmetic on labelled parameters, as in `indirect := a*b`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Call:
    """An operator (`+`, `^`, `>`, ...) or a function (`sqrt`, ...) applied to its arguments."""

    function: str
    arguments: tuple["Expression", ...]


type Expression = float | str | Call
