"""The latents' correlations with everything else, estimated through their indicators."""

from collections import Counter

import numpy as np

from semstan.analysis.starts.moments import LevelMoments
from semstan.arrays import Floats
from semstan.ir.table import Node, Spec

type Indicators = dict[Node, int]  # each with the row of its loading

STRONGEST, UNINFORMED = 0.95, 0.7


def indicators(spec: Spec, moments: LevelMoments, given: Floats) -> dict[Node, Indicators]:
    """What measures each latent: its loadings or, for a phantom without any, the paths that leave it."""
    latents = [node for node in spec.latent_nodes if node.level == moments.level]
    found: dict[str, dict[Node, Indicators]] = {op: {latent: {} for latent in latents} for op in ("=~", "~")}
    for node, paths in moments.paths.items():
        for row, parent in paths:
            if parent in found["~"] and given[row] != 0:
                found[spec.rows[row].op][parent][node] = row
    random = {row.random for row in spec.rows if row.random}
    ordered = {latent: dict(sorted(own.items(), key=lambda item: item[1])) for latent, own in found["=~"].items()}
    return {latent: own or ({} if latent.name in random else found["~"][latent]) for latent, own in ordered.items()}


def add_latents(moments: LevelMoments, measures: dict[Node, Indicators], given: Floats) -> set[Node]:
    """Fill in the latents, the lowest order first. Returns those with fixed loadings only, whose SD is then known."""
    waiting = {latent: own for latent, own in measures.items() if own}
    shared = Counter(node for own in measures.values() for node in own)
    weighted: set[Node] = set()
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
        weighted |= set(fixed)
        waiting = {latent: own for latent, own in waiting.items() if latent not in ready}
    return weighted


def principal_axis(correlation: Floats) -> Floats:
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
    standardized = principal_axis(block)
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

    # A fixed path into an indicator is not the latent's doing: a change score is the later less the earlier.
    contrasts = np.eye(len(moments.sd))[places]
    for contrast, node, own_sd in zip(contrasts, nodes, sd, strict=True):
        for row, parent in moments.paths[node]:
            if parent not in waiting and not np.isnan(given[row]):
                contrast[moments.place[parent]] -= given[row] * moments.predictor_sd(parent) / own_sd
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
