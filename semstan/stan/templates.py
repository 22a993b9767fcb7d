"""The Jinja templates, which are written as Stan and give `Code` instead of text.

As a template is loaded, its blocks, declarations and comments are marked, so that the program can gather the blocks,
describe its data, and keep users' text inside comments.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from jinja2 import PackageLoader, StrictUndefined, Undefined
from jinja2.ext import Extension
from jinja2.nativetypes import NativeEnvironment

from semstan.stan.code import NO_BREAK, Block, Code, Comment, Prose, lines
from semstan.stan.expressions import Expression, Formula, Piece, expression, is_identifier, joined
from semstan.stan.types import KINDS, Variable, stan_type

BLOCKS = ("data", "transformed data", "parameters", "transformed parameters", "model", "generated quantities")
RENAMED = ("G", "g")  # words that are marked as names, since a mixture prints others for them

_VALUE = r"\{\{(?:(?!\}\}).)*\}\}"
_WORD = rf"(?:\w|{_VALUE})+"
_SIZES = rf"{_WORD}(?:, {_WORD})*"
_BOUND = rf"(?:lower|upper)=(?:-?[\d.]+|{_WORD})"
_TYPE = (
    rf"(?:array\[(?P<array>{_SIZES})\] )?(?P<kind>{'|'.join(KINDS)})"
    rf"(?:<(?P<bounds>{_BOUND}(?:, {_BOUND})?)>)?(?:\[(?P<sizes>{_SIZES})\])?"
)
_BLOCK = re.compile(rf"^( *)({'|'.join(BLOCKS)}) \{{\n(.*?)^\1\}}$", re.MULTILINE | re.DOTALL)
_TOKEN = re.compile(
    r"\{%(?s:.*?)%\}|\{#(?s:.*?)#\}"  # Jinja's own tags, which stay as they are
    r"|(?P<comment>//.*)"
    rf"|^ *(?P<lines>{_VALUE})\n"  # a value alone on its line
    rf"|^ *(?:{_TYPE}|(?P<type>{_VALUE})) (?P<name>{_WORD})(?=;| =)"  # a declaration
    rf"|(?P<word>{_WORD})",  # a name, perhaps with values in it
    re.MULTILINE,
)


def render(template: str, **context: Any) -> Code:
    return _code(_environment().get_template(f"{template}.stan.jinja").generate(**context))


def macros(template: str) -> Any:
    """A template's macros as attributes. Each gives `Code`."""
    return _environment().get_template(f"{template}.stan.jinja").module


class _Marking(Extension):
    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        return _TOKEN.sub(_marked, _BLOCK.sub(r'{% filter block("\2") %}\n\3{% endfilter %}', source))


def _marked(token: re.Match[str]) -> str:
    if token["comment"]:
        return "{%+ filter comment %}" + token[0] + "{% endfilter +%}"
    if token["lines"]:
        return f"{{{{ {_operand(token['lines'])} | lines }}}}{{##}}\n"  # the comment swallows the line break
    if token["name"]:
        return f"{{{{ declared({_type(token)}, {_operand(token['name'])}) }}}}"
    if token["word"] in RENAMED:
        return f"{{{{ joined({token[0]!r}) }}}}"
    if token["word"] and "{{" in token[0] and re.sub(_VALUE, "", token[0]):
        return f"{{{{ {_operand(token[0])} }}}}"
    return token[0]


def _type(token: re.Match[str]) -> str:
    if token["type"]:
        return _operand(token["type"])
    array, sizes = ([*map(_operand, re.findall(_WORD, token[part] or ""))] for part in ("array", "sizes"))
    sides = (bound.partition("=") for bound in re.findall(_BOUND, token["bounds"] or ""))
    bounds = [f"{side}={_operand(value)}" for side, _, value in sides]
    return f"stan_type({', '.join([repr(token['kind']), *sizes, f'array=[{", ".join(array)}]', *bounds])})"


def _operand(word: str) -> str:
    """A number, a name, a Jinja value, or a name with such values in it, as a Jinja expression."""
    if re.fullmatch(r"-?[\d.]+", word):
        return word
    parts = [f"({part[2:-2]})" if part[0] == "{" else repr(part) for part in re.findall(rf"{_VALUE}|\w+", word)]
    return parts[0] if len(parts) == 1 else f"joined({', '.join(parts)})"


def _value(value: Any) -> Expression:
    """What `{{ value }}` prints."""
    if isinstance(value, Undefined | str) and not is_identifier(text := str(value)):
        return Prose(text) if text else Code()
    return expression(value)


def _code(output: Iterable[Piece]) -> Code:
    """A template's output, without its last line break."""
    parts = [piece for part in output for piece in (part.parts if isinstance(part, _Lines) else [part])]
    for place in reversed(range(len(parts))):
        if isinstance(last := parts[place], str):
            parts[place] = last.removesuffix("\n")
        if isinstance(last, str) or (not isinstance(last, Block) and last != Code()):
            break
    return Code(tuple(parts))


class _Lines(Code):
    """What stands alone on a template's line, with a line break unless it prints nothing."""


def _lines(value: Any) -> _Lines:
    code = lines(map(_value, [value] if isinstance(value, Expression | str) else value))
    return _Lines((code, "\n") if code else (code,))


def _join(values: Iterable[Any], separator: str = ", ", last: str | None = None) -> Expression:
    parts = [part for value in values for part in (separator, _value(value))][1:]
    if last and len(parts) > 1:
        parts[-2] = last
    return Formula(tuple(parts))


@cache
def _environment() -> NativeEnvironment:
    environment = NativeEnvironment(
        loader=PackageLoader("semstan.templates", "stan"),
        extensions=[_Marking],
        undefined=StrictUndefined,
        finalize=_value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,
    )
    environment.concat = _code  # type: ignore[assignment]
    environment.globals |= {
        "joined": joined,
        "stan_type": stan_type,
        "declared": lambda kind, name: Variable(kind, expression(name)),  # type: ignore[arg-type]
    }
    environment.filters |= {
        "block": lambda content, title: Block(title, content),
        "comment": Comment,
        "join": _join,
        "lines": _lines,
        "listed": lambda nodes: _join([node.name for node in nodes], last=" and "),
        "named": lambda nodes: [node.name for node in nodes],
        "unbroken": lambda text: Prose(_value(text).printed({}).replace(" ", NO_BREAK)),
    }
    return environment
