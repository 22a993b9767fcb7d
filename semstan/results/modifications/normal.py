"""The exact score and Fisher information of a linear normal model, with one or two levels and any missing values.

Both are found for the reduced form, and carried to the table's rows by its Jacobian. A cluster's rows have the
covariance `within` + `between` each, and `between` with one another. So block (i, j) of their inverse covariance matrix
is P[i] (if i = j) - P[i] H P[j], where P is a row's precision, with zeros for what it lacks, and H is the covariance of
the cluster's part given its rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.ir.equations import Equations, equations
from semstan.ir.matrices import linear_system
from semstan.ir.table import Node, Spec
from semstan.numerics.batches import chunks
from semstan.results.checks.directions import jacobian
from semstan.results.checks.normal_rows import NormalRows, half_trace, kronecker, summed, upper
from semstan.results.modifications.score_test import Block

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
        return np.hstack([slopes.reshape(len(values), -1), *map(upper, covs)])


def normal_block(spec: Spec, dataset: Dataset, group: int, values: Floats, places: Ints, sizes: Floats) -> Block:
    """For the rows at `places`, which are one group's."""
    own = dataset.in_group(group)
    form = ReducedForm(spec, equations(spec, group), [n for n in spec.outcomes if (group, n) not in spec.absent])
    columns = [own.columns([node.name for node in factors]).prod(axis=1) for factors in form.inputs]
    design = np.column_stack([np.ones(len(own)), *columns])
    slopes, within, *between = form(values)
    residuals = own.columns(form.outcomes) - design @ slopes.T
    if own.cluster is None:
        rows = NormalRows(residuals, design, within, own.weights)
        score, information = rows.score(rows.times_precision(residuals)), rows.information()
        deviations = None if own.design is None else rows.deviations(own.design)
    else:
        deviations = None
        above = np.array([not spec.node(name).is_row_level for name in form.outcomes])
        first, cluster = own.unit_rows(spec.top_level), own.cluster
        if above.any():
            residuals = np.vstack([np.where(above, np.nan, residuals), np.where(above, residuals[first], np.nan)])
            design, cluster = np.vstack([design, design[first]]), np.concatenate([cluster, cluster[first]])
            within = within + np.diag(JITTER * above * np.diag(between[0]))
        score, information = _with_clusters(NormalRows(residuals, design, within), cluster, between[0])
    derivatives = jacobian(form.vector, values, places, sizes)
    block = Block(places, score @ derivatives, derivatives.T @ information @ derivatives)
    return block if deviations is None else block._replace(deviations=deviations @ derivatives)


def _with_clusters(rows: NormalRows, cluster: Ints, between: Floats) -> tuple[Floats, Floats]:
    """A cell is a cluster's rows with one missingness pattern."""
    kinds = len(rows.counts)
    cells, cell, counts = np.unique(cluster * kinds + rows.pattern, return_inverse=True, return_counts=True)
    owner, precision, identity = cells // kinds, rows.precisions[cells % kinds], np.eye(len(between))
    total = summed(owner, counts[:, None, None] * precision)
    sd = np.sqrt(np.diag(between) + 1 / np.diagonal(total, 0, 1, 2).max(axis=0).clip(1e-300))
    scaled = np.linalg.inv(identity + (total * sd * sd[:, None]) @ (between / sd / sd[:, None]))
    shrinkage = scaled / sd[:, None] * sd  # inverse(I + total @ between), whatever the outcomes' units
    posterior, marginal = between @ shrinkage, shrinkage @ total
    parts = (posterior @ summed(cluster, rows.times_precision(rows.residuals))[..., None])[..., 0]
    weighted = rows.times_precision(rows.residuals - parts[cluster])
    sums, shared = summed(cluster, weighted), precision @ posterior[owner] @ precision
    score = np.concatenate([rows.score(weighted), half_trace(sums.T @ sums - marginal.sum(axis=0))])

    size = len(between) * (len(between) + 1) // 2
    slopes, within, above = slice(-2 * size), slice(-2 * size, -size), slice(-size, None)
    score[within] += half_trace(np.tensordot(counts, shared, 1))
    information = np.pad(rows.information(), (0, size))
    by_slopes = summed(owner, precision[..., None] * summed(cell, rows.design)[:, None, None])
    by_slopes = by_slopes.reshape(len(total), len(between), -1)
    information[slopes, slopes] -= np.tensordot(by_slopes, posterior @ by_slopes, ((0, 1), (0, 1)))
    mixed = kronecker(counts, precision, shared)
    information[within, within] -= mixed + mixed.T
    members = csr_array((np.ones(len(owner)), (np.arange(len(owner)), owner)))
    pairs = np.array((members @ members.T).nonzero())
    for some in chunks(pairs.shape[1], between.size, 2**22):
        one, other = pairs[:, some]
        across = precision[one] @ posterior[owner[one]] @ precision[other]
        information[within, within] += kronecker(counts[one] * counts[other], across, across)
    row_sums = precision @ shrinkage[owner].mT
    information[within, above] = kronecker(counts, row_sums, row_sums)
    information[above, within] = information[within, above].T
    information[above, above] = kronecker(np.ones(len(total)), marginal, marginal)
    return score, information
