"""The means and covariances that a model implies for all its variables."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.matrices import LinearSystem, linear_system
from semstan.ir.polynomials import total
from semstan.ir.table import Node, Spec
from semstan.numerics import cluster_means
from semstan.numerics.batches import chunks, diagonal
from semstan.numerics.covariates import Covariates, covariate_samples, with_pooled_covariates
from semstan.numerics.equations import lookup, response_of
from semstan.numerics.regressors import POINTS, ExactRegressors, RegressorMoments, SimulatedRegressors
from semstan.numerics.varying import averaged
from semstan.planning.structure import Structure, structure_of


@dataclass(frozen=True)
class ImpliedMoments:
    """One group's moments at one level. The last axis (or two) runs over `nodes`: the modelled, then the covariates.

    A non-normal outcome is on the scale of its linear predictor, with its family's noise as `residual_variance`. Where
    it predicts by its observed value, `predicting_variance` is the variance of that value; elsewhere it is `variance`.
    Within-level (co)variances are averaged over clusters. A covariate's `residual_variance` is its variance.
    Between-level (co)variances are those of the clusters' expected means (see `cluster_means`), except that
    `predicting_variance` is that of the intercept, which predicts alone.
    """

    nodes: tuple[Node, ...]
    mean: Floats
    variance: Floats
    residual_variance: Floats
    predicting_variance: Floats
    cov: Floats | None

    def block(self, rows: list[Node], columns: list[Node]) -> Floats:
        assert self.cov is not None
        return self.cov[:, [*map(self.nodes.index, rows)]][..., [*map(self.nodes.index, columns)]]

    def slopes(self, outcomes: list[Node], covariates: list[Node]) -> Floats:
        """The implied regression slopes: draws × outcomes × covariates."""
        cov = self.block(covariates, covariates)
        sd = np.sqrt(np.diagonal(cov, axis1=1, axis2=2)).clip(1e-150)[:, None]
        return self.block(outcomes, covariates) / sd @ np.linalg.pinv(cov / sd / sd.mT, hermitian=True) / sd


def implied_moments(
    spec: Spec, values: Floats, dataset: Dataset, covariances: bool = True
) -> dict[tuple[int, int], ImpliedMoments]:
    """The moments by (group, level), with covariates at their sample moments (divided by n) in that group and level."""
    found, values = {}, averaged(spec, values, dataset)
    flat = with_pooled_covariates(spec, values.reshape(-1, values.shape[-1]), dataset)
    samples = covariate_samples(spec, values.reshape(-1, values.shape[-1]), dataset)
    for group in range(spec.n_groups):
        structure = structure_of(spec, group)
        covariates = {level: samples[group, level] for level in spec.level_numbers}
        size = len(structure.system) ** 2 + POINTS * (
            len(structure.linked_predictors) * 4 + len(structure.unknown_hinges)
        )
        parts = [_moments(structure, flat[part], covariates, covariances) for part in chunks(len(flat), size, 2**21)]
        for level in covariates:
            found[group, level] = _joined([part[level] for part in parts], values.shape[:-1])
    return found


def summed_moments(
    spec: Spec, implied: Mapping[tuple[int, int], ImpliedMoments], group: int, node: Node
) -> tuple[Floats, Floats, Floats]:
    """An outcome's mean and variance over all its levels, and that variance less its own residual's."""
    parts = [(own := implied[group, part.level], own.nodes.index(part)) for part in (node, *spec.parts_above(node))]
    mean = np.sum([moments.mean[:, index] for moments, index in parts], axis=0)
    variance = np.sum([moments.variance[:, index] for moments, index in parts], axis=0)
    lowest, index = parts[0]
    return mean, variance, (variance - lowest.residual_variance[:, index]).clip(0)


def _joined(parts: list[ImpliedMoments], draws: tuple[int, ...]) -> ImpliedMoments:
    def join(name: str) -> Floats | None:
        arrays = [getattr(part, name) for part in parts]
        return None if arrays[0] is None else np.concatenate(arrays).reshape((*draws, *arrays[0].shape[1:]))

    return ImpliedMoments(parts[0].nodes, *(join(field.name) for field in fields(ImpliedMoments)[1:]))  # type: ignore[arg-type]


def _moments(
    structure: Structure, values: Floats, covariates: dict[int, Covariates], covariances: bool
) -> dict[int, ImpliedMoments]:
    linear = {level: linear_system(structure.system, values, level, given=structure.linked) for level in covariates}
    for node in structure.linked:
        # Additive noise passes on to what the outcome predicts. Any other is added at the end.
        place, family = linear[node.level].place[node], structure.families[node]
        noise = _noise(structure, node, values, np.zeros(len(values))) if family.additive else 0
        linear[node.level].residual_cov[:, place, place] = noise
    exact = ExactRegressors(structure, values, linear, covariates)
    simulated = SimulatedRegressors(structure, values, linear, covariates)
    found: dict[int, ImpliedMoments] = {}
    differences: list[tuple[dict[Node, Floats], Floats]] = []  # effects, and their regressors' covariance at a level
    for level in sorted(linear, reverse=True):
        regressors = list(linear[level].regressors)
        predictors = [node for node in structure.linked_predictors if node.level == level]
        regressors += [(node,) for node in (*covariates[level].nodes, *predictors) if (node,) not in regressors]
        regressors += (varying := cluster_means.varying_regressors(structure, linear, level))
        moments = exact.moments(level, regressors)
        if rough := [k for k, factors in enumerate(regressors) if simulated.is_needed(factors)]:
            other = simulated.moments(level, regressors)
            moments.mean[:, rough], moments.slopes[:, rough] = other.mean[:, rough], other.slopes[:, rough]
            moments.cov[:, rough], moments.cov[:, :, rough] = other.cov[:, rough], other.cov[:, :, rough]
        parts = linear[level], regressors, moments, exact.reach[level], covariates[level], covariances
        found[level] = _assemble(*parts)
        if varying:
            last, between = slice(-len(varying), None), linear[level]
            passed = cluster_means.between_effects(structure, linear, varying, level)
            reach = between.spread(np.eye(len(between.nodes)))[
                :, [between.place[node] for node in exact.factors[level]]
            ]
            added = passed @ moments.slopes[:, last] @ reach
            whole = _assemble(*parts, passed=passed)
            found[level] = replace(found[level], variance=whole.variance, cov=whole.cov)
            residual = cluster_means.residual_variances(structure, between, added)
            found[level].residual_variance[:, : len(between.nodes)] = residual
        for effects, cov in differences:
            _add_cluster_differences(found[level], effects, cov)
        if varying:
            effects = cluster_means.effects_on_outcomes(structure.spec, linear, varying, level)
            differences.append((effects, moments.cov[:, last, last]))
        _add_discrete_noise(structure, values, found, level)
        for node in predictors:
            k = regressors.index((node,))
            found[level].predicting_variance[:, linear[level].place[node]] = moments.cov[:, k, k]
    return found


def _add_cluster_differences(within: ImpliedMoments, by_part: dict[Node, Floats], cov: Floats) -> None:
    """An outcome without a part at some level has its variance between that level's units at a lower one."""
    effects = np.zeros((*within.mean.shape, cov.shape[-1]))
    for place, node in enumerate(within.nodes):
        effects[:, place] = by_part.get(node, 0.0)
    for variances in (within.variance, within.predicting_variance):
        variances += (effects @ cov * effects).sum(axis=-1)
    if within.cov is not None:
        within.cov[:] += effects @ cov @ effects.mT


def _assemble(
    linear: LinearSystem,
    regressors: list[tuple[Node, ...]],
    moments: RegressorMoments,
    reach: Floats,
    covariates: Covariates,
    covariances: bool,
    passed: Floats | None = None,
) -> ImpliedMoments:
    """Each variable is its normal part plus `effects @ regressors`; a covariate is one of the regressors.

    `passed` are the effects of the last regressors, which don't go on through this level's paths.
    """
    size, extra = len(linear.nodes), len(covariates.nodes)
    own = [regressors.index((node,)) for node in covariates.nodes]

    def padded(array: Floats, *more: int) -> Floats:
        return np.pad(array, [(0, 0), (0, extra), *((0, count) for count in more)])

    effects = padded(linear.effects, len(regressors) - len(linear.regressors))
    effects[:, np.arange(size, size + extra), own] = 1
    if passed is not None:
        effects[:, :size, -passed.shape[-1] :] = passed
    mean = padded(linear.mean) + (effects @ moments.mean[..., None])[..., 0]
    half = padded(reach @ moments.slopes.mT, 0) + effects @ moments.cov / 2
    variance = padded(linear.variance) + 2 * (half * effects).sum(axis=-1)
    residual = np.concatenate([diagonal(linear.residual_cov), variance[:, size:]], axis=-1)
    cov = padded(linear.cov, extra) + half @ effects.mT + effects @ half.mT if covariances else None
    return ImpliedMoments((*linear.nodes, *covariates.nodes), mean, variance, residual, variance.copy(), cov)


def _noise(structure: Structure, node: Node, values: Floats, log_mean: Floats) -> Floats:
    response = response_of(structure.system[node], lookup(values), log_mean[:, None])
    return structure.families[node].noise_variance(response).reshape(-1)


def _add_discrete_noise(structure: Structure, values: Floats, found: dict[int, ImpliedMoments], level: int) -> None:
    own = found[level]
    for node in (node for node in structure.linked if node.level == level and not structure.families[node].additive):
        place = own.nodes.index(node)
        parts = [(found[n.level], found[n.level].nodes.index(n)) for n in (node, *structure.spec.parts_above(node))]
        log_mean = total(each.mean[:, k] + each.variance[:, k] / 2 for each, k in parts)
        noise = _noise(structure, node, values, log_mean)
        for variances in (own.variance, own.residual_variance, own.predicting_variance):
            variances[:, place] += noise
        if own.cov is not None:
            own.cov[:, place, place] += noise
