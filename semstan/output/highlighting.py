"""Stan code in colour, for a notebook, a report or a terminal."""

import os
import sys
from collections.abc import Iterator
from html import escape
from itertools import groupby
from typing import Any, NamedTuple, Self, SupportsIndex, TextIO


class Look(NamedTuple):
    css: str
    ansi: str


# Mid-tones, with a contrast above 4 on white and on black alike. All other text takes the page's own colour.
LOOKS = {
    "Comment": Look("color:#757b82;font-style:italic", "2"),
    "Keyword.Namespace": Look("font-weight:bold", "1"),  # the blocks
    "Keyword.Type": Look("color:#168a5a", "32"),
    "Keyword": Look("color:#a857d4", "35"),
    "Name.Builtin": Look("color:#2b7bd6", "36"),
    "Literal": Look("color:#c75a14", "33"),
}
# Jupyter would give it the font of the prose.
_PRE = "font-family:monospace;padding:0.7em 0.9em;background:#80808010;line-height:1.35;white-space:pre;overflow-x:auto"


class StanCode(str):
    """A string that shows itself unquoted at a prompt, and highlighted in a notebook, also after `replace`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)

    def replace(self, old: str, new: str, /, count: SupportsIndex = -1) -> Self:
        return type(self)(super().replace(old, new, count))

    def _repr_html_(self) -> str:
        return as_html(self)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(for_stream(self, sys.stdout))


def as_html(code: str) -> str:
    """Styles are inline, since notebook viewers drop style sheets."""
    spans = (f'<span style="{look.css}">{escape(text)}</span>' if look else escape(text) for look, text in _runs(code))
    return f'<pre style="{_PRE}">{"".join(spans)}</pre>'


def for_stream(code: str, stream: TextIO) -> str:
    """In the terminal's own colours if the stream is one that wants them, and otherwise as it is."""
    if not _takes_colour(stream):
        return str(code)
    return "".join(f"\x1b[{look.ansi}m{text}\x1b[0m" if look else text for look, text in _runs(code))


def _takes_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not stream.isatty():
        return False
    # Windows' old console would print the escapes. Windows Terminal and editors' terminals say that they are there.
    return os.name != "nt" or any(name in os.environ for name in ("WT_SESSION", "TERM_PROGRAM", "TERM"))


def _runs(code: str) -> Iterator[tuple[Look | None, str]]:
    from pygments.lexers.modeling import StanLexer

    def look(token: tuple[int, Any, str]) -> Look | None:
        kind = f"{token[1]}.".removeprefix("Token.")
        return next((look for name, look in LOOKS.items() if kind.startswith(f"{name}.")), None)

    for own, tokens in groupby(StanLexer().get_tokens_unprocessed(code), look):
        yield own, "".join(text for _, _, text in tokens)
