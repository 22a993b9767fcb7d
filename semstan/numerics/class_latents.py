"""Latent variables in a mixture: their posterior in each class, mixed by the unit's probabilities of the classes."""

from collections.abc import Sequence

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.ir.table import Node, Spec
from semstan.numerics.classes import class_probabilities
from semstan.numerics.latents import latent_posterior, plausible_values
from semstan.numerics.membership import in_class


def latent_moments(
    spec: Spec, values: Floats, dataset: Dataset, nodes: Sequence[Node], tolerance: float
) -> tuple[Floats, Floats]:
    """The means and variances of some variables of one level, with or without classes: draws × units × nodes."""
    level, views = nodes[0].level, (in_class(spec, dataset, k) for k in range(spec.classes))
    each = [
        latent_posterior(spec, values, view, nodes, covariances=False, tolerance=tolerance)[level] for view in views
    ]
    if spec.classes == 1:
        return each[0].mean, each[0].variance
    shares = class_probabilities(spec, values, dataset, tolerance)[..., class_units(spec, dataset, level), None]
    mean = mixed([own.mean for own in each], shares)
    return mean, mixed([own.variance + np.square(own.mean - mean) for own in each], shares)


def latent_draws(
    spec: Spec, values: Floats, dataset: Dataset, nodes: Sequence[Node], rng: np.random.Generator, tolerance: float
) -> dict[Node, Floats]:
    """A joint draw, in a class that is drawn first: draws × units."""
    views = (in_class(spec, dataset, k) for k in range(spec.classes))
    each = [plausible_values(spec, values, view, nodes, rng, tolerance) for view in views]
    if spec.classes == 1:
        return each[0]
    drawn = drawn_classes(class_probabilities(spec, values, dataset, tolerance), rng)
    return {
        node: chosen([own[node] for own in each], drawn[:, class_units(spec, dataset, node.level)]) for node in nodes
    }


def class_units(spec: Spec, dataset: Dataset, level: int) -> Ints:
    """For each unit of a level, the unit whose class it has."""
    return dataset.unit(spec.class_level)[dataset.unit_rows(level)]


def mixed(by_class: Sequence[Floats], shares: Floats) -> Floats:
    """`shares` are draws × classes × ..."""
    return np.sum([own * shares[:, k] for k, own in enumerate(by_class)], axis=0)


def chosen(by_class: Sequence[Floats], drawn: Ints) -> Floats:
    return np.select([drawn == k for k in range(len(by_class))], by_class)


def drawn_classes(shares: Floats, rng: np.random.Generator) -> Ints:
    """Draws × units, from draws × classes × units."""
    return (rng.random(shares[:, :1].shape) > shares[:, :-1].cumsum(axis=1)).sum(axis=1)
