"""Each cluster's regression line in a multilevel model, and the population's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semstan.analysis.smooths import predicts_by_value
from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.patterns import split_rows
from semstan.data.rows import values_as_predictor
from semstan.errors import SemstanError, one_of
from semstan.ir.table import BETWEEN, ROW_LEVEL, Node
from semstan.numerics.equations import linear_predictor, lookup
from semstan.numerics.latents import latent_posterior
from semstan.planning.structure import structure_of, structures_of
from semstan.results.checks.draws import affordable, draw_count, generator, require_posterior, require_rows, thinned
from semstan.results.checks.scores import TOLERANCE
from semstan.results.checks.units import chosen_level
from semstan.results.conditional_mean import expected_along
from semstan.results.fitted import Fitted
from semstan.results.intervals import tails
from semstan.results.predictor_values import numbers, predictor_values
from semstan.results.quantities import place

POINTS = 21
NUMBERS = 2e5  # draws × clusters
FEWEST_DRAWS = 100  # for the ends of an interval


@dataclass(frozen=True, eq=False)
class ClusterLines:
    """The outcome's linear predictor against a within-level predictor, with the other ones at each cluster's means."""

    fit: Fitted
    outcome: Node
    predictor: Node
    draws: int | None
    seed: int | None
    level: int

    @classmethod
    def of(
        cls,
        fit: Fitted,
        outcome: str,
        predictor: str,
        draws: int | None,
        seed: int | None,
        level: str | int | None = None,
    ) -> "ClusterLines":
        spec, what = fit.spec, "a cluster's line"
        if not spec.multilevel:
            raise SemstanError("Clusters have lines only in a multilevel model, with level: blocks and cluster=.")
        if (number := BETWEEN if level is None else chosen_level(fit, level)) == ROW_LEVEL:
            raise SemstanError("Rows have no lines of their own. Choose a level of clusters.")
        require_posterior(fit, what)
        require_rows(fit, what)
        shown = [row for row in spec.rows if row.is_coefficient and not (row.hidden or row.is_zero)]
        rows = [row for row in shown if row.outcome.is_row_level and not spec.is_latent(row.outcome)]
        role = "an observed outcome with a predictor at the within level"
        outcome = one_of(outcome, dict.fromkeys(row.outcome.name for row in rows), role)
        names = (name for row in rows if row.outcome.name == outcome for name in row.predictors)
        within = dict.fromkeys(name for name in names if spec.node(name).is_row_level)
        predictor = one_of(predictor, within, f"a within-level predictor of {outcome}")
        return cls(fit, Node(outcome), Node(predictor), draws, seed, number)

    @property
    def dataset(self) -> Dataset:
        return self.fit.datasets[0]

    @cached_property
    def groups(self) -> Ints:
        return self.dataset.group[self.dataset.unit_rows(self.level)]

    @cached_property
    def x(self) -> Floats | None:
        """The predictor in each row, if it is on the scale on which it predicts."""
        spec, node = self.fit.spec, self.predictor
        if spec.is_latent(node) or spec.family_at(node).latent_response:
            return None
        return values_as_predictor(spec, self.dataset, node.name)

    def places(self, clusters: Any) -> Ints:
        """Those of the clusters with these ids; of all, given None."""
        ids = self.dataset.unit_ids(self.level)
        if clusters is None:
            return np.arange(len(ids))
        known = {str(name): number for number, name in enumerate(ids)}
        asked = [clusters] if np.isscalar(clusters) else list(clusters)
        if not asked:
            raise SemstanError(f"clusters= takes ids of {ids.name}, such as [{ids.tolist()[0]!r}].")
        return np.array([known[one_of(str(name), known, f"a cluster of {ids.name}")] for name in asked])

    @cached_property
    def ranges(self) -> Floats:
        """Clusters × 2: where each has data. That of the group stands in for a latent predictor or a single value."""
        whole = np.array([self.limits(group) for group in range(self.fit.spec.n_groups)])[self.groups]
        if self.x is None:
            return whole
        own = pd.Series(self.x).groupby(self.dataset.unit(self.level)).agg(["min", "max"]).to_numpy()
        return np.where(own[:, :1] < own[:, 1:], own, whole)

    def grid(self, cluster: int) -> Floats:
        low, high = self.ranges[cluster]
        return np.linspace(low, high, POINTS)

    def limits(self, group: int) -> tuple[float, float]:
        if self.x is None or np.isnan(own := self.x[self.dataset.group == group]).all():
            return predictor_values(self.fit, group, self.predictor).limits
        return float(np.nanmin(own)), float(np.nanmax(own))

    def population(self, group: int, x: Floats) -> Floats:
        """Chain × draw × x: the line of a cluster that is average in everything."""
        means = self.fit.scales.mean[group]
        shift = sum(means[part][..., None] for part in self._parts_of(self.predictor))
        return expected_along(self.fit, group, self.outcome, self.predictor, x - shift)

    def line(self, cluster: int, x: Floats) -> Floats:
        """2 × draws × x: at the posterior means of the cluster's effects, and at a draw of them."""
        spec, (values, effects) = self.fit.spec, self._effects
        own = {node: drawn[..., cluster, None] for node, drawn in effects.items()}

        def value(node: Node) -> Any:
            if node in own:
                return own[node]
            return (
                x - sum(own[part] for part in self._parts_of(node))
                if node == self.predictor
                else self._means[node][cluster]
            )

        equation = structure_of(spec, int(self.groups[cluster])).system[self.outcome]
        intercept = sum(own[part] for part in spec.parts_above(self.outcome))
        return linear_predictor(equation, lookup(values), value) + intercept + np.zeros((2, len(values), len(x)))

    def table(self, clusters: Any, at: Sequence[float] | None, prob: float) -> pd.DataFrame:
        ids, parts = self.dataset.unit_ids(self.level), []
        for cluster in self.places(clusters):
            x = self.grid(cluster) if at is None else numbers(at, "at")
            means, drawn = self.line(cluster, x)
            lower, upper = np.quantile(drawn, tails(prob), axis=0)
            group = {k: v for k, v in place(self.fit.spec, self.groups[cluster], self.level).items() if k == "group"}
            figures = {"at": x, "mean": means.mean(axis=0), "sd": drawn.std(axis=0), "lower": lower, "upper": upper}
            parts.append(pd.DataFrame({"cluster": [ids[cluster]] * len(x), **group, **figures}))
        return pd.concat(parts, ignore_index=True)

    def _parts_of(self, node: Node) -> tuple[Node, ...]:
        """The cluster part that is taken from a column before it predicts."""
        family = self.fit.spec.family_at(node)
        return self.fit.spec.parts_above(node) if family.normal_residual and not family.latent_response else ()

    @cached_property
    def _parents(self) -> list[Node]:
        systems = (structure.system for structure in structures_of(self.fit.spec))
        return list(dict.fromkeys(node for system in systems for node in system[self.outcome].predictors))

    @cached_property
    def _means(self) -> dict[Node, Floats]:
        """Each cluster's mean of the predictors that the data give, and otherwise the group's."""
        fit, found = self.fit, {}
        for node in self._parents:
            found[node] = np.array([means[node].mean() for means in fit.scales.mean])[self.groups]
            if predicts_by_value(fit.spec, node):
                seen = self.dataset.clusters[self.level - BETWEEN].means(
                    values_as_predictor(fit.spec, self.dataset, node.name)
                )
                found[node] = np.where(np.isnan(seen), found[node], seen)
        return found

    @cached_property
    def _effects(self) -> tuple[Floats, dict[Node, Floats]]:
        """Draws × rows, and for each unknown cluster-level variable its mean and a draw: 2 × draws × clusters."""
        fit, spec, rng = self.fit, self.fit.spec, generator(self.fit, self.seed)
        above = [node for node in self._parents if not node.is_row_level and not spec.is_covariate(node)]
        above = [node for node in above if not spec.family_at(node).discrete_predictor]
        nodes = list(dict.fromkeys([*above, *spec.parts_above(self.outcome), *self._parts_of(self.predictor)]))
        count = draw_count(self.draws, sum(len(own.ids) for own in self.dataset.clusters), NUMBERS, FEWEST_DRAWS, 1000)
        frames = thinned(fit, affordable(spec, self.dataset, self.draws, count, FEWEST_DRAWS, passes=3))
        values = np.concatenate([own for _, own in frames])
        if not nodes:
            return values, {}
        each = [latent_posterior(spec, own, data, nodes, rng, False, TOLERANCE) for data, own in frames]
        found: dict[Node, Floats] = {}
        for level, first in each[0].items():
            both = np.concatenate([np.stack([one[level].mean, np.asarray(one[level].draw)]) for one in each], axis=1)
            found |= {node: self._by_cluster(both[..., place], level) for place, node in enumerate(first.nodes)}
        return values, found

    def _by_cluster(self, effects: Floats, level: int) -> Floats:
        """A cluster has its parent's effects, the mean of those of the units in it, and that of a crossed level's."""
        spec, dataset = self.fit.spec, self.dataset
        if level in (self.level, *spec.levels_above(self.level)):
            return effects[..., dataset.unit(level)[dataset.unit_rows(self.level)]]
        # Those that count are the units in the nearest level that holds both, or else in the group.
        common = (at for at in (self.level, *spec.levels_above(self.level)) if at in spec.levels_above(level))
        scope = next(map(dataset.unit, common), dataset.group)
        members = split_rows(scope[dataset.unit_rows(level)])
        means = np.stack([effects[..., own].mean(axis=-1) for own in members], axis=-1)
        return means[..., scope[dataset.unit_rows(self.level)]]
