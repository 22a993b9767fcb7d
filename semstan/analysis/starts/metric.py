"""The SD and the direction that the model's restrictions give each latent and each latent response."""

from dataclasses import dataclass, field
from math import copysign, isnan, sqrt

import numpy as np

from semstan.analysis.starts.factors import Indicators, add_latents, indicators
from semstan.analysis.starts.moments import LevelMoments
from semstan.analysis.starts.restrictions import Restrictions
from semstan.ir.table import Node, Spec

WEAKEST_MARKER = 0.15  # a weaker one would send the other loadings off towards infinity
UNMEASURED = 0.3  # the SD of a random slope, as a share of its typical scale


def place_latents(spec: Spec, all_moments: list[LevelMoments], restrictions: Restrictions) -> None:
    """Add the latents to the moments. A latent whose scale comes by a tie waits for the one that it is tied to."""
    tied: dict[int | None, float] = {}
    waiting = []
    for moments in all_moments:
        measures = indicators(spec, moments, restrictions.given)
        weighted = add_latents(moments, measures, restrictions.given)
        for node, own in measures.items():
            waiting.append(_Latent(spec, moments, restrictions, node, own, node in weighted, tied))
    _size_responses(spec, all_moments, restrictions)
    while waiting:
        pending = {(latent.moments.group, latent.node) for latent in waiting}
        ready = [each for each in waiting if not any((each.moments.group, node) in pending for node in each.own)]
        settled = {id(latent) for latent in ready if latent.settle()}
        if not settled:
            first = (ready or waiting)[0]
            first.settle(anyway=True)
            settled = {id(first)}
        waiting = [latent for latent in waiting if id(latent) not in settled]


def _size_responses(spec: Spec, all_moments: list[LevelMoments], restrictions: Restrictions) -> None:
    """A latent response's SD follows from its noise and its explained share. Its cluster part is scaled alike."""
    growth: dict[tuple[int, str], float] = {}
    for moments in all_moments:
        for node in moments.cuts:
            place, row = moments.place[node], moments.system[node].variance
            if spec.is_cluster_part(node):
                moments.sd[place] *= growth[moments.group, node.name]
                continue
            variance = 1.0 if row is None or isnan(restrictions.given[row]) else restrictions.given[row]
            sd = spec.family(node.name).noise_sd * sqrt(variance / (1 - moments.explained(node)))
            growth[moments.group, node.name], moments.sd[place] = sd / moments.sd[place], sd


@dataclass
class _Latent:
    """`tied` is shared by all, and collects the loadings that are settled, by parameter."""

    spec: Spec
    moments: LevelMoments
    restrictions: Restrictions
    node: Node
    own: Indicators
    is_weighted: bool
    tied: dict[int | None, float]
    earlier_sd: dict[Node, float] = field(init=False)

    def __post_init__(self) -> None:
        self.earlier_sd = {node: self._sd(node) for node in self.own}

    def _sd(self, node: Node) -> float:
        return float(self.moments.sd[self.moments.place[node]])

    def settle(self, anyway: bool = False) -> bool:
        loadings = {row: self._loading(node) for node, row in self.own.items()}
        sd = self._signed_sd(loadings) or (anyway and self._direction(loadings) * self._sd(self.node))
        if sd:
            self.moments.sd[self.moments.place[self.node]] = sd
            for node, row in self.own.items():
                self.tied.setdefault(self.spec.rows[row].parameter, loadings[row] * self._sd(node) / sd)
        return bool(sd)

    def _loading(self, node: Node) -> float:
        """Standardized, and net of the indicator's other predictors."""
        moments = self.moments
        parents = list(dict.fromkeys(moments.place[parent] for _, parent in moments.paths[node]))
        weights = moments.regression(parents, moments.correlation[moments.place[node], parents])
        return float(weights[parents.index(moments.place[self.node])])

    def _signed_sd(self, loadings: dict[int, float]) -> float | None:
        if self.is_weighted:
            return self._sd(self.node) * float(np.mean([self._sd(node) / sd for node, sd in self.earlier_sd.items()]))
        given = self.restrictions.given
        marked = self._matching(loadings, {row: given[row] for row in loadings if not isnan(given[row])})
        parameters = {row: self.spec.rows[row].parameter for row in loadings if self.spec.rows[row].free}
        by_ties = self._matching(loadings, {row: self.tied[own] for row, own in parameters.items() if own in self.tied})
        by_loadings = by_ties or marked or self._summing(loadings)
        row = self.moments.system[self.node].variance
        if row is not None and given[row] > 0 and not (marked and self.moments.paths[self.node]):
            size = sqrt(given[row] / (1 - self.moments.explained(self.node)))
            return copysign(size, by_loadings or self._direction(loadings))
        return by_loadings or self._by_fixed_path() or (None if self.own else UNMEASURED * self._sd(self.node))

    def _matching(self, loadings: dict[int, float], known: dict[int, float]) -> float | None:
        """The SD at which the estimated loadings come closest to those that are known."""
        per_sd = {row: value / self._sd(self.spec.rows[row].outcome) for row, value in known.items() if value}
        if not per_sd:
            return None
        length = sqrt(sum(value**2 for value in per_sd.values()))
        along = sum(loadings[row] * value for row, value in per_sd.items()) / length
        return copysign(max(abs(along), WEAKEST_MARKER), along) / length

    def _summing(self, loadings: dict[int, float]) -> float | None:
        """The SD at which the loadings satisfy a constraint on their sum."""
        holders: dict[int | None, list[int]] = {}
        for row in loadings:
            holders.setdefault(self.spec.rows[row].parameter, []).append(row)
        for constraint in self.spec.constraints:
            terms = [(constraint.parameter, 1.0), *((parameter, -weight) for parameter, weight in constraint.weights)]
            if constraint.constant and all(parameter in holders for parameter, _ in terms):
                rows = [(holders[parameter][0], weight) for parameter, weight in terms]
                sizes = [(loadings[row], weight * self._sd(self.spec.rows[row].outcome)) for row, weight in rows]
                total = sum(loading * size for loading, size in sizes)
                least = 0.05 * sum(abs(size) for _, size in sizes)
                return copysign(max(abs(total), least), total) / constraint.constant
        return None

    def _by_fixed_path(self) -> float | None:
        """A composite takes its scale from a fixed path into it."""
        moments, given = self.moments, self.restrictions.given
        for row, parent in moments.paths[self.node]:
            if self.spec.rows[row].op == "~" and abs(given[row]) > 0 and self.own:
                correlation = moments.correlation[moments.place[self.node], moments.place[parent]]
                return given[row] * moments.predictor_sd(parent) / copysign(max(abs(correlation), 0.3), correlation)
        return None

    def _direction(self, loadings: dict[int, float]) -> float:
        """The side that bounds on the loadings ask for, or else that on which the first is positive."""
        lower, upper = self.restrictions.lower, self.restrictions.upper
        signed = {row: value * copysign(1, self._sd(self.spec.rows[row].outcome)) for row, value in loadings.items()}
        votes = sum(value * (int(lower[row] >= 0) - int(upper[row] <= 0)) for row, value in signed.items())
        return copysign(1.0, votes or next(iter(signed.values()), 1.0))
