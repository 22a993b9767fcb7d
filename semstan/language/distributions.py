"""The text of a prior, such as `gamma(2, 1)[sd]` or `inv_wishart(4, [[2, 0.5], [0.5, 1]])`, read and checked."""

import re
from typing import Any

import numpy as np

from semstan.errors import SemstanError, Span, did_you_mean
from semstan.ir.prior import FLAT, MULTI_NORMAL, WISHARTS, Matrix, Prior
from semstan.language.parser import parse_piece
from semstan.language.syntax import Piece

# Stan's arguments, in Stan's order. All numbers must be positive but those in _SIGNED.
ARGUMENTS = {
    "normal": ("mean", "sd"),
    "student_t": ("df", "location", "scale"),
    "cauchy": ("location", "scale"),
    "lognormal": ("location", "scale"),
    "gamma": ("shape", "rate"),
    "inv_gamma": ("shape", "scale"),
    "exponential": ("rate",),
    "uniform": ("lower", "upper"),
    "beta": ("alpha", "beta"),
    FLAT: (),
    "lkj": ("eta",),
    **dict.fromkeys(WISHARTS, ("df",)),
    MULTI_NORMAL: ("means", "covariance matrix"),
}
_SIGNED = ("mean", "location", "lower", "upper")
SCALES = ("sd", "var", "prec")
_EXAMPLE = "[[2, 0.5], [0.5, 1]]"


def parse_prior(text: str, span: Span | None = None) -> Prior:
    try:
        return _prior(text)
    except SemstanError as error:
        raise SemstanError(f'The prior "{text}" is not valid. {error}', span) from None


def _prior(text: str) -> Prior:
    found = re.fullmatch(r"(.*)\[([^][()]*)\]\s*", text, re.DOTALL)
    (family, arguments), scale = _call(found[1] if found else text), found[2].strip() if found else None
    if family not in ARGUMENTS:
        hint = did_you_mean(family, ARGUMENTS)
        raise SemstanError(f"There is no distribution called {family}.{hint} The choices are {', '.join(ARGUMENTS)}.")
    if scale is not None and scale not in SCALES:
        raise SemstanError(f"The scale in brackets is [sd], [var] or [prec].{did_you_mean(scale, SCALES)}")
    if family == MULTI_NORMAL:
        return _multi_normal(arguments, scale)
    matrix = _matrix(arguments.pop(), "scale matrix") if family in WISHARTS and len(arguments) == 2 else ()
    if len(arguments) != len(ARGUMENTS[family]) or not _is_vector(tuple(arguments)):
        other = f", or with a scale matrix, {family}(df, {_EXAMPLE})" if family in WISHARTS else ""
        raise SemstanError(f"It is written {family}({', '.join(ARGUMENTS[family])}){other}.")
    for name, value in zip(ARGUMENTS[family], arguments, strict=True):
        if name not in _SIGNED and value <= 0:
            raise SemstanError(f"Its {name} must be positive.")
    if family == "uniform" and arguments[0] >= arguments[1]:
        raise SemstanError("Its lower end must be below its upper end.")
    if family in WISHARTS and scale == "sd":
        raise SemstanError("It is on the covariance matrix, or with [prec] on its inverse, and takes no [sd].")
    return Prior(family, tuple(arguments), None if family in WISHARTS and scale == "var" else scale, matrix=matrix)


def _call(text: str) -> tuple[str, list[Any]]:
    """A distribution's name and arguments, each a number or nested tuples of numbers."""
    if "".join(text.split()) in (FLAT, f"{FLAT}()"):
        return FLAT, []
    try:
        piece = parse_piece(" ".join(text.split()).replace("[", "c(").replace("]", ")"))
        if piece.kind == "call" and not re.search("[#!]", text):
            return piece.text, list(map(_numbers, piece.parts))
    except SemstanError:
        pass
    raise SemstanError('Write a distribution with finite numbers, such as "normal(0, 1)" or "gamma(2, 1)[sd]".')


def _numbers(piece: Piece) -> Any:
    return tuple(map(_numbers, piece.parts)) if (piece.kind, piece.text) == ("call", "c") else piece.number()


def _is_vector(value: Any) -> bool:
    return isinstance(value, tuple) and not any(isinstance(entry, tuple) for entry in value)


def _multi_normal(arguments: list[Any], scale: str | None) -> Prior:
    if len(arguments) != 2 or not _is_vector(arguments[0]):
        raise SemstanError(f"It is written multi_normal(means, covariance matrix): multi_normal([0, 1], {_EXAMPLE}).")
    if scale is not None:
        raise SemstanError(f"Its matrix is always the covariance matrix, and it takes no [{scale}].")
    means, cov = arguments[0], _matrix(arguments[1], "covariance matrix")
    if len(means) != len(cov):
        raise SemstanError(f"Its covariance matrix is {len(cov)} × {len(cov)}, so it needs {len(cov)} means.")
    return Prior(MULTI_NORMAL, (), matrix=cov, means=means)


def _matrix(rows: Any, what: str) -> Matrix:
    if not (isinstance(rows, tuple) and rows and all(_is_vector(row) and len(row) == len(rows) for row in rows)):
        raise SemstanError(f"Its {what} must be square, and written row by row, as in {_EXAMPLE}.")
    matrix = np.array(rows)
    units = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
    for i, j in np.argwhere(np.abs(matrix - matrix.T) > 1e-10 * units):
        raise SemstanError(
            f"Its {what} must be symmetric, but has {matrix[i, j]:.15g} in row {i + 1}, column {j + 1} "
            f"and {matrix[j, i]:.15g} in row {j + 1}, column {i + 1}."
        )
    if matrix.diagonal().min() <= 0 or np.linalg.eigvalsh(matrix / units)[0] < 1e-12:
        raise SemstanError(f"Its {what} must be positive definite.")
    return tuple(map(tuple, ((matrix + matrix.T) / 2).tolist()))
