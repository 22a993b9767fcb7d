"""Matrices of sums as `sparse_times.stan` takes them. With `csr_matrix_times_vector` stanli takes quadratic time."""

from typing import TYPE_CHECKING, Any

import numpy as np

from semstan.arrays import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Costs, in entries of a dense matrix: of a stored entry, of a piece of a row, and of the statements of a sparse product
OF_AN_ENTRY, OF_A_PIECE, OF_A_PRODUCT = 16, 30, 2000
WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # that pieces may have


def spread(values: Floats, block: Ints, blocks: int) -> "csr_array":
    """A table with so many blocks of columns, where each row has its values in its own block."""
    from scipy.sparse import csr_array

    count, width = values.shape
    columns = block[:, None] * width + np.arange(width)
    return csr_array((values.ravel(), columns.ravel(), width * np.arange(count + 1)), shape=(count, blocks * width))


def sparse_data(name: str, matrix: "csr_array") -> dict[str, Any]:
    """Dense, or else with each row's entries in pieces of one width, whichever is faster."""
    matrix.eliminate_zeros()
    (count, width), lengths = matrix.shape, np.diff(matrix.indptr)
    pieces = {own: -(-lengths.clip(1) // own) for own in (*WIDTHS, max(lengths.max(), 1))}
    costs = {own: _cost(own, each) for own, each in pieces.items()}
    best = min(costs, key=costs.__getitem__)
    last = np.cumsum(pieces[best])
    if count * width <= costs[best]:
        entries, columns = matrix.toarray(), np.empty((0, 0), dtype=np.intp)
    else:
        entries, columns = np.zeros((last[-1], best)), np.ones((last[-1], best), dtype=np.intp)
        places = np.arange(matrix.nnz) + np.repeat(best * (last - pieces[best]) - matrix.indptr[:-1], lengths)
        entries.flat[places], columns.flat[places] = matrix.data, matrix.indices + 1
    sizes = {f"{name}_size": entries.size, f"{name}_stored": columns.size, f"{name}_rows": count}
    return sizes | {name: entries.ravel("F"), f"{name}_at": columns.ravel("F"), f"{name}_last": last}


def _cost(width: int, pieces: Ints) -> int:
    """With so many pieces in each row. If no row has several, they need no summing."""
    return OF_A_PRODUCT + (OF_AN_ENTRY * width + OF_A_PIECE * int(pieces.max() > 1)) * int(pieces.sum())
