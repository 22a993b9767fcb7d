"""Hold data against a program's own declarations: stanli reads a transposed matrix, or NaN, without a word."""

import ast
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from semstan.engines.interface import EngineError, StanValues

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_BOUNDS = re.compile(r"<\s*(?:lower|upper|offset|multiplier)\b[^>]*>")
_DECLARATION = re.compile(
    r"(?:array\s*\[(?P<array>.*?)\]\s*)?(?P<type>[a-z_]+)\s*(?:\[(?P<sizes>.*)\]|\s)\s*(?P<names>\w+(?:\s*,\s*\w+)*)",
    re.DOTALL,
)
_SQUARE = {"corr_matrix", "cov_matrix", "cholesky_factor_corr", "cholesky_factor_cov"}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "choose": math.comb,
    "cols": lambda matrix: matrix.shape[1],
    "max": lambda *terms: np.max(terms),
    "min": lambda *terms: np.min(terms),
    "num_elements": np.size,
    "rows": len,
    "size": len,
    "sum": np.sum,
}


@dataclass(frozen=True)
class Declaration:
    """A variable of a Stan block. `sizes` are expressions with commas between them, array sizes first."""

    name: str
    type: str
    sizes: str

    def shape(self, data: StanValues) -> tuple[int, ...]:
        # The prefix keeps Python's keywords, which are fine names in Stan, out of Python's parser.
        text = re.sub(r"\b(?=[A-Za-z])", "_", self.sizes.replace("%/%", "/"))
        try:
            return tuple(int(size) for size in _evaluate(ast.parse(f"[{text}]", mode="eval").body, data))
        except (SyntaxError, LookupError, ValueError) as error:
            raise EngineError(f"The size [{self.sizes}] of {self.name} cannot be worked out.") from error


def declarations(code: str, block: str) -> list[Declaration]:
    """The variables of the `data` or the `parameters` block, in order."""
    body = re.search(rf"(?:\A|}})\s*{block}\s*{{([^}}]*)}}", _COMMENT.sub(" ", code))
    statements = _BOUNDS.sub(" ", body[1]).split(";")[:-1] if body else []
    return [declaration for statement in statements for declaration in _declared_by(statement.strip())]


def checked_data(code: str, data: StanValues) -> dict[str, Any]:
    """The values that the data block declares, as arrays of the declared type and shape."""
    checked: dict[str, Any] = {}
    for declaration in declarations(code, "data"):
        name = declaration.name
        if name not in data:
            raise EngineError(f"The Stan program declares {name}, which the data lack.")
        values = shaped(name, data[name], declaration.shape(checked))
        if declaration.type == "int":
            if not ((values == values.round()) & (np.abs(values) < 2**31)).all():
                raise EngineError(f"{name} must hold integers of at most 32 bits.")
            values = values.astype(np.int64)
        checked[name] = values
    return checked


def shaped(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    """`value` as an array of floats, provided that it has this shape and no NaN."""
    values = np.asarray(value, dtype=np.float64)
    if values.size == 0 and 0 in shape:
        return values.reshape(shape)
    if values.shape != shape:
        raise EngineError(f"{name} has shape {values.shape}, but the Stan program declares {shape}.")
    if np.isnan(values).any():
        raise EngineError(f"{name} holds NaN.")
    return values


def _declared_by(statement: str) -> list[Declaration]:
    match = _DECLARATION.fullmatch(statement)
    if match is None:
        raise EngineError(f"The declaration `{statement}` cannot be read.")
    own = match["sizes"]
    if match["type"] in _SQUARE and "," not in re.sub(r"\(.*?\)|\[.*?\]", "", own):
        own = f"{own}, {own}"
    sizes = ", ".join(part for part in (match["array"], own) if part)
    return [Declaration(name.strip(), match["type"], sizes) for name in match["names"].split(",")]


def _evaluate(node: ast.expr, data: StanValues) -> Any:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.Name(id=name):
            return data[name[1:]]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_evaluate(item, data) for item in items]
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_evaluate(left, data), _evaluate(right, data))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return _FUNCTIONS[name[1:]](*(_evaluate(argument, data) for argument in arguments))
        case ast.Subscript(value=array, slice=index):
            return _evaluate(array, data)[tuple(np.atleast_1d(_evaluate(index, data)) - 1)]
    raise ValueError(ast.dump(node))
