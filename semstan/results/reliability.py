"""McDonald's omega: the share of a sum score's variance that is due to one factor."""

from dataclasses import replace

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError, one_of
from semstan.ir.families import Ordinal, predicting_values
from semstan.ir.table import Node, Spec
from semstan.numerics.equations import response_of
from semstan.numerics.moments import ImpliedMoments, summed_moments
from semstan.numerics.series.form import is_series
from semstan.numerics.sum_scores import (
    NODES,
    Score,
    count_score,
    linear_score,
    ordinal_score,
    smooth_score,
    sum_variances,
)
from semstan.planning.structure import structure_of
from semstan.results.fitted import Fitted
from semstan.results.implied import moments_in_batches
from semstan.results.intervals import labelled, with_prob
from semstan.results.quantities import place
from semstan.results.subscales import Subscale, subscales

SERIES_DRAWS = 1000  # where an observed sum needs a series for each pair of items

type Moments = dict[tuple[int, int], ImpliedMoments]  # by group and level


def reliability(fit: Fitted, prob: float, scale: str) -> pd.DataFrame:
    """Omega over the sum's whole implied variance, which for a general factor is omega hierarchical."""
    if is_series(fit.spec):
        raise SemstanError(
            "Omega is not available with lags or random variances. fit.r_squared() has each item's share."
        )
    spec, found = fit.spec, subscales(fit)
    observed = one_of(scale, ["observed", "latent"], "a scale of reliability") == "observed"
    if not found:
        raise SemstanError("Reliability needs a factor with observed indicators, and this model has none.")
    for name in (node.name for each in found for node in each.signs):
        if (owner := spec.owners.get(name, name)) in spec.outcome_logits:
            raise SemstanError(
                f"Omega is not defined for {owner}, a {spec.families[owner]} indicator with several linear predictors. "
                "fit.test_information() says how precisely each factor is measured."
            )
        if not observed and spec.family(name).ordinal and not spec.family(name).cumulative:
            raise SemstanError(
                f'{name} is a {spec.families[name]} item, and has no latent response. Use scale="observed".'
            )
    discrete = [not all(spec.family(node.name).additive for node in each.signs) for each in found]
    step = max(fit.n_draws // SERIES_DRAWS, 1) if observed and any(discrete) else 1
    batches, done = [], 0
    loadings = []  # draws × items, for a factor with variance 1
    for each in found:
        sd = np.sqrt(fit.scales.variance[each.group][each.factor])
        loadings.append(np.column_stack([(sd * loading)[:, ::step].ravel() for loading in each.loadings.values()]))
    for values, moments in moments_in_batches(fit, step):
        draws, done = slice(done, done + len(values)), done + len(values)
        pairs = zip(found, loadings, strict=True)
        batches.append([_omega(spec, each, own[draws], values, moments, observed) for each, own in pairs])
    keys = [{"factor": each.factor.name} | place(spec, each.group, each.factor.level) for each in found]
    notes = [
        {
            "items": len(each.signs),
            "reversed": ", ".join(node.name for node, sign in each.signs.items() if sign < 0),
            "left_out": ", ".join(each.left_out),
            "scale": "latent response" if is_discrete and not observed else "observed",
        }
        for each, is_discrete in zip(found, discrete, strict=True)
    ]
    return with_prob(labelled(keys, list(np.hstack(batches)), prob, list(keys[0])).join(pd.DataFrame(notes)), prob)


def _omega(
    spec: Spec, subscale: Subscale, loadings: Floats, values: Floats, implied: Moments, observed: bool
) -> Floats:
    """One subscale's omega in each draw. Within clusters, both variances leave out the between level's."""
    names, group, level = [node.name for node in subscale.loadings], subscale.group, subscale.factor.level
    signs = np.array([subscale.signs[node] for node in subscale.loadings])
    own = _covariance(implied[group, level], names)
    if any(blurred := [node in subscale.blurred for node in subscale.loadings]):
        # Their main loading alone can claim more than the whole variance, as those on correlated factors offset it.
        with_factor = _covariance(implied[group, level], [subscale.factor.name, *names])[:, 0]
        loadings = np.where(blurred, with_factor[:, 1:] / np.sqrt(with_factor[:, :1]), loadings)
    if not observed or all(spec.family(name).additive for name in names):
        return (loadings @ signs) ** 2 / (own @ signs @ signs)
    above = sum((_covariance(implied[group, higher], names) for higher in spec.levels_above(level)), 0 * own)
    covs = np.stack([above, above + loadings[:, :, None] * loadings[:, None, :], above + own])
    whole = np.zeros((len(covs), len(names)))
    whole[-1] = [not spec.is_cluster_part(Node(name, level)) for name in names]
    scores = [_score(spec, group, spec.node(name), values, implied) for name in names]
    clusters, common, total = sum_variances(scores, signs, covs, whole)
    return (common - clusters) / (total - clusters)


def _covariance(moments: ImpliedMoments, names: list[str]) -> Floats:
    """The items' implied covariance at one level, with zeros for an item that the level lacks."""
    assert moments.cov is not None
    places = {node.name: index for index, node in enumerate(moments.nodes)}
    chosen, present = np.array([places.get(name, 0) for name in names]), np.isin(names, list(places))
    return moments.cov[:, chosen[:, None], chosen] * np.outer(present, present)


def _score(spec: Spec, group: int, node: Node, values: Floats, implied: Moments) -> Score:
    model = structure_of(spec, group)
    mean, variance, explained = summed_moments(spec, implied, group, node)
    if spec.family(node.name).additive:
        return linear_score(variance)
    family, response = spec.family(node.name), response_of(model.system[node], lambda row: values[:, row], mean)
    if family.counts:
        # At an infinite mean, only the overdispersion is left of variance / mean².
        overdispersion = np.expm1(family.noise_variance(replace(response, predictor=np.full_like(mean, np.inf))))
        return count_score(mean, explained, overdispersion)
    if not isinstance(family, Ordinal):
        response = replace(response, predictor=mean + np.sqrt(explained) * NODES[:, None])
        if not family.ordinal:
            return smooth_score(explained, family.expected(response), family.variance(response))
        shares, points = family.probabilities(response), predicting_values(spec.categories[node.name])
        means = np.tensordot(points, shares, 1)
        return smooth_score(explained, means, np.tensordot(points**2, shares, 1) - means**2)
    cuts, steps = response.thresholds - mean[:, None], np.diff(predicting_values(spec.categories[node.name]))
    if family.latent_response:
        return ordinal_score(cuts, steps, variance, np.zeros((1, 1)), np.ones(1))
    sds, weights = family.normal_mixture()
    return ordinal_score(cuts, steps, explained, sds[:, None] * response.scale, weights)
