"""Numbering a posterior's classes by size, and saying where labels were left as Stan made them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.inference.mixture.relabelling import class_orders, reordered
from semstan.inference.posterior import Posterior
from semstan.ir.classes import exchangeable
from semstan.ir.table import Spec
from semstan.numerics.classes import class_sizes

MOST_DRAWS = 400  # from which sizes are taken, where each unit has probabilities of its own
# Sizes that differ by less than so many posterior SDs keep their order at the mode, which no seed changes.
TIED = 0.15
RARE = 0.01  # of the draws

UNLABELLED = "An untuned or edited run leaves the classes as Stan labelled them, so they are not numbered by size."
SWITCHED = (
    "The classes switch labels {}. That fits equally well, so more draws won't help, and an average over the labels "
    "means nothing. Let semstan relabel the draws, which it does without tuned=False and code=, or tell the classes "
    "apart by a constraint such as a < b."
)


def drawn_sizes(spec: Spec, values: Floats, dataset: Dataset, groups: tuple[int, ...]) -> tuple[Floats, int]:
    """The classes' shares of these groups at some draws (chain × draw × class), and the number of their units."""
    if len(groups) < spec.n_user_groups:
        dataset = dataset.take(np.flatnonzero(np.isin(dataset.group, groups)))
    if spec.user_groups or any(spec.is_membership(row) and row.op == "~" for row in spec.rows):
        values = values[:, :: 1 + 2 * (values[..., 0].size // (2 * MOST_DRAWS))]  # odd, since NUTS alternates sides
    return class_sizes(spec, values, dataset), len(dataset.unit_rows(spec.class_level))


def numbered_by_size(spec: Spec, dataset: Dataset, posterior: Posterior) -> Posterior:
    """For relabelled draws. Sampled latents have one value whatever the class, and so stay as they are."""
    for exchange in exchangeable(spec):
        own, order = list(exchange.classes), np.arange(spec.classes)
        sizes = drawn_sizes(spec, posterior.values, dataset, exchange.groups)[0][..., own]
        handicap = TIED * sizes.std(axis=(0, 1)).cumsum()
        order[own] = order[own][np.argsort(handicap - sizes.mean(axis=(0, 1)), kind="stable")]
        parts = {"values": posterior.values, "mode": posterior.mode, "starts": posterior.starts}
        moved = {name: reordered(spec, part, {exchange: order}) for name, part in parts.items() if part is not None}
        posterior = replace(posterior, values=moved["values"], mode=moved.get("mode"), starts=moved.get("starts"))
    return posterior


def is_labelled(posterior: Posterior) -> bool:
    return posterior.tuned and not posterior.edited


def switched_labels(spec: Spec, values: Floats) -> Iterator[str]:
    """For draws that were not relabelled."""
    if orders := list(class_orders(spec, values, values[0, -1]).values()):
        labels = np.concatenate(orders, axis=-1)
        usual = np.median(labels, axis=1, keepdims=True)
        if (labels != usual).any(axis=-1).mean() > RARE:
            yield SWITCHED.format("within chains")
        elif (usual != usual[0]).any():
            yield SWITCHED.format("between chains")
