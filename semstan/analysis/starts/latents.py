"""The latents' correlations, estimated through their indicators, and the SD and sign that the model gives each."""

from collections import Counter
from math import copysign, isnan, sqrt

import numpy as np

from semstan.analysis.starts.moments import LevelMoments
from semstan.analysis.starts.restrictions import Restrictions
from semstan.arrays import Floats
from semstan.ir.table import Node, Spec

type Tied = dict[int | None, float]
type Indicators = dict[Node, int]  # each with the row of its loading

WEAKEST_MARKER = 0.15  # a weaker one would send the other loadings off towards infinity
UNMEASURED = 0.3  # the SD of a random slope, as a share of its typical scale
STRONGEST, UNINFORMED = 0.95, 0.7


def place_latents(spec: Spec, all_moments: list[LevelMoments], restrictions: Restrictions) -> None:
    """Add the latents to the moments. A latent whose scale comes by a tie waits for the one that it is tied to."""
    tied: Tied = {}
    waiting = []
    for moments in all_moments:
        measures = _indicators(moments, restrictions.given)
        _add_latents(moments, measures, restrictions.given)
        waiting += [_Latent(moments, restrictions, node, own, tied) for node, own in measures.items()]
    _size_responses(spec, all_moments, restrictions)
    while waiting:
        pending = {(latent.moments.group, latent.node) for latent in waiting}
        ready = [each for each in waiting if not any((each.moments.group, node) in pending for node in each.own)]
        settled = {latent for latent in ready if latent.settle()}
        if not settled:
            settled = {first := (ready or waiting)[0]}
            first.settle(anyway=True)
        waiting = [latent for latent in waiting if latent not in settled]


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
            sd, moments.cuts[node] = spec.family(node.name).threshold_starts(
                moments.cuts[node], moments.explained(node)
            )
            sd *= sqrt(variance)
            growth[moments.group, node.name], moments.sd[place] = sd / moments.sd[place], sd


class _Latent:
    """A latent with its `own` indicators. `tied` is shared by all, and collects the settled loadings by parameter."""

    def __init__(
        self, moments: LevelMoments, restrictions: Restrictions, node: Node, own: Indicators, tied: Tied
    ) -> None:
        self.spec, self.moments, self.restrictions = moments.spec, moments, restrictions
        self.node, self.own, self.tied, self._sd = node, own, tied, moments.sd_of
        self.earlier_sd = {indicator: self._sd(indicator) for indicator in own}
        self.is_weighted = bool(own) and not np.isnan(restrictions.given[list(own.values())]).any()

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
        first = {self.spec.rows[row].parameter: row for row in reversed(loadings)}
        for constraint in self.spec.constraints:
            terms = [(constraint.parameter, 1.0), *((parameter, -weight) for parameter, weight in constraint.weights)]
            if constraint.constant and all(parameter in first for parameter, _ in terms):
                rows = [(first[parameter], weight) for parameter, weight in terms]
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


def _indicators(moments: LevelMoments, given: Floats) -> dict[Node, Indicators]:
    """What measures each latent: its loadings or, for a phantom without any, the paths that leave it."""
    spec, latents = moments.spec, list(moments.place)[len(moments.observed) :]
    found: dict[str, dict[Node, Indicators]] = {op: {latent: {} for latent in latents} for op in ("=~", "~")}
    for node, paths in moments.paths.items():
        for row, parent in paths:
            if parent in found["~"] and given[row] != 0 and parent not in moments.residuals:
                found[spec.rows[row].op][parent][node] = row
    random = {row.random for row in spec.rows if row.random}
    ordered = {latent: dict(sorted(own.items(), key=lambda item: item[1])) for latent, own in found["=~"].items()}
    return {latent: own or ({} if latent.name in random else found["~"][latent]) for latent, own in ordered.items()}


def _add_latents(moments: LevelMoments, measures: dict[Node, Indicators], given: Floats) -> None:
    """Fill in the correlations, the lowest order first, and the SDs of the latents whose loadings are all fixed."""
    waiting = {latent: own for latent, own in measures.items() if own}
    shared = Counter(node for own in measures.values() for node in own)
    while waiting:
        ready = {latent: own for latent, own in waiting.items() if not own.keys() & waiting.keys()}
        ready = ready or dict([next(iter(waiting.items()))])
        fixed = {latent: own for latent, own in ready.items() if not np.isnan(given[list(own.values())]).any()}
        if fixed:
            _add_weighted(moments, fixed, given, set(waiting))
        pure = {latent: [node for node in own if shared[node] == 1] for latent, own in ready.items()}
        done = list(fixed)
        for latent in sorted(ready, key=lambda latent: (len(pure[latent]) < 2, -len(ready[latent]))):
            if latent not in fixed:
                own = pure[latent] if len(pure[latent]) >= 2 else list(ready[latent])
                _add_factor(moments, latent, own, [other for other in done if ready[other].keys() & own])
                _orient(moments, latent, ready[latent], given)
                done.append(latent)
        waiting = {latent: own for latent, own in waiting.items() if latent not in ready}


def _principal_axis(correlation: Floats) -> Floats:
    """The standardized loadings of one common factor."""
    reduced = correlation - np.eye(len(correlation))
    communalities = np.abs(reduced).max(axis=1)
    if communalities.max() < 1e-6:
        return np.full(len(reduced), UNINFORMED)
    for _ in range(3):
        np.fill_diagonal(reduced, communalities)
        values, vectors = np.linalg.eigh(reduced)
        communalities = np.minimum(values[-1] * vectors[:, -1] ** 2, STRONGEST**2)
    return np.copysign(np.sqrt(communalities * max(1.0, 0.1 / communalities.max())), vectors[:, -1])


def _add_factor(moments: LevelMoments, latent: Node, own: list[Node], earlier: list[Node]) -> None:
    """A factor of its indicators' residuals on the `earlier` factors that they measure, as in a bifactor model."""
    places = [moments.place[node] for node in own]
    rows = moments.correlation[places]
    if earlier:
        others = [moments.place[node] for node in earlier]
        weights = np.array([moments.regression(others, row[others]) for row in rows])
        rows = rows - weights @ moments.correlation[others]
    block = rows[:, places]
    sd = np.sqrt(np.diag(block).clip(0.1))
    block = (block / np.outer(sd, sd)).clip(-1, 1)
    np.fill_diagonal(block, 1.0)
    standardized = _principal_axis(block)
    loadings, weights = standardized * sd, standardized / (1 - standardized**2) / sd
    correlations = (weights @ rows / (weights @ loadings)).clip(-0.9, 0.9)
    correlations[places] = loadings
    _set_correlations(moments, [moments.place[latent]], correlations[None])


def _orient(moments: LevelMoments, latent: Node, own: Indicators, given: Floats) -> None:
    """Reflect a factor to agree with its fixed loadings, or else with its first, for higher orders to build on."""
    place = moments.place[latent]
    known = {node: given[row] for node, row in own.items() if not np.isnan(given[row])} or {next(iter(own)): 1.0}
    if sum(np.sign(value) * moments.correlation[place, moments.place[node]] for node, value in known.items()) < 0:
        _set_correlations(moments, [place], -moments.correlation[[place]])


def _add_weighted(moments: LevelMoments, measures: dict[Node, Indicators], given: Floats, waiting: set[Node]) -> None:
    """Latents with fixed loadings, such as growth factors, are weighted sums of their indicators, less the error."""
    nodes = list(dict.fromkeys(node for own in measures.values() for node in own))
    places = [moments.place[node] for node in nodes]
    sd = moments.sd[places]
    loadings = np.array([[given[own[node]] if node in own else 0 for own in measures.values()] for node in nodes])
    lengths = np.linalg.norm(loadings / sd[:, None], axis=0)
    weights = np.linalg.pinv(loadings / sd[:, None] / lengths) / lengths[:, None]

    # Fixed paths into an indicator are subtracted first: a change score is the later value less the earlier.
    contrasts = np.eye(len(moments.sd))[places]
    for contrast, node in zip(contrasts, nodes, strict=True):
        for row, parent in moments.paths[node]:
            if parent not in waiting and not np.isnan(given[row]):
                contrast[moments.place[parent]] -= moments.standardized(given[row], parent, node)
    among = contrasts @ moments.correlation @ contrasts.T
    error = np.full(len(nodes), np.clip(0.9 * np.linalg.eigvalsh(among)[0], 0.0, 0.5))
    for index, node in enumerate(nodes):
        variance = moments.system[node].variance
        fixed = 0.0 if variance is None else given[variance]
        if node not in moments.cuts and not np.isnan(fixed):
            error[index] = min(fixed / sd[index] ** 2, 0.9 * among[index, index])

    with_all = weights @ contrasts @ moments.correlation
    with_all[:, places] -= weights * error
    cov = weights @ (among - np.diag(error)) @ weights.T
    latent_sd = np.sqrt(np.maximum(np.diag(cov), 0.02 * (weights**2).sum(axis=1)))
    latents = [moments.place[latent] for latent in measures]
    with_all[:, latents] = cov / latent_sd
    _set_correlations(moments, latents, (with_all / latent_sd[:, None]).clip(-1, 1))
    moments.sd[latents] = latent_sd


def _set_correlations(moments: LevelMoments, places: list[int], correlations: Floats) -> None:
    moments.correlation[places] = correlations
    moments.correlation[:, places] = correlations.T
    moments.correlation[places, places] = 1.0
