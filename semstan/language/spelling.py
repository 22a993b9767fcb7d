"""Pieces and modifiers back to model text."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from semstan.errors import Span
from semstan.ir.text import quoted
from semstan.language.modifiers import Setting
from semstan.language.syntax import Piece, Statement

_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "?": 2, ":": 3, "^": 4}
_LONGEST_RUN = 3  # of equal entries in c(); more are written with rep()


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def string_text(text: str) -> str:
    return quoted(text) if '"' in text else f'"{text}"'


def modifier_text(settings: Sequence[Setting | None], bare_label: bool = True) -> str:
    """One modifier, with a setting for each group. Without `bare_label`, a single label could be read as a variable."""
    keys = {setting[0] for setting in settings if setting}
    if keys <= {"value", "label"}:
        entries = [_bare(setting) if setting else "NA" if keys == {"label"} else '""' for setting in settings]
        if len(set(entries)) > 1:
            return _vector(entries)
        label = settings[0][1] if settings[0] and keys == {"label"} else None
        return entries[0] if bare_label or label is None else f"label({string_text(label)})"
    (key,) = keys
    entries = [_argument(setting[1]) if setting else "NA" for setting in settings]
    return f"{'rv' if key == 'random' else key}({_vector(entries) if len(set(entries)) > 1 else entries[0]})"


def _bare(setting: Setting) -> str:
    key, value = setting
    return "NA" if value is None else quoted(value) if key == "label" else number_text(value)


def _argument(value: Any) -> str:
    return number_text(value) if isinstance(value, float) else string_text(str(value))


def _vector(entries: list[str]) -> str:
    parts = []
    for entry, run in groupby(entries):
        count = len(list(run))
        parts += [f"rep({entry}, {count})"] if count > _LONGEST_RUN else [entry] * count
    return f"c({', '.join(parts)})"


def statement_text(statement: Statement, changes: Mapping[Span, str]) -> str:
    """`changes` has new text for some modifiers, by their spans; "" drops one."""
    return f"{_text(statement.left, changes)} {statement.op} {_text(statement.right, changes)}"


def _text(piece: Piece, changes: Mapping[Span, str], outer: int = 0) -> str:
    if piece.kind == "call":
        return f"{piece.text}({', '.join(_text(part, {}) for part in piece.parts)})"
    if piece.kind == "keyword":
        return piece.text + _text(piece.parts[0], {})
    if piece.kind == "string":
        return string_text(piece.text)
    if piece.kind != "operator":
        return quoted(piece.text) if piece.kind == "quoted" else piece.text
    if len(piece.parts) == 1:
        text = f"-{_text(piece.parts[0], {}, 3)}"
        return f"({text})" if outer > 3 else text
    binding = _BINDING[piece.text]
    # Operators group from the left, except that a power's base needs its brackets.
    texts = [_text(part, changes, binding - (not place and binding < 4)) for place, part in enumerate(piece.parts)]
    if piece.text == "*" and changes:
        for place, part in enumerate(piece.parts[:-1]):
            if (part.kind, part.text) != ("call", "fixed"):
                texts[place] = changes.get(part.span, texts[place])
    text = (f" {piece.text} " if binding == 1 else piece.text).join(filter(None, texts))
    return f"({text})" if binding <= outer else text
