"""Text with italics, bold type and subscripts, and numbers in APA style.

A control character switches a style on and off. `literal` takes those out of a user's text, so no label is markup.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from math import isfinite, isnan
from typing import NamedTuple

ITALIC, BOLD, SUBSCRIPT = "\x01", "\x02", "\x03"
MINUS, DASH = "−", "—"
NUMBER = re.compile(rf"([<>]?{MINUS}?[\d,]*)((?:\.\d+)?)(?<=\d)(\*?)")  # before the point, from it on, and a mark

# In ems, as in Times, to choose a type size and the columns' widths before anything is typeset.
WIDTHS = {**dict.fromkeys(" .,:;'|ijlt", 0.27), **dict.fromkeys("()[]-fr²I", 0.35), **dict.fromkeys("mwMW%—→↔×", 0.95)}


class Run(NamedTuple):
    text: str
    italic: bool
    bold: bool
    subscript: bool


def literal(text: object) -> str:
    """On one line, and without the characters that XML forbids."""
    shown = (" " if unicodedata.category(sign) in ("Cc", "Cs", "Cn") else sign for sign in str(text))
    return " ".join(unicodedata.normalize("NFC", "".join(shown)).split())


def italic(text: str) -> str:
    return f"{ITALIC}{text}{ITALIC}"


def bold(text: str) -> str:
    return f"{BOLD}{text}{BOLD}"


def subscript(text: str) -> str:
    return f"{SUBSCRIPT}{text}{SUBSCRIPT}"


def runs(text: str) -> list[Run]:
    found, styles = [], dict.fromkeys((ITALIC, BOLD, SUBSCRIPT), False)
    for piece in re.split(f"([{ITALIC}{BOLD}{SUBSCRIPT}])", text):
        if piece in styles:
            styles[piece] = not styles[piece]
        elif piece:
            found.append(Run(piece, *styles.values()))
    return found


def plain(text: str) -> str:
    return "".join("_" + run.text if run.subscript else run.text for run in runs(text))


def ems(text: str) -> float:
    """About how wide a text is set."""
    signs = (sign for run in runs(text) for sign in run.text)
    return sum(WIDTHS.get(sign) or (1.0 if is_wide(sign) else 0.7 if sign.isupper() else 0.5) for sign in signs)


def is_wide(sign: str) -> bool:
    return unicodedata.east_asian_width(sign) in "WF"


def number(value: float, digits: int = 2, bounded: bool = False) -> str:
    """A `bounded` quantity can't exceed 1, and so has no leading zero. What is undefined gets a dash."""
    if not isfinite(value):
        return DASH if isnan(value) else f"{MINUS}∞" if value < 0 else "∞"
    text = f"{value:z,.{digits}f}".replace("-", MINUS)
    return re.sub(r"^(\D?)0\.", r"\1.", text) if bounded else text


def probability(value: float, digits: int = 3) -> str:
    """No count of draws can show that one is 0 or 1."""
    least = 10.0**-digits
    if value < least or value > 1 - least:
        return f"<{number(least, digits, True)}" if value < least else f">{number(1 - least, digits, True)}"
    return number(value, digits, True)


def ratio(value: float) -> str:
    """Beyond these bounds its log says it better."""
    return "<0.001" if value < 0.001 else ">1,000" if value > 1000 else number(value, 3 if value < 0.1 else 2)


def number_parts(cell: str) -> tuple[str, str, str] | None:
    """If a cell is a number: what stands before its point, the point with the decimals, and any asterisk."""
    found = NUMBER.fullmatch(plain(cell))
    return (found[1], found[2], found[3]) if found else None


def series(words: Iterable[str], last: str = "and") -> str:
    """With the serial comma."""
    *first, end = list(words) or [""]
    return f"{', '.join(first)}{',' if len(first) > 1 else ''} {last} {end}" if first else end


def sentences(parts: Sequence[str]) -> str:
    return " ".join(dict.fromkeys(part for part in parts if part))


def some(names: Iterable[str], most: int = 6) -> str:
    """A series that is short enough for a sentence."""
    every = list(names)
    return series(every if len(every) <= most else [*every[: most - 1], f"{len(every) - most + 1} others"])
