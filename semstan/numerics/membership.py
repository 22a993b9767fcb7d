"""A mixture's multinomial logit, averaged over any missing values of its covariates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.ir.table import Node, Spec
from semstan.numerics.batches import chunks, root
from semstan.numerics.completed import Completed
from semstan.numerics.equations import linear_predictor, lookup
from semstan.numerics.latents import latent_posterior
from semstan.numerics.rules import unit_rule
from semstan.planning.structure import structure_of, structures_of

NODES = 19, 11, 7, 5, 3  # on each axis, by the number of incomplete covariates
TOLERANCE = 1e-4  # of the integrals behind those covariates' distribution


class Informed(NamedTuple):
    """The model that says what the missing covariates may be, its values (draws × rows), and the class to take."""

    spec: Spec
    values: Floats
    latent_class: int = 0


def in_class(spec: Spec, dataset: Dataset, latent_class: int) -> Dataset:
    """The data with every unit in one class: its `group` is its cell, so code that knows no classes can take them."""
    return replace(dataset, group=dataset.group * spec.classes + latent_class)


def log_sum(terms: Floats, axis: int) -> Floats:
    top = terms.max(axis=axis, keepdims=True).clip(np.finfo(float).min)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(terms - top).sum(axis=axis)) + top.squeeze(axis)


def predictors_of_class(spec: Spec) -> list[Node]:
    assert spec.membership is not None
    equations = (structure.system[spec.membership] for structure in structures_of(spec))
    return list(dict.fromkeys(node for equation in equations for node in equation.parents))


def is_uncertain(spec: Spec, dataset: Dataset) -> bool:
    """Whether some units' predictors of class are not all known."""
    return any(spec.is_split(node.name) or not dataset.is_complete(node.name) for node in predictors_of_class(spec))


def log_shares(spec: Spec, values: Floats, dataset: Dataset, informed: Informed | None = None) -> Floats:
    """Draws × classes × units, or × 1 if all are alike. Only `is_uncertain` data need to be `informed`.

    A continuous covariate that is missing counts as normal, with its mean and covariance given what is known. That is
    exact unless it also predicts a non-normal outcome, or is in a product.
    """
    rows = dataset.unit_rows(spec.class_level)
    if informed is None or not is_uncertain(spec, dataset):
        return _log_softmax(spec, values, dataset.group[rows], lambda node: dataset.column(node.name)[rows])
    if not spec.categorical:
        return _averaged(spec, values, dataset, informed)
    completed = Completed(informed.spec, in_class(spec, dataset, informed.latent_class))
    shares = completed.shares(informed.spec, informed.values, TOLERANCE)
    copies = replace(completed.dataset, group=completed.dataset.group // spec.classes)
    each = _averaged(spec, values, copies, informed._replace(spec=replace(informed.spec, categorical=())))
    with np.errstate(divide="ignore"):
        return completed.units.log_sum(each + np.log(shares)[:, None])


def _averaged(spec: Spec, values: Floats, dataset: Dataset, informed: Informed) -> Floats:
    level, nodes = spec.class_level, predictors_of_class(spec)
    rows = dataset.unit_rows(level)
    columns = {n: np.full(len(rows), np.nan) if spec.is_split(n.name) else dataset.column(n.name)[rows] for n in nodes}
    unknown = [node for node in nodes if np.isnan(columns[node]).any()]
    found = _log_softmax(spec, values, dataset.group[rows], lambda node: np.nan_to_num(columns[node]))
    if not unknown:
        return found
    lacking = np.asarray(np.isnan(np.array([columns[node] for node in unknown])).any(axis=0))
    some = in_class(spec, dataset.take(np.flatnonzero(lacking[dataset.unit(level)])), informed.latent_class)
    points, log_weights = unit_rule(NODES[min(len(unknown), len(NODES)) - 1], len(unknown))
    log_weights = log_weights - (points**2).sum(axis=1) / 2
    log_weights -= log_sum(log_weights, axis=0)
    for draws in chunks(len(values), int(lacking.sum()) * log_weights.size * spec.classes, 2**22):
        given = latent_posterior(informed.spec, informed.values[draws], some, unknown, tolerance=TOLERANCE)[level]
        assert given.cov is not None
        drawn = given.mean[..., None] + root(given.cov) @ points.T  # draws × units × covariates × nodes
        at = {node: column[lacking] for node, column in columns.items()}
        at |= dict(zip(given.nodes, drawn.transpose(2, 3, 0, 1), strict=True))
        each = _log_softmax(spec, values[draws], dataset.group[rows][lacking], at.__getitem__)
        found[draws, :, lacking] = log_sum(each + log_weights[:, None, None, None], axis=0)
    return found


def _log_softmax(spec: Spec, values: Floats, group: Ints, value: Callable[[Node], Any]) -> Floats:
    """The classes are the last axis but one."""
    assert spec.membership is not None
    logits: list[Floats] = [np.zeros((len(values), 1))] * spec.classes
    for cell in range(spec.n_groups):
        own = linear_predictor(structure_of(spec, cell).system[spec.membership], lookup(values), value)
        k = spec.class_of(cell)
        logits[k] = logits[k] + (np.where(group == spec.group_of(cell), own, 0.0) if spec.user_groups else own)
    stacked = np.stack(np.broadcast_arrays(*logits), axis=-2)
    return stacked - log_sum(stacked, axis=-2)[..., None, :]
