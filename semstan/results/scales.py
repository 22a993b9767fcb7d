"""Every variable's implied mean and variance in every draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.families import predicting_values
from semstan.ir.table import Node, Row, Spec
from semstan.numerics.cluster_means import moved_by_slopes
from semstan.numerics.moments import implied_moments

type ByGroup = list[dict[Node, Floats]]
type Frames = Sequence[tuple[Dataset, Floats]]


@dataclass(frozen=True, eq=False)
class Scales:
    """Implied moments, chain × draw, by group and variable. A discrete predictor's `mean` is the observed one."""

    mean: ByGroup
    variance: ByGroup
    residual: ByGroup
    predicting: ByGroup
    moved: list[set[Node]]  # the between-level variables that random slopes add to
    # With lags or random variances, the within level's standardized `rows` and R² are averages over persons. They are
    # no functions of the averaged variances if those differ `by_person`.
    rows: dict[int, Floats] = field(default_factory=dict)
    explained: dict[tuple[int, Node], Floats] = field(default_factory=dict)
    by_person: bool = False

    @classmethod
    def of(cls, spec: Spec, datasets: Sequence[Dataset], values: Floats, by_cell: Frames | None = None) -> Self:
        """A mixture needs its frames `by_cell`."""
        pairs = by_cell or by_frame(datasets, values)
        frames = [implied_moments(spec, own, data, covariances=False) for data, own in pairs]

        def gathered(name: str) -> ByGroup:
            found: ByGroup = [{} for _ in range(spec.n_groups)]
            for (group, level), first in frames[0].items():
                draws = np.concatenate([getattr(frame[group, level], name) for frame in frames])
                found[group] |= zip(first.nodes, np.moveaxis(draws, -1, 0), strict=True)
                if spec.membership and spec.membership.level == level:  # a logit of class has no scale of its own
                    found[group][spec.membership] = np.full(draws.shape[:-1], np.nan)
            return found

        mean = gathered("mean")
        for group, means in enumerate(mean):
            for node in (node for node in means if spec.family_at(node).discrete_predictor):
                if len(seen := observed_values(spec, datasets, group, node)):
                    means[node] = np.full_like(
                        means[node], np.average(seen, weights=_weights(spec, datasets, group, node))
                    )
        moved = [moved_by_slopes(spec, group) for group in range(spec.n_groups)]
        return cls(mean, gathered("variance"), gathered("residual_variance"), gathered("predicting_variance"), moved)

    def r_squared(self, group: int, node: Node) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.explained.get((group, node), 1 - self.residual[group][node] / self.variance[group][node])

    def coefficient(self, spec: Spec, row: Row) -> Floats:
        """A random coefficient's mean over the clusters, to which each of its parts adds."""
        return np.sum([self.mean[row.group][part] for part in spec.random_nodes(row)], axis=0)

    def of_predictor(self, row: Row, node: Node) -> Floats:
        """A predictor's variance. Where random slopes add to the outcome's cluster mean, they count in it too."""
        variance, predicting = self.variance[row.group], self.predicting[row.group]
        is_cluster_mean = {node, row.outcome} <= self.moved[row.group]
        return (variance if is_cluster_mean else predicting)[node]


def by_frame(datasets: Sequence[Dataset], values: Floats) -> Iterator[tuple[Dataset, Floats]]:
    """Each imputed frame with its own chains."""
    return zip(datasets, np.split(values, len(datasets)), strict=True)


def _weights(spec: Spec, datasets: Sequence[Dataset], group: int, node: Node) -> Floats | None:
    """Those of the `observed_values`."""
    found = [
        each.weights[(each.group == spec.group_of(group)) & ~np.isnan(each.column(node.name))]
        for each in datasets
        if each.weights is not None
    ]
    return np.concatenate(found) if found else None


def observed_values(spec: Spec, datasets: Sequence[Dataset], group: int, node: Node) -> Floats:
    """A group's values of a column, with each category as it counts when it predicts."""
    column = np.concatenate([each.column(node.name)[each.group == spec.group_of(group)] for each in datasets])
    column = column[~np.isnan(column)]
    if node.name in spec.categories:
        return predicting_values(spec.categories[node.name])[column.astype(np.intp) - 1]
    return column
