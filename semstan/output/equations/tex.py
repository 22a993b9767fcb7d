"""Names, numbers and formulas as LaTeX that amsmath, MathJax and KaTeX all read alike."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from semstan.ir.expressions import Call, Expression

_SMALL = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
GREEK = {name: f"\\{name}" for name in f"{_SMALL} {_CAPITAL}".split()}
GREEK |= {
    unicodedata.lookup(f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('mbda', 'mda')}"): own
    for name, own in GREEK.items()
}
# MathJax takes no escapes inside \text, so these stand between such runs, as mathematics.
_SIGNS = {sign: f"{{\\{sign}}}" for sign in "_%$#&{}"} | {sign: f"{{{sign}}}" for sign in "<>|"}
_SIGNS |= {"\\": r"{\backslash}", "~": r"{\sim}", "^": r"{\wedge}"}
_SIGNS |= {letter: f"{{{own}}}" for letter, own in GREEK.items() if len(letter) == 1}
_FUNCTIONS = {"plogis": r"\text{logit}^{-1}", "qlogis": r"\text{logit}", "pnorm": r"\Phi", "qnorm": r"\Phi^{-1}"}
_SUM, _PRODUCT, _POWER, _ATOM = range(4)  # how tightly a formula binds
WIDTH = 60  # of one row, in characters as they are seen


class Line(NamedTuple):
    """A section's lines are aligned where `right` begins, which is with its relation."""

    left: str
    right: str
    note: str = ""


@dataclass(frozen=True)
class Symbol:
    base: str
    below: tuple[str, ...] = ()
    above: str = ""

    def __str__(self) -> str:
        below = f"_{{{','.join(self.below)}}}" if self.below else ""
        return self.base + below + (f"^{{{self.above}}}" if self.above else "")

    def at(self, *indices: object) -> "Symbol":
        return replace(self, below=(*self.below, *map(str, indices)))

    @property
    def squared(self) -> str:
        return f"({self})^{{2}}" if self.above else str(replace(self, above="2"))


def text(words: str) -> str:
    """Upright, and with no character taken for a command."""
    shown = "".join(character if character.isprintable() else " " for character in words)
    runs = re.split(f"([{re.escape(''.join(_SIGNS))}])", shown)
    return "".join(_SIGNS.get(run) or f"\\text{{{run}}}" for run in runs if run)


def word(name: str) -> Symbol:
    """A user's name: `b`, `x1` and `eta_2` as a textbook sets them, and any other as text."""
    found = re.fullmatch(r"([^\W\d_]+)_?([0-9]*)(?<!_)", name)
    if not found or not (letter := GREEK.get(found[1]) or re.sub(r"(?s)..+|[^A-Za-z]", "", found[1])):
        return Symbol(text(name))
    return Symbol(letter, (found[2],) if found[2] else ())


def number(value: float) -> str:
    digits, _, exponent = f"{value:z.6g}".partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits.replace("inf", r"\infty")


def applied(function: str, *arguments: object) -> str:
    return text(function) + "(" + r",\, ".join(map(str, arguments)) + ")"


def matrix(rows: Iterable[Iterable[object]]) -> str:
    return r"{\begin{pmatrix} " + r" \\ ".join(" & ".join(map(str, row)) for row in rows) + r" \end{pmatrix}}"


def product(factors: Sequence[str]) -> str:
    """Letters stand side by side. Words and numbers need a dot between them."""
    if len(factors) > 1 and factors[0] in ("1", "-1"):
        return factors[0].removesuffix("1") + product(factors[1:])
    dotted = any(re.match(r"\(?(\\text|[-\d])", factor) for factor in factors[1:]) or factors[0].startswith(r"\text")
    return (r" \cdot " if dotted else r"\, ").join(factors)


def summed(left: str, terms: Sequence[str], note: str = "") -> list[Line]:
    """`left = terms`, on as many rows as that takes."""
    first, *others = terms or ["0"]
    signed = [f"- {term[1:]}" if term.startswith("-") else f"+ {term}" for term in others]
    head, *rest = wrapped([f"= {first}", *signed], " ")
    return [Line(left, head, note), *(Line("", rf"\quad {{}} {row}") for row in rest)]


def wrapped(pieces: Iterable[str], between: str) -> list[str]:
    rows: list[str] = []
    for piece in pieces:
        if rows and width(longer := rows[-1] + between + piece) <= WIDTH:
            rows[-1] = longer
        else:
            rows.append(piece)
    return rows


def width(tex: str) -> int:
    """Roughly: a command is one character, and markup is none."""
    return len(re.sub(r"[{}_^ ]", "", re.sub(r"\\[a-zA-Z]+", ".", re.sub(r"\\text|\\,", " ", tex))))


def formula(expression: Expression, name: Callable[[str], str]) -> str:
    return _bound(expression, name)[0]


def terms_of(expression: Expression, name: Callable[[str], str]) -> list[str]:
    """A formula as the terms of a sum, between which it can be broken."""
    if isinstance(expression, Call) and expression.function == "+":
        return [term for part in expression.arguments if part != 0 for term in terms_of(part, name)]
    return [formula(expression, name)]


def _bound(expression: Expression, name: Callable[[str], str]) -> tuple[str, int]:
    """The formula, and how tightly it binds."""
    if not isinstance(expression, Call):
        own = name(expression) if isinstance(expression, str) else number(expression)
        return own, _PRODUCT if re.search(r"^-|\\,|\\cdot|\\times", own) else _POWER if "^" in own else _ATOM
    parts = [_bound(argument, name) for argument in expression.arguments]

    def operands(binding: int, start: int = 0) -> list[str]:
        """Only the first may keep a minus in front."""
        loose = [inner < binding or (place > 0 and own[0] == "-") for place, (own, inner) in enumerate(parts)]
        return [rf"\left({own}\right)" if is_loose else own for (own, _), is_loose in zip(parts, loose, strict=True)][
            start:
        ]

    first = parts[0][0]
    match expression.function:
        case "+":
            return " + ".join(own for own, _ in parts).replace("+ -", "- "), _SUM
        case "-":
            return " - ".join([first, *operands(_PRODUCT, 1)]) if parts[1:] else f"-{operands(_POWER)[0]}", _SUM
        case "*":
            return product(operands(_PRODUCT)), _PRODUCT
        case "/":
            below = parts[1][0] if len(parts) == 2 else product(operands(_PRODUCT, 1))
            return rf"\frac{{{first}}}{{{below}}}", _POWER
        case "^":
            return f"{operands(_ATOM)[0]}^{{{product(operands(_PRODUCT, 1)) if parts[2:] else parts[1][0]}}}", _POWER
        case "sqrt":
            return rf"\sqrt{{{first}}}", _POWER
        case "abs":
            return rf"\left|{first}\right|", _ATOM
    function = _FUNCTIONS.get(expression.function) or text(expression.function)
    return rf"{function}\left({', '.join(own for own, _ in parts)}\right)", _POWER
