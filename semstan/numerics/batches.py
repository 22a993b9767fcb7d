"""Stacks of small matrices, and working through them in batches.

`signed_root`, `positive_root`, `solve_lower`, `apply` and `product_of` have the matrix axes first, and loop over
them in Python: LAPACK's cost for each matrix would dominate.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.sufficient import covariance_root

ROUNDING = 1e-15  # of a variance, relative to the terms that cancel in it


def diagonal(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def root(cov: Floats) -> Floats:
    """A matrix with `root @ root.mT == cov`, also where `cov` is singular."""
    try:
        return np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        return covariance_root(cov)


def matrix_power(matrix: Floats, exponent: float, floor: float) -> Floats:
    """Of a symmetric matrix, with any eigenvalue below `floor` raised to it."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(floor) ** exponent @ vectors.T


def span(places: Ints) -> Ints | slice:
    """A slice for places that follow one another, since indexing by it copies nothing."""
    return slice(places[0], places[-1] + 1) if len(places) and (np.diff(places) == 1).all() else places


@cache
def keep_freed_memory() -> None:
    """Stop glibc from giving each batch's temporary arrays back to the system, only to fault them in again.

    It keeps freed memory up to twice the largest block that it has had back (see mallopt), so one block of 16 MB is
    allocated and dropped, untouched. Each row's likelihood of two factors with ordinal items (1,100 rows, 400 draws)
    then takes 0.9 s and 6,000 page faults, against 2.4 s and 560,000; that of a latent product 0.3 s against 0.5 s.
    """
    np.empty(2**21)


def chunks(count: int, numbers_each: float, numbers: int = 2**19) -> Iterator[slice]:
    """Runs of draws (or units) that hold about this many numbers, so that memory never grows with the draws."""
    keep_freed_memory()
    step = max(int(numbers / max(numbers_each, 1)), 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def signed_root(cov: Floats, floors: Floats) -> tuple[Floats, Floats, Floats]:
    """Eliminate as many variables as there are `floors`, so that `cov = root diag(signs) root' + rest`.

    A variable whose remaining variance is within its floor of 0 gets that floor and explains nothing. The signs are
    negative where an estimate of a between-level variance is, which a likelihood can survive.
    """
    rest = cov.copy()
    root, signs = np.zeros((len(cov), len(floors), *cov.shape[2:])), np.ones((len(floors), *cov.shape[2:]))
    # What each remainder was computed from, in SDs. A small pivot magnifies the rounding of all later ones.
    size = np.sqrt(np.abs(cov[range(len(cov)), range(len(cov))]))
    for j, floor in enumerate(floors):
        rest[j, j] = np.where(np.abs(rest[j, j]) < ROUNDING * size[j] ** 2, 0, rest[j, j])
        alive = np.abs(rest[j, j]) > floor
        signs[j] = np.where(alive, np.sign(rest[j, j]), 1)
        root[j, j] = _pivot_root(rest[j, j], floor)
        root[j + 1 :, j] = column = rest[j + 1 :, j] * (alive * signs[j] / root[j, j])
        rest[j + 1 :, j + 1 :] -= column[:, None] * (signs[j] * column)
        size[j + 1 :] += np.abs(column) * (size[j] / root[j, j])
    return root, signs, rest[len(floors) :, len(floors) :]


def positive_root(matrix: Floats, floor: float) -> Floats:
    """The Cholesky factor, with any pivot below `floor` raised to it."""
    rest, root = matrix.copy(), np.zeros_like(matrix)
    for j in range(len(matrix)):
        root[j, j] = _pivot_root(rest[j, j], floor)
        root[j + 1 :, j] = column = rest[j + 1 :, j] / root[j, j]
        rest[j + 1 :, j + 1 :] -= column[:, None] * column
    return root


def _pivot_root(pivot: Floats, floor: Floats | float) -> Floats:
    size = np.maximum(np.abs(pivot), floor)  # mypy takes minutes over three ufuncs in one expression
    return np.sqrt(size)


def solve_lower(root: Floats, right: Floats) -> Floats:
    solved = np.array(right)
    for j in range(len(root)):
        solved[j] /= root[j, j]
        solved[j + 1 :] -= root[j + 1 :, j, None] * solved[j]
    return solved


def apply(matrix: Floats, vectors: Floats) -> Floats:
    """`matrix` (d, d, ...) times `vectors` (d, ...), the batch axes broadcasting from the right."""
    return np.einsum("ij...,j...->i...", matrix, vectors)


def product_of(left: Floats, right: Floats) -> Floats:
    """`left @ right`. Both have as many batch axes, which broadcast."""
    if not len(right):
        return np.zeros((len(left), right.shape[1], *np.broadcast_shapes(left.shape[2:], right.shape[2:])))
    found = left[:, 0, None] * right[0]
    for k in range(1, len(right)):
        found += left[:, k, None] * right[k]
    return found


def first_to_last(available: int, most: int) -> Ints:
    """At most so many evenly spaced indices, with both ends."""
    return np.unique(np.linspace(0, available - 1, most).astype(np.intp))
