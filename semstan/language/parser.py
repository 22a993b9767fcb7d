"""Text to headers and statements by the Lark grammar, and what a syntax error most likely means."""

import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache, partialmethod
from itertools import pairwise
from typing import Any
from unicodedata import normalize

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput

from semstan.errors import SemstanError, Span
from semstan.ir.expressions import Expression
from semstan.ir.families import category_name, zero_name
from semstan.language.syntax import Header, Piece, Statement, within_limit

_PLAIN = str.maketrans("∼˜∗−–", "~~*--")
_QUOTES = "\"'`“”„‘’"
_INVERSES = {"+": "-", "*": "/"}
_MOST_RUNS = 20  # changes of sign in one sum or product, beyond which it is regrouped
_lines: ContextVar[list[str]] = ContextVar("lines")  # of the text being parsed, for the spans

# For error messages, since the grammar's own tokens are gone by the time that it fails.
_WORD = re.compile(r"""[#!].*|`[^`]*`|"[^"]*"|'[^']*'|[\w.]+|[=~:<>|]+|\*\*|\S""")
_SIGN = re.compile(r"=~|~~?|~\*~|<~|:=|:~|[<>=]=|\*\*|[-+*/^:?,&|<>]")  # whatever needs something on its right


def parse(text: str, columns: Iterable[str] = ()) -> list[Header | Statement]:
    """Where an accent in the text is encoded otherwise than in one of `columns`, the column's encoding is taken."""
    if not isinstance(text, str):
        raise SemstanError(f"The model must be text, such as 'f =~ x1 + x2 + x3', not {type(text).__name__}.")
    if not text.isascii():
        names = {name for name in columns if not name.isascii()}
        spellings = {normalize(form, name): name for name in names for form in ("NFC", "NFD")}
        for spelling in spellings.keys() - names:
            text = text.replace(spelling, spellings[spelling])
    return _parsed(text, "model")


def parse_piece(text: str) -> Piece:
    if not isinstance(text, str):
        raise SemstanError(f"An expression must be text, such as 'a*b > 0', not {type(text).__name__}.")
    return _parsed(text, "condition")


def parse_expression(text: str) -> Expression:
    """Arithmetic on names, with comparisons that `&` and `|` may join."""
    return parse_piece(text).expression()


def _parsed(text: str, start: str) -> Any:
    within_limit(len(text), "characters")
    lines = text.removeprefix("\ufeff").splitlines() or [""]
    _lines.set(lines)
    try:
        return _parser().parse("\n".join(lines), start=start)
    except UnexpectedInput as error:
        raise _explained(error, lines) from None


@cache
def _parser() -> Lark:
    starts = ["model", "condition"]
    return Lark.open_from_package("semstan.grammar", "model.lark", parser="lalr", start=starts, transformer=_Pieces())


def _span(token: Any) -> Span:
    return Span(token.line, _lines.get()[token.line - 1], token.column - 1, token.column - 1 + len(token))


def _symbol(token: Token) -> str:
    return "".join(token.translate(_PLAIN).split()).replace("**", "^")


def _joined(kind: str, token: Token, parts: list[Piece]) -> Piece:
    depth = 1 + max(part.depth for part in parts)
    within_limit(depth, "levels of nesting in one expression", span := _span(token))
    return Piece(kind, _symbol(token), span, tuple(parts), depth)


def _regrouped(children: list[Any], signs: list[str]) -> Piece:
    """`a - b + c - d` as `(a + c) - b - d`, and likewise for products, so that it is two levels deep at any length."""
    direct = "+" if "+" in signs else "*"
    operands = {direct: [children[0]], _INVERSES[direct]: []}
    for sign, operand in zip(signs, children[2::2], strict=True):
        operands[sign].append(operand)
    tokens = dict(zip(signs, children[1::2], strict=True))
    first = _joined("operator", tokens[direct], operands[direct])
    return _joined("operator", tokens[_INVERSES[direct]], [first, *operands[_INVERSES[direct]]])


def _unquoted(text: str) -> str:
    return text[1:-1].replace("``", "`") if text[0] == "`" else text[1:-1]


class _Pieces(Transformer[Token, Any]):
    """A method for each rule of the grammar."""

    def model(self, items: list[Header | Statement]) -> list[Header | Statement]:
        return items

    def header(self, children: list[Token]) -> Header:
        kind, name = (part.strip() for part in children[0].split(":", 1))
        quoted = len(name) > 1 and name[0] in _QUOTES and name[-1] in _QUOTES
        return Header(kind, _unquoted(name) if quoted else name, quoted, _span(children[0]))

    def statement(self, children: list[Any]) -> Statement:
        left, op, right = children
        return Statement(left, _symbol(op), right, _span(op))

    def chain(self, children: list[Any]) -> Piece:
        """Operands and signs in turn. A run of one sign becomes one piece, so a long sum is not a deep one."""
        signs = [_symbol(token) for token in children[1::2]]
        if sum(one != other for one, other in pairwise(signs)) > _MOST_RUNS and "?" not in signs:
            return _regrouped(children, signs)
        run = [children[0]]
        for at in range(1, len(children), 2):
            run.append(children[at + 1])
            if at + 2 == len(children) or children[at + 2] != children[at]:
                run = [_joined("operator", children[at], run)]
        return run[0]

    def comparison(self, children: list[Any]) -> Piece:
        """`0 < a < 1` is both comparisons."""
        pairs = [_joined("operator", children[at], children[at - 1 : at + 2 : 2]) for at in range(1, len(children), 2)]
        if len(pairs) > 1:
            return _joined("operator", children[1].update(value="&"), pairs)
        return pairs[0] if pairs else children[0]

    def bracketed(self, children: list[Piece]) -> Piece:
        (piece,) = children
        within_limit(piece.depth + 1, "levels of nesting in one expression", piece.span)
        return piece._replace(depth=piece.depth + 1)

    def call(self, children: list[Any]) -> Piece:
        """`zero(y)` and `residual(y)` are variables' names."""
        function, first, *others = children
        if function not in ("zero", "residual") or others or not first.is_name:
            return self._prefixed("call", children)
        return Piece(
            "quoted", zero_name(first.text) if function == "zero" else f"residual({first.text})", _span(function)
        )

    def category(self, children: list[Token]) -> Piece:
        """So is `y[b]`, whose category may stand in quotes."""
        variable, text = children[0], children[1][1:-1].strip()
        name = _unquoted(variable) if variable.type == "QUOTED_NAME" else str(variable)
        is_quoted = len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES
        return Piece("quoted", category_name(name, _unquoted(text) if is_quoted else text), _span(variable))

    def _prefixed(self, kind: str, children: list[Any]) -> Piece:
        return _joined(kind, children[0], children[1:])

    def _leaf(self, kind: str, text: Callable[[str], str], children: list[Token]) -> Piece:
        return Piece(kind, text(children[0]), _span(children[0]))

    negative = partialmethod(_prefixed, "operator")
    keyword = partialmethod(_prefixed, "keyword")
    name = partialmethod(_leaf, "name", str)
    quoted_name = partialmethod(_leaf, "quoted", _unquoted)
    number = partialmethod(_leaf, "number", str)
    string = partialmethod(_leaf, "string", _unquoted)


def _explained(error: UnexpectedInput, lines: list[str]) -> SemstanError:
    """The likely mistake, inferred from the words before the error."""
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
    if _SIGN.fullmatch(_text(last)):
        return SemstanError(f"Nothing follows this '{_text(last)}'.", last)
    return _unclosed(before) or SemstanError(
        "This statement has no operator, such as =~, ~ or ~~. To continue the line before, join them with a '+'.", last
    )


def _out_of_place(span: Span, before: list[Span], kind: str) -> SemstanError:
    found, previous = _text(span), _text(before[-1]) if before else ";"
    if found in _QUOTES:
        return SemstanError(f"This quote ({found}) is never closed.", span)
    if found == "&":
        return SemstanError(
            f"'&' cannot stand here. A lag is written as in lag({previous}), or lag({previous}, 2).", span
        )
    if found == "=":
        return SemstanError(
            "'=' is not an operator. Use =~ for a factor, ~ for a regression, := to define, == to equate.", span
        )
    if not kind:
        return SemstanError(f"{found!r} cannot stand here. If it is part of a name, put the name in `backticks`.", span)
    if kind in ("NAME", "QUOTED_NAME", "NUMBER", "STRING", "HEADER"):
        hint = "Is a '+' missing? A name with spaces, or that begins with a digit, goes in `backticks`."
        return SemstanError(f"Nothing joins {previous} and {found}. {hint}", span)
    if _SIGN.fullmatch(previous):
        return SemstanError(f"A name or a number is missing between '{previous}' and '{found}'.", span)
    is_operator = kind in ("OPERATOR", "COMPARISON", "BAR")
    if previous == ";" or (before[-1].line < span.line and is_operator):
        return SemstanError(f"Nothing stands on the left of this '{found}'.", span)
    if is_operator:
        earlier = [word for word in before if word.line < span.line]
        if earlier and _SIGN.fullmatch(_text(earlier[-1])):
            return _ended_early(earlier)
        second = f"'{found}' is this statement's second operator. Give each formula its own line, or put ';' between."
        return _unclosed(before) or SemstanError(second, span)
    return SemstanError(f"'{found}' cannot stand here.", span)
