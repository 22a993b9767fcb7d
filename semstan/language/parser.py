"""Text to headers and statements, by the Lark grammar."""

from collections.abc import Iterable
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any
from unicodedata import normalize

from lark import Lark, Token, Transformer, UnexpectedInput

from semstan.errors import SemstanError, Span
from semstan.ir.expressions import Expression
from semstan.language.mistakes import explained
from semstan.language.syntax import Header, Piece, Statement, within_limit

_PLAIN = str.maketrans("∼˜∗−–", "~~*--")
_QUOTES = "\"'`“”„‘’"
_INVERSES = {"+": "-", "*": "/"}
_MOST_RUNS = 20  # changes of sign in one sum or product, beyond which it is regrouped
_lines: ContextVar[list[str]] = ContextVar("lines")  # of the text being parsed, for the spans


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
        raise explained(error, lines) from None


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

    def negative(self, children: list[Any]) -> Piece:
        return _joined("operator", children[0], children[1:])

    def call(self, children: list[Any]) -> Piece:
        return _joined("call", children[0], children[1:])

    def keyword(self, children: list[Any]) -> Piece:
        return _joined("keyword", children[0], children[1:])

    def name(self, children: list[Token]) -> Piece:
        return Piece("name", str(children[0]), _span(children[0]))

    def quoted_name(self, children: list[Token]) -> Piece:
        return Piece("quoted", _unquoted(children[0]), _span(children[0]))

    def number(self, children: list[Token]) -> Piece:
        return Piece("number", str(children[0]), _span(children[0]))

    def string(self, children: list[Token]) -> Piece:
        return Piece("string", _unquoted(children[0]), _span(children[0]))
