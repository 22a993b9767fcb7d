"""Cholesky's method for many small matrices, with the matrix axes first: LAPACK's cost per call would dominate."""

import numpy as np

from semstan.arrays import Floats


def signed_root(cov: Floats, floors: Floats) -> tuple[Floats, Floats, Floats]:
    """Eliminate as many variables as there are `floors`, so that `cov = root diag(signs) root' + rest`.

    A variable whose remaining variance is within its floor of 0 gets that floor and explains nothing. The signs are
    negative where an estimate of a between-level variance is, which a likelihood can survive.
    """
    rest = cov.copy()
    root, signs = np.zeros((len(cov), len(floors), *cov.shape[2:])), np.ones((len(floors), *cov.shape[2:]))
    for j, floor in enumerate(floors):
        alive = np.abs(rest[j, j]) > floor
        signs[j] = np.where(alive, np.sign(rest[j, j]), 1)
        root[j, j] = _pivot_root(rest[j, j], floor)
        root[j + 1 :, j] = column = rest[j + 1 :, j] * (alive * signs[j] / root[j, j])
        rest[j + 1 :, j + 1 :] -= column[:, None] * (signs[j] * column)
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
