"""Draws of rows' missing outcomes given their observed values, with the expectations that go with them."""

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.families import Ordinal
from semstan.ir.table import Node, Spec
from semstan.numerics.class_latents import chosen, drawn_classes, mixed
from semstan.numerics.classes import class_probabilities
from semstan.numerics.equations import lookup, response_of
from semstan.numerics.latents import latent_posterior, plausible_values
from semstan.numerics.membership import in_class
from semstan.planning.structure import Structure, structure_of
from semstan.results.checks.new_rows import incomplete_predictors, refuse_incomplete_predictors
from semstan.results.checks.normal_prediction import TOLERANCE
from semstan.results.checks.replicates import generated
from semstan.results.checks.units import own_outcomes

# Layers × draws × rows: a drawn value, and then its expectation, or that of being in each category, with less noise.
# After the expectation comes the probability of 0, if that has a logit.
type Layers = Floats


def predictive_draws(
    spec: Spec,
    values: Floats,
    whole: Dataset,
    count: int,
    names: list[str],
    rng: np.random.Generator,
    means: bool = True,
) -> dict[str, Layers]:
    """For the first `count` rows. Without `means`, a continuous outcome's drawn value stands for its expectation."""
    if incomplete_predictors(spec, whole) and np.isnan(whole.columns(own_outcomes(spec))).all():
        columns = generated(spec, values, whole, rng)
        return {name: known_layers(spec, name, columns[name][:, :count]) for name in names}
    refuse_incomplete_predictors(spec, whole, "Predicting from other outcomes")
    each = [_in_groups(spec, values, in_class(spec, whole, k), count, names, rng, means) for k in range(spec.classes)]
    if spec.classes == 1:
        return each[0]
    shares, unit = class_probabilities(spec, values, whole, TOLERANCE), whole.unit(spec.class_level)[:count]
    drawn, found = drawn_classes(shares, rng)[:, unit], {}
    for name in names:
        by_class = [own[name] for own in each]
        layers = np.concatenate(
            [chosen([own[:1] for own in by_class], drawn), mixed([own[1:] for own in by_class], shares[..., unit])]
        )
        found[name] = np.where(np.isnan(whole.column(name)[:count]), layers, by_class[0])
    return found


def _in_groups(
    spec: Spec, values: Floats, whole: Dataset, count: int, names: list[str], rng: np.random.Generator, means: bool
) -> dict[str, Layers]:
    """Each row under the equations of its `group`, which in a mixture is a cell."""
    data = whole.take(np.arange(count))
    asked = [one for name in names for one in (name, *spec.outcome_logits.get(name, ()))]
    nodes = [Node(name, number) for number, level in enumerate(spec.levels, 1) for name in asked if name in level]
    if means and any(spec.family(name).additive for name in names):
        levels = latent_posterior(spec, values, whole, nodes, rng, covariances=False, tolerance=TOLERANCE, rows=count)
        both = {level: np.stack([np.asarray(own.draw), own.mean]) for level, own in levels.items()}
        layers = {node: both[node.level][..., levels[node.level].nodes.index(node)] for node in nodes}
    else:
        drawn = plausible_values(spec, values, whole, nodes, rng, TOLERANCE, count)
        layers = {node: np.stack([drawn[node]] * 2) for node in nodes}
    found = {name: known_layers(spec, name, np.tile(data.column(name), (len(values), 1))) for name in names}
    for group in np.unique(data.group):
        model = structure_of(spec, int(group))
        for node in (node for node in model.outcomes if node.name in names):
            rows = np.flatnonzero((data.group == group) & np.isnan(data.column(node.name)))
            own = (node, *(logit.node for logit in model.system[node].logits))
            parts = (
                [_on_rows(layers[part], part, data)[..., rows] for part in (one, *spec.parts_above(one))] for one in own
            )
            found[node.name][..., rows] = _observed(spec, model, node, values, [np.sum(p, axis=0) for p in parts], rng)
    return found


def known_layers(spec: Spec, name: str, values: Floats) -> Layers:
    shares = [np.where(np.isnan(values), np.nan, values == code) for code in predicted_codes(spec, name)]
    return np.array([values, *([] if name in spec.categories else [values]), *shares])


def predicted_codes(spec: Spec, name: str) -> range:
    """The values whose probabilities are predicted."""
    if name in spec.categories:
        return range(1, len(spec.categories[name]) + 1)
    return range(1 if name in spec.outcome_logits else 0)


def _on_rows(both: Layers, node: Node, data: Dataset) -> Layers:
    return both if node.is_row_level else both[..., data.unit(node.level)]


def _observed(
    spec: Spec, model: Structure, node: Node, values: Floats, predictors: list[Layers], rng: np.random.Generator
) -> Layers:
    """An outcome's draws and expectations, from its normal value, latent response or linear predictors."""
    whole, logits = predictors[0], [logit[0] for logit in predictors[1:]]
    if node not in model.families:
        return whole
    family, response = model.families[node], response_of(model.system[node], lookup(values), whole[0], logits)
    if node in model.latent_responses:
        return known_layers(spec, node.name, Ordinal.category(whole[0], response.thresholds))
    shares = [
        np.exp(family.log_density(np.full(whole[0].shape, code), response)) for code in predicted_codes(spec, node.name)
    ]
    mean: Floats = whole[1] if family.additive else family.expected(response)  # on its own, or mypy takes minutes
    return np.array([family.draw(rng, response), *([] if node.name in spec.categories else [mean]), *shares])
