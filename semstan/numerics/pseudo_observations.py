"""Each person's likelihood of its random effects as a normal one, by which a Stan program standardizes them.

It affects the sampler's speed, and not the posterior. Arrays have the persons first, by their cluster numbers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.patterns import patterns
from semstan.data.rows import rows_by_group
from semstan.ir.matrices import linear_system
from semstan.ir.table import BETWEEN, Node, Spec
from semstan.planning.structure import structure_of


class Normals(NamedTuple):
    """A normal distribution for each person."""

    mean: Floats
    cov: Floats

    def of(self, places: slice) -> "Normals":
        return Normals(self.mean[:, places], self.cov[:, places, places])


class PseudoObservations(NamedTuple):
    """The log likelihood of effects u is about `information @ u - u @ precision @ u / 2`.

    The information has a last axis for 1 and for each within-level parameter, in which it is linear.
    """

    precision: Floats
    information: Floats


def effect_priors(spec: Spec, values: Floats, dataset: Dataset, nodes: Sequence[Node]) -> Normals:
    """The distribution of some between-level variables given each person's between-level data, in a linear model."""
    count, size = len(dataset.unit_ids(BETWEEN)), len(nodes)
    found = Normals(np.empty((count, size)), np.empty((count, size, size)))
    for rows in rows_by_group(spec, dataset):
        structure, persons = structure_of(spec, rows.group), rows.one_per_cluster
        system, outcomes = linear_system(structure.system, values, BETWEEN), structure.normal_outcomes(BETWEEN)
        places = [system.place[node] for node in (*nodes, *outcomes)]
        mean = (system.mean + persons.design(system.regressors) @ system.effects.T)[:, places]
        cov, residuals = system.cov_of([*nodes, *outcomes]), persons.outcomes(outcomes) - mean[:, size:]
        for pattern in patterns(residuals):
            seen, own = size + np.flatnonzero(pattern.observed), rows.cluster_numbers[pattern.rows]
            slopes = np.linalg.solve(cov[np.ix_(seen, seen)], cov[seen, :size])
            found.mean[own] = mean[pattern.rows, :size] + residuals[np.ix_(pattern.rows, seen - size)] @ slopes
            found.cov[own] = cov[:size, :size] - cov[:size, seen] @ slopes
    return found


def matched(prior: Normals, linear: tuple[Floats, Floats], posterior: Normals) -> tuple[Floats, Floats]:
    """The precision and information of all effects, with which the sampled ones get their `posterior`.

    The prior has the exactly integrated effects first, and `linear` is their precision and information. Where the
    posterior is wider than it would be without the sampled effects' own likelihood, that likelihood is taken as flat.
    """
    first, precision = linear[1].shape[-1], np.zeros_like(prior.cov)
    precision[:, :first, :first] = linear[0]
    information = np.zeros_like(prior.mean)
    information[:, :first] = linear[1]
    cov = np.linalg.solve(np.eye(precision.shape[-1]) + prior.cov @ precision, prior.cov)
    mean = prior.mean + times(cov, information - times(precision, prior.mean))
    cavity = Normals(mean, cov).of(slice(first, None))

    root = np.linalg.cholesky(cavity.cov)
    inverse = np.linalg.inv(root)
    ratios, axes = np.linalg.eigh(inverse @ posterior.cov @ inverse.mT)
    added = inverse.mT @ axes * np.sqrt(np.maximum(1 / ratios - 1, 0))[:, None]
    precision[:, first:, first:] = own = added @ added.mT
    information[:, first:] = times(own, posterior.mean) + times(inverse.mT @ inverse, posterior.mean - cavity.mean)
    return precision, information


def linear_likelihood(
    spec: Spec, values: Floats, dataset: Dataset, linear: Sequence[Node], sampled: Sequence[Node], at: Floats
) -> tuple[Floats, Floats]:
    """The precision and the information that each person's rows give for `linear` effects, `at` the sampled ones."""
    from semstan.numerics.series.likelihood import Series  # slow to import, and not needed to write a program

    precision, information = np.zeros((len(at), len(linear), len(linear))), np.zeros((len(at), len(linear)))
    for group in range(spec.n_groups if linear else 0):
        series, first = Series(spec, dataset, group), len(linear)
        given, inherited = first + len(sampled), [*series.dynamic, *series.linear]
        prior = effect_priors(spec, values, dataset, [*linear, *sampled, *inherited])
        mean, cov = prior.mean[series.persons], prior.cov[series.persons]
        # What the rows inherit is a linear function of these effects, apart from effects that are independent of all.
        slopes = np.linalg.solve(cov[:, :given, :given], cov[:, :given, given:]).mT
        centre = mean[:, given:] + times(slopes[..., first:], at[series.persons] - mean[:, first:given])
        effects = {node: centre[:, place] for place, node in enumerate(series.dynamic)}
        _, score, curvature = series.quadratic(values.__getitem__, effects, np.arange(len(series.persons)))
        curvature, slopes = np.moveaxis(curvature, -1, 0), slopes[:, len(effects) :, :first]
        gradient = score.T - times(curvature, centre[:, len(effects) :])
        precision[series.persons] = own = slopes.mT @ curvature @ slopes
        information[series.persons] = times(slopes.mT, gradient) + times(own, mean[:, :first])
    return precision, information


def times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]
