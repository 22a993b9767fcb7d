"""Stan's types, and variables declared with them, which describe a program's data as well as print it."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from semstan.stan.expressions import Call, Expression, Name, Number, Operand, Piece, commas, expression

SQUARE = ("corr_matrix", "cov_matrix", "cholesky_factor_corr", "cholesky_factor_cov")  # declared with one size
KINDS = ("int", "real", "vector", "row_vector", "matrix", "ordered", *SQUARE)


@dataclass(frozen=True, eq=False)
class Type(Expression):
    """`array` has the sizes of the array that holds it, if one does."""

    kind: str
    sizes: tuple[Expression, ...] = ()
    array: tuple[Expression, ...] = ()
    bounds: tuple[tuple[str, Expression], ...] = ()

    def pieces(self) -> Iterable[Piece]:
        if self.array:
            yield from ("array[", commas(self.array), "] ")
        yield self.kind
        if self.bounds:
            yield "<"
            yield from [part for side, bound in self.bounds for part in (", ", f"{side}=", bound)][1:]
            yield ">"
        if self.sizes:
            yield from ("[", commas(self.sizes), "]")

    @property
    def dimensions(self) -> tuple[Expression, ...]:
        return self.array + self.sizes * (2 if self.kind in SQUARE else 1)

    def shape(self, data: Mapping[Name, Any]) -> tuple[int, ...]:
        return tuple(_size(dimension, data) for dimension in self.dimensions)


@dataclass(frozen=True, eq=False)
class Variable(Expression):
    """A declaration, up to its semicolon or its equals sign."""

    type: Type
    name: Name

    def pieces(self) -> Iterable[Piece]:
        return self.type, " ", self.name

    def rebuilt(self, pieces: Sequence[Piece]) -> Expression:
        return self


def stan_type(
    kind: str, *sizes: Operand, array: Iterable[Operand] = (), lower: Operand = -inf, upper: Operand = inf
) -> Type:
    """`stan_type("vector", "N", lower=0, array=[3])` is `array[3] vector<lower=0>[N]`."""
    bounds = [
        (side, expression(bound)) for side, bound in (("lower", lower), ("upper", upper)) if bound not in (-inf, inf)
    ]
    return Type(kind, tuple(map(expression, sizes)), tuple(map(expression, array)), tuple(bounds))


def typed_data(variables: Iterable[Variable], values: Mapping[Any, Any]) -> dict[Name, Any]:
    """The values as arrays of the declared types, since stanli reads a transposed matrix, or NaN, without a word."""
    typed: dict[Name, Any] = {}
    known = ChainMap(typed, dict(values))  # a size that has another name in print is not declared itself
    for variable in variables:
        name, shape = variable.name, variable.type.shape(known)
        array = np.asarray(values[name], dtype=np.float64)
        if array.shape != shape and (array.size or 0 not in shape):
            raise ValueError(f"{name.text} has shape {array.shape}, but the Stan program declares {shape}.")
        if np.isnan(array).any():
            raise ValueError(f"{name.text} holds NaN.")
        if variable.type.kind == "int":
            if not ((array == array.round()) & (np.abs(array) < 2**31)).all():
                raise ValueError(f"{name.text} must hold integers of at most 32 bits.")
            array = array.astype(np.int64)
        typed[name] = array.reshape(shape) if shape else array.item()
    return typed


def _size(size: Expression, data: Mapping[Name, Any]) -> int:
    match size:
        case Number(value):
            return int(value)
        case Name():
            return int(data[size])
        case Call(Name("sum"), (Name() as lengths,)):
            return int(np.sum(data[lengths]))
    raise TypeError(f"{size!r} is not a number, an integer of the data or a sum of such.")
