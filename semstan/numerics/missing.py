"""Posterior predictive draws of the outcomes that a dataset lacks."""

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.families import Ordinal
from semstan.ir.table import BETWEEN, Node, Spec
from semstan.numerics.latents import plausible_values
from semstan.numerics.structure import Structure, lookup, structure, unit_of_rows, unit_rows


def draw_missing(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> dict[str, Floats]:
    """Each outcome that has holes (..., rows), coded as in `dataset`, filled by one joint draw given the rest."""
    models = [structure(spec, group) for group in range(spec.n_groups)]
    gaps = {node: None for model in models for node in model.outcomes if np.isnan(dataset.column(node.name)).any()}
    nodes = [*gaps, *(part for node in gaps for part in models[0].between_part(node))]
    drawn = plausible_values(spec, values, dataset, nodes, rng)
    found = {}
    for node in gaps:
        rows = unit_rows(dataset, node.level)
        column = np.full((*values.shape[:-1], len(rows)), np.nan)
        for group, model in enumerate(models):
            own = np.flatnonzero(dataset.group[rows] == group)
            if node in model.outcomes:
                between = [drawn[part][..., unit_of_rows(dataset, BETWEEN)[own]] for part in model.between_part(node)]
                column[..., own] = _observed(model, node, values, drawn[node][..., own], between, rng)
        data = dataset.column(node.name)
        found[node.name] = np.where(np.isnan(data), column[..., unit_of_rows(dataset, node.level)], data)
    return found


def _observed(
    model: Structure, node: Node, values: Floats, own: Floats, between: list[Floats], rng: np.random.Generator
) -> Floats:
    if node in model.continuous_causes:
        return own
    whole = sum(between, own)
    if node not in model.families:
        return whole
    response = model.response(node, lookup(values), whole)
    if node in model.latent_responses:
        return Ordinal.category(whole, response.thresholds)
    return model.families[node].draw(rng, response)
