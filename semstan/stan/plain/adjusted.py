"""The usual case of orthogonalized effects, an intercept and one slope, which the plain program writes with scalars."""

from dataclasses import dataclass

import numpy as np

from semstan.analysis.priors.coordinates import basis_of, effects_matrices
from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.arrays import Floats
from semstan.ir.table import Node
from semstan.stan.expressions import Name
from semstan.stan.parameters.cells import Cells


@dataclass(frozen=True, eq=False)
class AdjustedIntercept:
    """The sampled SD and correlation are those of `intercept + centre * slope`. `values` has each group's centre.

    With a `predictor`, the centre is its mean, which the priors declare.
    """

    intercept: Node
    slope: Node
    centre: Name
    values: Floats
    predictor: Node | None
    is_growth: bool


def adjusted_intercept(cells: Cells, block: CovarianceBlock) -> AdjustedIntercept | None:
    spec, matrix = cells.parameters.spec, cells.matrix_of(block)
    if len(block.nodes) != 2 or not cells.is_orthogonalized(block) or (matrix and matrix.type == "cov_matrix"):
        return None
    matrices = effects_matrices(spec, block.nodes)
    assert matrices is not None
    first = 0 if matrices[:, 0, 1].any() else 1
    intercept, slope, values = block.nodes[first], block.nodes[1 - first], matrices[:, first, 1 - first]
    loadings = {row.value for row in spec.rows if row.op == "=~" and Node(row.lhs, row.level) == intercept}
    if not (spec.is_cluster_part(intercept) or loadings == {1}):
        return None
    if intercept.is_row_level:
        return AdjustedIntercept(intercept, slope, Name("time_bar", block.nodes), values, None, is_growth=True)
    means = basis_of(spec).means
    for row in spec.rows:
        if row.random and slope in spec.random_nodes(row) and len(row.predictors) == 1:
            node = Node(row.predictors[0], row.level)
            if node in means and np.allclose(means[node], values, rtol=1e-9, atol=0):
                return AdjustedIntercept(intercept, slope, cells.variable(node, "_bar"), values, node, is_growth=False)
    return AdjustedIntercept(intercept, slope, cells.variable(slope, "_centre"), values, None, is_growth=False)
