"""The exact score and Fisher information of a linear normal model, with one or two levels and any missing values.

Both are found for the reduced form, and carried to the table's rows by its Jacobian. A cluster's rows have the
covariance `within` + `between` each, and `between` with one another. So block (i, j) of their inverse covariance matrix
is P[i] (if i = j) - P[i] H P[j], where P is a row's precision, with zeros for what it lacks, and H is the covariance of
the cluster's part given its rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.patterns import pattern_codes
from semstan.ir.equations import Equations, equations
from semstan.ir.matrices import linear_system
from semstan.ir.table import Node, Spec
from semstan.numerics.batches import chunks
from semstan.results.modifications.score_test import Block, jacobian

JITTER = 1e-6  # a cluster-level outcome is one more row, whose own variance is this share of the outcome's


def is_linear_normal(spec: Spec) -> bool:
    if spec.families or spec.varying or (spec.multilevel and spec.categorical) or len(spec.levels) > 2:
        return False
    terms = (term for group in range(spec.n_groups) for one in equations(spec, group).values() for term in one.terms)
    return all(
        not (term.smooth or term.lags) and (len(term.factors) == 1 or all(map(spec.is_covariate, term.factors)))
        for term in terms
    )


@dataclass(frozen=True, eq=False)
class ReducedForm:
    """One group's outcomes, as slopes on a constant and the `inputs`, and a covariance matrix for each level."""

    spec: Spec
    system: Equations
    outcomes: list[str]

    @cached_property
    def inputs(self) -> list[tuple[Node, ...]]:
        terms = (term for equation in self.system.values() for term in equation.terms)
        return list(dict.fromkeys(term.factors for term in terms if term.factors[0] not in self.system))

    def __call__(self, values: Floats) -> list[Floats]:
        """The slopes, and then the covariances."""
        # Under keys of one level, the equations of all levels are one system.
        linear = linear_system({Node(str(at)): one for at, one in enumerate(self.system.values())}, values)
        sums = np.array([[node in self.spec.parts(name) for node in linear.nodes] for name in self.outcomes], float)
        effects = sums @ linear.spread(np.eye(len(linear.nodes)))
        slopes = linear.slopes[..., [linear.regressors.index(factors) for factors in self.inputs]]
        levels = (effects * [node.level == level for node in linear.nodes] for level in self.spec.level_numbers)
        covs = [own @ linear.residual_cov @ own.mT for own in levels]
        return [effects @ np.concatenate([linear.intercept[..., None], slopes], axis=-1), *covs]

    def vector(self, values: Floats) -> Floats:
        slopes, *covs = self(values)
        return np.hstack([slopes.reshape(len(values), -1), *map(_upper, covs)])


def normal_block(spec: Spec, dataset: Dataset, group: int, values: Floats, places: Ints, sizes: Floats) -> Block:
    """For the rows at `places`, which are one group's."""
    own = dataset.take(np.flatnonzero(dataset.group == group))
    form = ReducedForm(spec, equations(spec, group), [n for n in spec.outcomes if (group, n) not in spec.absent])
    columns = [own.columns([node.name for node in factors]).prod(axis=1) for factors in form.inputs]
    design = np.column_stack([np.ones(len(own)), *columns])
    slopes, within, *between = form(values)
    residuals = own.columns(form.outcomes) - design @ slopes.T
    if own.cluster is None:
        rows = _Rows(residuals, design, within)
        score, information = rows.score(rows.times_precision(residuals)), rows.information()
    else:
        upper = np.array([not spec.node(name).is_row_level for name in form.outcomes])
        first, cluster = own.unit_rows(spec.top_level), own.cluster
        if upper.any():
            residuals = np.vstack([np.where(upper, np.nan, residuals), np.where(upper, residuals[first], np.nan)])
            design, cluster = np.vstack([design, design[first]]), np.concatenate([cluster, cluster[first]])
            within = within + np.diag(JITTER * upper * np.diag(between[0]))
        score, information = _with_clusters(_Rows(residuals, design, within), cluster, between[0])
    derivatives = jacobian(form.vector, values, places, sizes)
    return Block(places, score @ derivatives, derivatives.T @ information @ derivatives)


class _Rows:
    """Independent rows. Scores and information are for the slopes, and then for the upper triangle of `cov`."""

    def __init__(self, residuals: Floats, design: Floats, cov: Floats) -> None:
        self.residuals, self.design = residuals, design
        seen = ~np.isnan(residuals)
        self.pattern = pattern_codes(seen)
        self.counts = np.bincount(self.pattern)
        seen = seen[np.unique(self.pattern, return_index=True)[1]]
        both = seen[:, :, None] & seen[:, None, :]
        self.precisions = both * np.linalg.inv(np.where(both, cov, np.diag(np.diag(cov))))

    def times_precision(self, vectors: Floats) -> Floats:
        vectors = np.nan_to_num(vectors)
        parts = chunks(len(vectors), vectors.shape[1] ** 2, 2**22)
        return np.vstack([(self.precisions[self.pattern[some]] @ vectors[some, :, None])[..., 0] for some in parts])

    def score(self, weighted: Floats) -> Floats:
        """From the residuals times the inverse of their covariance."""
        excess = weighted.T @ weighted - np.tensordot(self.counts, self.precisions, 1)
        return np.concatenate([(weighted.T @ self.design).ravel(), _half_trace(excess)])

    def information(self) -> Floats:
        squares = np.stack([_sums(self.pattern, self.design * column[:, None]) for column in self.design.T], axis=1)
        slopes = np.tensordot(self.precisions, squares, (0, 0)).transpose(0, 2, 1, 3)
        size = len(slopes) * self.design.shape[1]
        return block_diag(slopes.reshape(size, size), _kronecker(self.counts, self.precisions, self.precisions))


def _with_clusters(rows: _Rows, cluster: Ints, between: Floats) -> tuple[Floats, Floats]:
    """A cell is a cluster's rows with one missingness pattern."""
    kinds = len(rows.counts)
    cells, cell, counts = np.unique(cluster * kinds + rows.pattern, return_inverse=True, return_counts=True)
    owner, precision, identity = cells // kinds, rows.precisions[cells % kinds], np.eye(len(between))
    total = _sums(owner, counts[:, None, None] * precision)
    sd = np.sqrt(np.diag(between) + 1 / np.diagonal(total, 0, 1, 2).max(axis=0).clip(1e-300))
    scaled = np.linalg.inv(identity + (total * sd * sd[:, None]) @ (between / sd / sd[:, None]))
    shrinkage = scaled / sd[:, None] * sd  # inverse(I + total @ between), whatever the outcomes' units
    posterior, marginal = between @ shrinkage, shrinkage @ total
    parts = (posterior @ _sums(cluster, rows.times_precision(rows.residuals))[..., None])[..., 0]
    weighted = rows.times_precision(rows.residuals - parts[cluster])
    sums, shared = _sums(cluster, weighted), precision @ posterior[owner] @ precision
    score = np.concatenate([rows.score(weighted), _half_trace(sums.T @ sums - marginal.sum(axis=0))])

    size = len(between) * (len(between) + 1) // 2
    slopes, within, above = slice(-2 * size), slice(-2 * size, -size), slice(-size, None)
    score[within] += _half_trace(np.tensordot(counts, shared, 1))
    information = np.pad(rows.information(), (0, size))
    by_slopes = _sums(owner, precision[..., None] * _sums(cell, rows.design)[:, None, None])
    by_slopes = by_slopes.reshape(len(total), len(between), -1)
    information[slopes, slopes] -= np.tensordot(by_slopes, posterior @ by_slopes, ((0, 1), (0, 1)))
    mixed = _kronecker(counts, precision, shared)
    information[within, within] -= mixed + mixed.T
    members = csr_array((np.ones(len(owner)), (np.arange(len(owner)), owner)))
    pairs = np.array((members @ members.T).nonzero())
    for some in chunks(pairs.shape[1], between.size, 2**22):
        one, other = pairs[:, some]
        across = precision[one] @ posterior[owner[one]] @ precision[other]
        information[within, within] += _kronecker(counts[one] * counts[other], across, across)
    row_sums = precision @ shrinkage[owner].mT
    information[within, above] = _kronecker(counts, row_sums, row_sums)
    information[above, within] = information[within, above].T
    information[above, above] = _kronecker(np.ones(len(total)), marginal, marginal)
    return score, information


def _sums(codes: Ints, arrays: Floats) -> Floats:
    """The sum of the arrays that have each code."""
    members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    return (members @ arrays.reshape(len(codes), -1)).reshape(-1, *arrays.shape[1:])


def _upper(matrices: Floats) -> Floats:
    return matrices[..., *np.triu_indices(matrices.shape[-1])]


def _half_trace(matrix: Floats) -> Floats:
    """The gradient of trace(matrix @ cov) / 2 in the upper triangle of cov."""
    return _upper(matrix - np.diag(np.diag(matrix)) / 2)


def _kronecker(weights: Floats | Ints, left: Floats, right: Floats) -> Floats:
    """The weighted sum of trace(A @ left @ B @ right.T) / 2, as a form in the upper triangles of symmetric A and B."""
    i, j = np.triu_indices(left.shape[-1])
    half = np.where(i == j, 0.5, 1.0)
    form = np.empty((len(i), len(i)))
    for first in range(left.shape[-1]):
        products = np.tensordot(weights[:, None] * left[:, first], right[:, first:], (0, 0))
        products += np.tensordot(weights[:, None] * right[:, first], left[:, first:], (0, 0))
        form[i == first] = (products[i, :, j] + products[j, :, i]).T
    return half[:, None] * form * half / 2
