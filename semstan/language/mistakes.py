"""What a syntax error most likely means, inferred from the text before it."""

import re

from lark import UnexpectedCharacters, UnexpectedInput

from semstan.errors import SemstanError, Span

# Rough words: the grammar's own tokens are gone by the time that it fails.
_WORD = re.compile(r"""[#!].*|`[^`]*`|"[^"]*"|'[^']*'|[\w.]+|[=~:<>|]+|\*\*|\S""")
_OPERATOR = re.compile(r"=~|~~?|~\*~|<~|:=|[<>=]=|[|<>]")
_SIGNS = ("+", "-", "*", "/", "^", "**", ":", "?", ",", "&")


def explained(error: UnexpectedInput, lines: list[str]) -> SemstanError:
    words = [
        Span(number, line, *found.span())
        for number, line in enumerate(lines, 1)
        for found in _WORD.finditer(line)
        if found[0][0] not in "#!"
    ]
    if not words:
        return SemstanError("The expression is empty.")
    kind = "" if isinstance(error, UnexpectedCharacters) else getattr(error, "token").type  # noqa: B009
    at = (len(lines) + 1, 0) if kind == "$END" else (error.line, error.column - 1)
    before = [word for word in words if (word.line, word.start) < at]
    if kind in ("$END", "_END", "LINE_BREAK") or lines[at[0] - 1][at[1] : at[1] + 1] in ("", ";"):
        return _ended_early(before or words)
    width = len(getattr(error, "token", "?"))
    return _out_of_place(Span(at[0], lines[at[0] - 1], at[1], at[1] + width), before, kind)


def _text(span: Span) -> str:
    return span.text[span.start : span.end]


def _unclosed(before: list[Span]) -> SemstanError | None:
    opened = []
    for word in before:
        if _text(word) == "(":
            opened.append(word)
        elif _text(word) == ")" and opened:
            opened.pop()
    return SemstanError("This '(' is never closed.", opened[-1]) if opened else None


def _ended_early(before: list[Span]) -> SemstanError:
    last = before[-1]
    if _text(last) == "*":
        return SemstanError("Nothing follows this '*': a modifier stands before a variable, as in a*x.", last)
    if _text(last) in _SIGNS or _OPERATOR.fullmatch(_text(last)):
        return SemstanError(f"Nothing follows this '{_text(last)}'.", last)
    return _unclosed(before) or SemstanError(
        "This statement has no operator, such as =~, ~ or ~~. To continue the line before, join them with a '+'.", last
    )


def _out_of_place(span: Span, before: list[Span], kind: str) -> SemstanError:
    found, previous = _text(span), _text(before[-1]) if before else ";"
    if found in "\"'`“”„‘’":
        return SemstanError(f"This quote ({found}) is never closed.", span)
    if found == "=":
        return SemstanError(
            "'=' is not an operator. Use =~ for a factor, ~ for a regression, := to define, == to equate.", span
        )
    if not kind:
        return SemstanError(f"{found!r} cannot stand here. If it is part of a name, put the name in `backticks`.", span)
    if kind in ("NAME", "QUOTED_NAME", "NUMBER", "STRING", "HEADER"):
        hint = "Is a '+' missing? A name with spaces, or that begins with a digit, goes in `backticks`."
        return SemstanError(f"Nothing joins {previous} and {found}. {hint}", span)
    if previous in _SIGNS or _OPERATOR.fullmatch(previous):
        return SemstanError(f"A name or a number is missing between '{previous}' and '{found}'.", span)
    is_operator = kind in ("OPERATOR", "COMPARISON", "BAR")
    if previous == ";" or (before[-1].line < span.line and is_operator):
        return SemstanError(f"Nothing stands on the left of this '{found}'.", span)
    if is_operator:
        earlier = [word for word in before if word.line < span.line]
        if earlier and (_text(earlier[-1]) in _SIGNS or _OPERATOR.fullmatch(_text(earlier[-1]))):
            return _ended_early(earlier)
        second = f"'{found}' is this statement's second operator. Give each formula its own line, or put ';' between."
        return _unclosed(before) or SemstanError(second, span)
    return SemstanError(f"'{found}' cannot stand here.", span)
