"""transition: goes with the last writer that builds strings. What one concern adds to each block of a program, and the templates that lay it out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from semstan.stan import transition
from semstan.stan.declarations import Declaration
from semstan.stan.names import identifiers

type Line = Declaration | str


@dataclass
class Part:
    data: list[Declaration] = field(default_factory=list)
    parameters: list[Declaration] = field(default_factory=list)
    transformed: list[Line] = field(default_factory=list)
    model: list[Line] = field(default_factory=list)


@cache
def templates() -> Environment:
    loader = PackageLoader("semstan.templates", "")
    return Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def render(template: str, **context: Any) -> str:
    transition.note("old render()")
    return templates().get_template(f"stan/{template}.jinja").render(**context)


def text(lines: Iterable[Line]) -> str:
    return "\n".join(map(str, lines))


def needed(declarations: Sequence[Declaration], code: str) -> list[Declaration]:
    """The declarations that `code` uses, directly or through later ones."""
    used = identifiers(code)
    kept = []
    for declaration in reversed(declarations):
        if declaration.name in used:
            kept.append(declaration)
            used |= identifiers(str(declaration))
    return kept[::-1]
