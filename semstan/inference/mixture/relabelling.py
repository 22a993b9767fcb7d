"""One labelling for all draws, among the classes that the text does not tell apart.

Each draw takes the permutation that brings its classes nearest to a normal distribution for each, and those are fitted
to the relabelled draws in turn (Celeux 1998). No likelihood is evaluated, so the cost does not grow with the data.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semstan.analysis.priors.coordinates import basis_of, coefficient_coordinates
from semstan.analysis.signs import reflections
from semstan.arrays import Floats, Ints
from semstan.ir.classes import Exchange, exchangeable, relabelled, slots_of
from semstan.ir.prior import Basis
from semstan.ir.shared import shared
from semstan.ir.table import Spec
from semstan.numerics.membership import log_sum
from semstan.planning.structure import kept_with_spec

MOST_STEPS = 20
FEWEST_DRAWS = 8  # from which the classes' spreads are estimated; fewer go by the reference alone

type Orders = dict[Exchange, Ints]  # of each draw: the old class that takes each place


class Features(NamedTuple):
    """What differs between classes, as (..., classes, features): the parameters of their equations, and of `shares`."""

    equations: Floats
    shares: Floats


def class_features(spec: Spec, values: Floats, groups: Sequence[int]) -> Features:
    """They change with a class's label in nothing but their place, and don't depend on a covariate's origin."""
    centring, turning = _coordinates(spec)
    found = coefficient_coordinates(shared(centring), values)
    found[..., turning] = np.abs(found[..., turning])
    slots = slots_of(spec, groups)
    found = np.concatenate([found, np.zeros((*values.shape[:-1], 1))], axis=-1)  # a row that a class lacks is 0
    equations, shares = [], []
    for own in slots:
        row, column = spec.rows[own.max()], found[..., own]
        if spec.is_membership(row):
            centre = log_sum(column, axis=-1) if row.op == "~1" else column.mean(axis=-1)
            shares.append(column - centre[..., None])
        elif len({None if index < 0 else (spec.rows[index].parameter, spec.rows[index].value) for index in own}) > 1:
            equations.append(np.log(column) if (row.is_variance or row.is_extra) and (column > 0).all() else column)
    empty = np.empty((*values.shape[:-1], spec.classes, 0))
    return Features(*(np.stack(own, axis=-1) if own else empty for own in (equations, shares)))


@kept_with_spec
def _coordinates(spec: Spec) -> tuple[Spec, list[int]]:
    """A basis that only centres, and the rows whose sign is arbitrary."""
    turning = sorted({index for turn in reflections(spec) for index in turn.rows})
    return replace(spec, basis=Basis(basis_of(spec).means)), turning


def class_orders(spec: Spec, values: Floats, reference: Floats) -> Orders:
    """For chain × draw × row, under the labels of the `reference` values."""
    flat, found = np.vstack([values.reshape(-1, values.shape[-1]), reference]), {}
    for exchange in exchangeable(spec):
        own = list(exchange.classes)
        features = np.concatenate(class_features(spec, flat, exchange.groups), axis=-1)[:, own]
        order = np.tile(np.arange(spec.classes), (len(flat) - 1, 1))
        order[:, own] = np.array(own)[_orders(features[:-1], features[-1], values.shape[1])]
        found[exchange] = order.reshape(*values.shape[:-1], spec.classes)
    return found


def reordered(spec: Spec, values: Floats, orders: Orders) -> Floats:
    for exchange, order in orders.items():
        values = relabelled(spec, values, order, exchange.groups)
    return values


def assignments(costs: Floats) -> Ints:
    """For (..., old, new), the old class that takes each new place at the least total cost."""
    found = costs.argmin(axis=-2)
    clashes = (np.diff(np.sort(found, axis=-1), axis=-1) == 0).any(axis=-1)
    if clashes.any():
        from scipy.optimize import linear_sum_assignment

        found[clashes] = [linear_sum_assignment(own.T)[1] for own in costs[clashes]]
    return found


def _orders(features: Floats, reference: Floats, length: int) -> Ints:
    """From draws × classes × features, of which the first `length` draws are one chain.

    A chain that never switches gives the sharpest start, and the reference one that doesn't mind switching.
    """
    centre, spread = features.mean(axis=(0, 1)), features.std(axis=(0, 1))
    features, reference = ((own - centre) / np.where(spread > 0, spread, 1.0) for own in (features, reference))
    by_reference = assignments(_costs(features, reference, np.ones_like(reference)))
    if length < FEWEST_DRAWS:
        return by_reference
    by_chain = assignments(_costs(features, *_moments(features[:length])))
    starts = [by_chain] if np.array_equal(by_chain, by_reference) else [by_chain, by_reference]
    order, mean, variance = min((_settled(features, start) for start in starts), key=lambda own: np.log(own[2]).sum())
    return order[:, np.argsort(assignments(_costs(reference, mean, variance)))]


def _settled(features: Floats, order: Ints) -> tuple[Ints, Floats, Floats]:
    for _ in range(MOST_STEPS):
        mean, variance = _moments(np.take_along_axis(features, order[..., None], axis=1))
        before, order = order, assignments(_costs(features, mean, variance))
        if (before != order).any(axis=1).mean() < 1e-3:
            break
    return order, mean, variance


def _moments(features: Floats) -> tuple[Floats, Floats]:
    return features.mean(axis=0), features.var(axis=0) + 1e-10


def _costs(features: Floats, mean: Floats, variance: Floats) -> Floats:
    """The squared distance of each old class from each new one."""
    return features**2 @ (1 / variance).T - 2 * features @ (mean / variance).T + (mean**2 / variance).sum(axis=1)
