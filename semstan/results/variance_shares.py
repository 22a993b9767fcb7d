"""Each level's share of an outcome's variance, in a model of three or more levels.

The implied moments count a covariate's whole variance at its own level. But pupils' backgrounds differ between schools
too, so here what a covariate explains is divided over the levels as its own variance is.
"""

from collections.abc import Mapping

import numpy as np

from semstan.arrays import Floats
from semstan.data.components import components
from semstan.data.dataset import Dataset
from semstan.ir.hidden import hidden_variables
from semstan.ir.matrices import linear_system
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.cluster_means import within_effects
from semstan.numerics.moments import ImpliedMoments
from semstan.planning.structure import structure_of


class VarianceShares:
    """Of one group, for the outcomes with these `names`."""

    def __init__(self, spec: Spec, dataset: Dataset, group: int, names: list[str]) -> None:
        self.spec, self.group, self.names = spec, group, names
        others = {row.outcome.name for row in spec.rows if not row.hidden}.union(hidden_variables(spec))
        self.given = [spec.node(name) for name in spec.observed if name not in others and not spec.is_split(name)]
        places = np.array([dataset.names.index(node.name) for node in self.given], np.intp)
        covs = np.array([cov[np.ix_(places, places)] for cov in components(spec, dataset, group).values()])
        # A covariate that is centred in its clusters has a negative estimate there. Its parts must add up to its whole.
        own = np.diagonal(covs, axis1=1, axis2=2).clip(0)
        scale = (own > 0) * dataset.sample.groups[group].sd[places] / np.sqrt(own.sum(axis=0)).clip(1e-150)
        self.covs = dict(zip(spec.level_numbers, covs * scale[:, None] * scale[..., None], strict=True))

    def __call__(self, values: Floats, moments: Mapping[tuple[int, int], ImpliedMoments]) -> Floats:
        """Levels × draws × outcomes."""
        implied = {level: moments[self.group, level] for level in self.spec.level_numbers}
        variances = np.zeros((len(implied), len(values), len(self.names)))
        slopes = np.zeros((len(values), len(self.names), len(self.given)))
        for level, own in implied.items():
            outcomes = [k for k, name in enumerate(self.names) if Node(name, level) in own.nodes]
            parts = [Node(self.names[k], level) for k in outcomes]
            variances[level - 1][:, outcomes] = own.variance[:, list(map(own.nodes.index, parts))]
            if parts and (given := [node for node in self.given if node.level == level]):
                found = own.slopes(parts, given)
                variances[level - 1][:, outcomes] -= (found @ own.block(given, given) * found).sum(axis=-1)
                slopes[:, np.array(outcomes)[:, None], list(map(self.given.index, given))] = found
                self._move_products(variances, values, implied, level, outcomes)
        variances += np.array([(slopes @ cov * slopes).sum(axis=-1) for cov in self.covs.values()])
        return variances.clip(0) / variances.clip(0).sum(axis=0)

    def _move_products(
        self, variances: Floats, values: Floats, implied: Mapping[int, ImpliedMoments], level: int, outcomes: list[int]
    ) -> None:
        """A random slope times its predictor's cluster mean varies between the lower of the two factors' levels."""
        spec, linear = self.spec, linear_system(structure_of(self.spec, self.group).system, values, level)
        rows = [linear.place[Node(self.names[k], level)] for k in outcomes]
        for of_slope in spec.levels_above(level):
            pairs = [(x, s) for x in self.given if x.level == level for s in implied[of_slope].nodes]
            if not (pairs := [pair for pair in pairs if tuple(sorted(pair)) in linear.regressors]):
                continue
            effects = within_effects(linear, [tuple(sorted(pair)) for pair in pairs])[:, rows]
            own, slopes = [self.given.index(x) for x, _ in pairs], [s for _, s in pairs]
            for of_mean in spec.levels_above(level):
                lower, upper = sorted((of_slope, of_mean))
                products = self.covs[of_mean][np.ix_(own, own)] * implied[of_slope].block(slopes, slopes)
                moved = (effects @ products * effects).sum(axis=-1)
                variances[level - 1][:, outcomes] -= moved
                is_nested = upper in (lower, *spec.levels_above(lower))
                variances[(lower if is_nested else ROW_LEVEL) - 1][:, outcomes] += moved
