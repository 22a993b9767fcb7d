"""The score and Fisher information of a multivariate normal regression, with any weights and missing values."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import block_diag

from semstan.arrays import Floats, Ints
from semstan.data.design import Design
from semstan.data.design_variance import Deviations, sums
from semstan.data.patterns import pattern_codes
from semstan.numerics.batches import chunks

NUMBERS_AT_ONCE = 2**22


class NormalRows:
    """Scores and information are for the slopes, and then for the upper triangle of `cov`."""

    def __init__(self, residuals: Floats, design: Floats, cov: Floats, weights: Floats | None = None) -> None:
        self.residuals, self.design = residuals, design
        self.weights = np.ones(len(design)) if weights is None else weights
        seen = ~np.isnan(residuals)
        self.pattern = pattern_codes(seen)
        self.counts = np.bincount(self.pattern, self.weights)
        seen = seen[np.unique(self.pattern, return_index=True)[1]]
        both = seen[:, :, None] & seen[:, None, :]
        self.precisions = both * np.linalg.inv(np.where(both, cov, np.diag(np.diag(cov))))

    def times_precision(self, vectors: Floats) -> Floats:
        vectors = np.nan_to_num(vectors)
        parts = chunks(len(vectors), vectors.shape[1] ** 2, NUMBERS_AT_ONCE)
        return np.vstack([(self.precisions[self.pattern[some]] @ vectors[some, :, None])[..., 0] for some in parts])

    def score(self, solved: Floats) -> Floats:
        """From the residuals times the inverse of their covariance."""
        weighted = solved.T * self.weights
        excess = weighted @ solved - np.tensordot(self.counts, self.precisions, 1)
        return np.concatenate([(weighted @ self.design).ravel(), half_trace(excess)])

    def information(self) -> Floats:
        weighted = self.design.T * self.weights
        squares = np.stack([summed(self.pattern, self.design * column[:, None]) for column in weighted], axis=1)
        slopes = np.tensordot(self.precisions, squares, (0, 0)).transpose(0, 2, 1, 3)
        size = len(slopes) * self.design.shape[1]
        return block_diag(slopes.reshape(size, size), kronecker(self.counts, self.precisions, self.precisions))

    def deviations(self, survey: Design) -> Floats:
        """The `Deviations` of the rows' weighted scores."""
        deviations = Deviations(survey)
        return sum((deviations(scores, survey.psu[some]) for some, scores in self._scores()), np.zeros(()))

    def _scores(self) -> Iterator[tuple[slice, Floats]]:
        solved, size = self.times_precision(self.residuals), self.residuals.shape[1]
        for some in chunks(len(solved), size * (size + self.design.shape[1]), NUMBERS_AT_ONCE):
            own = solved[some, :, None]
            slopes = (own * self.design[some, None]).reshape(len(own), -1)
            cov = half_trace(own * own.mT - self.precisions[self.pattern[some]])
            yield some, self.weights[some, None] * np.hstack([slopes, cov])


def summed(codes: Ints, arrays: Floats) -> Floats:
    """The sum of the arrays that have each code."""
    return sums(codes, arrays.reshape(len(codes), -1), int(codes.max()) + 1).reshape(-1, *arrays.shape[1:])


def upper(matrices: Floats) -> Floats:
    return matrices[..., *np.triu_indices(matrices.shape[-1])]


def half_trace(matrices: Floats) -> Floats:
    """The gradient of trace(matrix @ cov) / 2 in the upper triangle of cov."""
    return upper(matrices) * upper(1 - np.eye(matrices.shape[-1]) / 2)


def kronecker(weights: Floats | Ints, left: Floats, right: Floats) -> Floats:
    """The weighted sum of trace(A @ left @ B @ right.T) / 2, as a form in the upper triangles of symmetric A and B."""
    i, j = np.triu_indices(left.shape[-1])
    half = np.where(i == j, 0.5, 1.0)
    form = np.empty((len(i), len(i)))
    for first in range(left.shape[-1]):
        products = np.tensordot(weights[:, None] * left[:, first], right[:, first:], (0, 0))
        products += np.tensordot(weights[:, None] * right[:, first], left[:, first:], (0, 0))
        form[i == first] = (products[i, :, j] + products[j, :, i]).T
    return half[:, None] * form * half / 2
