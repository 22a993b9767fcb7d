"""Sections of text and tables, laid out for a terminal or as HTML."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import floor, isnan, log10
from textwrap import indent
from typing import ClassVar, Self

from jinja2 import Environment, PackageLoader, StrictUndefined


@dataclass(frozen=True)
class Paragraph:
    """Running text, whose `tone` is "plain", "good" or "warning"."""

    kind: ClassVar = "paragraph"
    text: str
    tone: str = "plain"

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Code:
    kind: ClassVar = "code"
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    """The first `text_columns` are set left and the others, being numbers, right."""

    kind: ClassVar = "table"
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1

    def __str__(self) -> str:
        lines = [self.header, *self.rows] if self.header else self.rows
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        sides = "<" * self.text_columns + ">" * len(widths)
        return "\n".join(
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=False)).rstrip()
            for line in lines
        )


@dataclass(frozen=True)
class Picture:
    kind: ClassVar = "picture"
    address: str
    caption: str

    def __str__(self) -> str:
        return self.caption


@dataclass(frozen=True)
class Typeset:
    """`text`, and the `html` that shows it. Whoever makes that has escaped what is the user's."""

    kind: ClassVar = "typeset"
    text: str
    html: str

    def __str__(self) -> str:
        return self.text


type Block = Paragraph | Code | Table | Picture | Typeset


@dataclass(frozen=True)
class Section:
    """A section without blocks is a heading over the sections that follow; one without a title stands alone."""

    title: str
    blocks: Sequence[Block] = ()

    def __str__(self) -> str:
        body = "\n".join(map(str, self.blocks))
        if not self.blocks:
            return f"{self.title}\n{'=' * len(self.title)}"
        return f"{self.title}:\n{indent(body, '  ')}" if self.title else body


class Document(str):
    """A string that shows itself unquoted at a prompt, and with real tables in a notebook."""

    sections: Sequence[Section] = ()

    @classmethod
    def of(cls, sections: Sequence[Section]) -> Self:
        document = cls("\n\n".join(map(str, sections)))
        document.sections = sections
        return document

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return html_templates().get_template("summary.html.jinja").render(sections=self.sections)


class Summarized(ABC):
    """An object that shows its summary at a prompt and in a notebook."""

    @abstractmethod
    def summary(self) -> Document: ...

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@cache
def html_templates() -> Environment:
    loader = PackageLoader("semstan.templates", "html")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def number(value: float, digits: int = 3) -> str:
    return "" if isnan(value) else f"{value:z.{digits}f}"


def digits_for(sd: float, usual: int = 3) -> int:
    """The usual number of decimals, or more where a quantity in small units would read as zero."""
    return 1 - floor(log10(sd)) if 1e-15 < sd < 10**-usual else usual
