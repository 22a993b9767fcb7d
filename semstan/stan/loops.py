"""Statements that differ only in an index, written as one loop."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import groupby

from semstan.stan.code import Code
from semstan.stan.expressions import Name
from semstan.stan.templates import macros


class Place(Name):
    """An item's index. It prints as its number, until a loop puts its `counter` in that place."""

    counter = Name("i")

    @cached_property
    def _identity(self) -> Hashable:
        return self.counter, self.text


class GroupPlace(Place):
    counter = Name("g")


def loops(statements: Iterable[tuple[Place | None, Code]]) -> list[Code]:
    """Each statement comes with its own index, if it has one. Neighbours share a loop if nothing else differs."""

    def pattern(numbered: tuple[int, tuple[Place | None, Code]]) -> Hashable:
        position, (place, code) = numbered
        return (int(place.text) - position, code.replaced({place: place.counter})) if place else position

    written = []
    for _, neighbours in groupby(enumerate(statements), pattern):
        (first, code), *others = (statement for _, statement in neighbours)
        if first and others:
            body = code.replaced({first: first.counter})
            is_short = body.spelling.count("\n") == 0
            code = macros("loops").loop(first.counter, int(first.text), int(first.text) + len(others), body, is_short)
        written.append(code)
    return written
