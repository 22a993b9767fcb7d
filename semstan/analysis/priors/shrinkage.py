"""The scale of the priors on cross-loadings: the SDs that the model implies for factors and items without them."""

from dataclasses import replace

import numpy as np

from semstan.analysis.priors.design import Design
from semstan.arrays import Floats
from semstan.data.rows import Product
from semstan.errors import SemstanError
from semstan.ir.equations import Term, equations
from semstan.ir.families import NORMAL
from semstan.ir.grouping import reachable
from semstan.ir.matrices import linear_system
from semstan.ir.prior import Matrix
from semstan.ir.shared import Shared
from semstan.ir.table import Node, Row


def is_cross_loading(row: Row) -> bool:
    return row.shrunk and row.op == "=~"


class CrossLoadings:
    """`terms` has the written terms of the `sources` and the `items`, whose `known` predictors are data.

    The sources are the factors, all that they or the items depend on, and all whose residuals covary with theirs.
    """

    def __init__(self, shared: Shared) -> None:
        self.shared, self.spec, system = shared, shared.full, shared.system
        rows = [row for row in shared.spec.rows if is_cross_loading(row)]
        items = dict.fromkeys(row.outcome for row in rows)
        causes = {Node(row.lhs, row.level) for row in rows}.union(*map(self._parents, items))
        causes |= reachable(causes, lambda node: [*self._parents(node), *system[node].covariances])
        self.sources = [node for node in system if node in causes]
        self.items = [node for node in system if node in items and node not in causes]
        self.terms = {node: self._written(node) for node in (*self.sources, *self.items)}
        known = (term for terms in self.terms.values() for term in terms if self._is_known(term))
        self.known: list[Product] = list(dict.fromkeys(tuple(sorted(term.factors)) for term in known))

    def require_linear(self) -> None:
        """Elsewhere an SD has no formula that a program could evaluate."""
        for node, terms in self.terms.items():
            family = self.spec.family_at(node)
            if not (family is NORMAL or family.latent_response or (family.cumulative and node in self.items)):
                raise SemstanError(
                    f"cross_loadings= can't standardize by the SD of {node.name}, a {family.name} outcome. Write the "
                    "cross-loadings that you need, with priors of your own."
                )
            for term in (term for term in terms if not self._is_known(term)):
                if len(term.factors) > 1 or term.factors[0].level != node.level:
                    names = ", ".join(dict.fromkeys(factor.name for factor in term.factors))
                    raise SemstanError(
                        f"cross_loadings= can't standardize by the SD of {node.name}, which has a product, a smooth, "
                        f"a moderated or random slope, or a path across levels ({names}). Write the cross-loadings "
                        "that you need, with priors of your own."
                    )

    def predictor_roots(self, design: Design) -> tuple[Matrix, ...]:
        """For each group, a Cholesky factor of the known predictors' covariance matrix."""
        columns, groups = [(), *self.known], range(self.spec.n_groups if self.known else 0)
        roots = (design.root([np.ones(1)] * len(columns), columns, group) for group in groups)
        tall = (np.vstack([root, np.zeros((len(columns), len(columns)))]) for root in roots)
        return tuple(tuple(map(tuple, np.linalg.qr(root, mode="r")[1:, 1:].T.tolist())) for root in tall)

    def units(self, values: Floats) -> Floats:
        """For each row, its item's SD over its factor's if it is a cross-loading, and else 1.

        One that groups share has the first group's.
        """
        units, spec = np.ones(values.shape), self.spec
        rows = {parameter: row for parameter in spec.holders if is_cross_loading(row := spec.row_of(parameter))}
        sds = {place: self._sds(values, *place) for place in {(row.group, row.level) for row in rows.values()}}
        for parameter, row in rows.items():
            own = sds[row.group, row.level]
            units[..., spec.holders[parameter]] = (own[row.outcome] / own[Node(row.lhs, row.level)])[..., None]
        return units

    def _sds(self, values: Floats, group: int, level: int) -> dict[Node, Floats]:
        spec, system = self.spec, equations(self.spec, group)
        noise = [spec.family_at(r.outcome).noise_sd ** 2 if r.is_variance else 1.0 for r in spec.rows]
        written = {
            node: replace(
                system[node],
                terms=[term for term in system[node].terms if not spec.rows[term.row or 0].shrunk],
                covariances=system[node].covariances if node in self.sources else {},
            )
            for node in self.terms
        }
        linear = linear_system(written, values * noise, level)
        variance = linear.variance
        if linear.regressors:
            assert spec.basis
            root = np.array(spec.basis.predictor_roots[group])[[*map(self.known.index, linear.regressors)]]
            variance = variance + np.square(linear.effects @ root).sum(axis=-1)
        return dict(zip(linear.nodes, np.moveaxis(np.sqrt(variance), -1, 0), strict=True))

    def _written(self, node: Node) -> list[Term]:
        rows = self.shared.spec.rows
        return [term for term in self.shared.system[node].terms if term.row is None or not rows[term.row].shrunk]

    def _parents(self, node: Node) -> list[Node]:
        return [factor for term in self._written(node) for factor in term.factors if factor in self.shared.system]

    def _is_known(self, term: Term) -> bool:
        return not term.smooth and not any(factor in self.shared.system for factor in term.factors)
