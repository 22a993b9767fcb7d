"""McDonald's omega: the share of a sum score's variance that is due to one factor."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.families import FAMILIES
from semstan.ir.table import BETWEEN, Node, Spec
from semstan.results.implied import moments_in_batches
from semstan.results.intervals import labelled
from semstan.results.quantities import place

if TYPE_CHECKING:
    from semstan.results.fit import Fit


def reliability(fit: "Fit", prob: float) -> pd.DataFrame:
    """The denominator is the sum's whole implied variance, so a general factor gets omega hierarchical."""
    spec = fit.model.spec
    scores = {key: loadings for key in _factors(spec) if (loadings := _loadings(fit, *key))}
    if not scores:
        raise SemstanError("Reliability needs a factor with observed indicators, and this model has none.")
    signs = {
        key: {node: -1.0 if np.median(draws) < 0 else 1.0 for node, draws in scores[key].items()} for key in scores
    }
    totals = _variances_of_sums(fit, signs)
    keys, omegas, notes = [], [], []
    for (group, factor), loadings in scores.items():
        sign = signs[group, factor]
        common = sum(sign[node] * draws for node, draws in loadings.items()) ** 2 * fit.scales.variance[group][factor]
        omegas.append(common.ravel() / totals[group, factor])
        discrete = any(FAMILIES[spec.families[node.name]].discrete for node in sign if node.name in spec.families)
        note = {
            "items": len(sign),
            "reversed": ", ".join(node.name for node in sign if sign[node] < 0),
            "scale": "latent response" if discrete else "observed",
        }
        keys.append({"factor": factor.name} | place(spec, group, factor.level))
        notes.append(note)
    return labelled(keys, omegas, prob, list(keys[0])).join(pd.DataFrame(notes))


def _factors(spec: Spec) -> Iterator[tuple[int, Node]]:
    return iter(dict.fromkeys((row.group, Node(row.lhs, row.level)) for row in spec.rows if row.op == "=~"))


def _loadings(fit: "Fit", group: int, factor: Node, above: tuple[Node, ...] = ()) -> dict[Node, Floats]:
    """On each observed indicator, through lower-order factors too. A random loading counts by its mean."""
    spec = fit.model.spec
    found: dict[Node, Floats] = {}
    for index, row in enumerate(spec.rows):
        if (row.op, row.group, row.lhs, row.level) != ("=~", group, *factor) or row.is_zero or row.outcome in above:
            continue
        own = fit.scales.mean[group][Node(row.random, BETWEEN)] if row.random else fit.posterior.values[..., index]
        is_factor = spec.is_latent(row.outcome)
        below = _loadings(fit, group, row.outcome, (*above, factor)) if is_factor else {row.outcome: np.ones(1)}
        for node, loading in below.items():
            found[node] = found.get(node, 0) + own * loading
    return found


def _variances_of_sums(fit: "Fit", signs: dict[tuple[int, Node], dict[Node, float]]) -> dict[tuple[int, Node], Floats]:
    batches: dict[tuple[int, Node], list[Floats]] = {key: [] for key in signs}
    for moments in moments_in_batches(fit):
        for (group, factor), sign in signs.items():
            own = moments[group, factor.level]
            assert own.cov is not None
            weights = np.array([sign.get(node, 0.0) for node in own.nodes])
            batches[group, factor].append(own.cov @ weights @ weights)
    return {key: np.concatenate(parts) for key, parts in batches.items()}
