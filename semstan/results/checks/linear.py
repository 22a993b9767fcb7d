"""The reduced form of a linear normal model: in each group, a regression of all outcomes on all covariates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.equations import Equations
from semstan.ir.hidden import auxiliaries
from semstan.ir.matrices import linear_system
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.batches import chunks, diagonal
from semstan.planning.structure import structure_of
from semstan.results.checks.sufficient import CONVERGED, MOST_STEPS, Normal, SufficientStatistics
from semstan.results.checks.units import own_outcomes

CLOSE_ENOUGH = 0.01  # a gain in the draws' mean log-likelihood at which EM for the hidden rows stops


class Blocks(NamedTuple):
    """The indices of each kind of variable among a group's modelled ones."""

    covariates: list[int]
    outcomes: list[int]
    auxiliaries: list[int]


def why_not_linear(spec: Spec) -> str | None:
    """What keeps the outcomes from being jointly normal and independent between rows, given the covariates."""
    for name, family in spec.families.items():
        return f"the {'ordinal' if name in spec.categories else family} outcome {name}"
    if spec.multilevel:
        return "two levels"
    for row in (spec.rows[index] for index, effects in spec.varying.items() if effects):
        return f"{row}, which differs between rows"
    for row in (row for row in spec.rows if row.is_smooth and not row.is_zero):
        return f"the smooth {row.rhs}"
    for group in range(spec.n_groups):
        for factors in structure_of(spec, group).products:
            if not all(map(spec.is_covariate, factors)):
                return f"the product {':'.join(node.name for node in factors)}"
    return None


@dataclass(frozen=True, eq=False)
class LinearGroup:
    """One group of one dataset. Incomplete covariates and auxiliary variables are among the `outcomes`."""

    spec: Spec
    group: int
    outcomes: list[str]
    inputs: list[tuple[Node, ...]]
    blocks: Blocks
    data: SufficientStatistics

    @cached_property
    def n_moments(self) -> int:
        """The number of saturated parameters of the user's outcomes, given the covariates."""
        covariates, outcomes, _ = self.blocks
        given = self.data.only(covariates).n_moments if covariates else 0
        return self.data.only(covariates + outcomes).n_moments - given

    def normals(self, values: Floats) -> Iterator[tuple[slice, Normal]]:
        """The reduced form's slopes and residual covariance, for one batch of draws after another."""
        system = structure_of(self.spec, self.group).system
        for draws in chunks(len(values), self.data.numbers_per_draw + len(system) ** 2):
            yield draws, reduced_form(system, self.outcomes, self.inputs, values[draws])

    def centre(self, values: Floats) -> Normal:
        """The posterior mean of the reduced form. Unlike that of the parameters, it is free of the identification."""
        sums = [[array.sum(axis=0, keepdims=True) for array in normal] for _, normal in self.normals(values)]
        return Normal(*(np.sum(arrays, axis=0) / len(values) for arrays in zip(*sums, strict=True)))

    def log_likelihood(self, normal: Normal) -> Floats:
        """The profile log-likelihood, maximized over the parameters of incomplete covariates and auxiliaries."""
        return _profiled(self.data, self.blocks, normal, CLOSE_ENOUGH)

    def baseline_log_likelihood(self, start: Normal) -> float:
        """The maximum log-likelihood of the independence model, whose outcomes depend on nothing."""
        return float(_profiled(self.data, self.blocks, start, CONVERGED**2, independent=True)[0])


def reduced_form(system: Equations, outcomes: list[str], inputs: list[tuple[Node, ...]], values: Floats) -> Normal:
    """The regression of these outcomes on a constant and the `inputs`."""
    linear, nodes = linear_system(system, values), [Node(name) for name in outcomes]
    added = np.zeros((*linear.intercept.shape, 1 + len(inputs)))
    added[..., 0] = linear.intercept
    added[..., [1 + inputs.index(factors) for factors in linear.regressors]] = linear.slopes
    return Normal(linear.spread(added)[:, [linear.place[node] for node in nodes]], linear.cov_of(nodes))


def design_of(dataset: Dataset, inputs: list[tuple[Node, ...]]) -> Floats:
    """A constant, and a column for each product of variables."""
    columns = [dataset.columns([node.name for node in factors]).prod(axis=1) for factors in inputs]
    return np.column_stack([np.ones(len(dataset)), *columns])


def linear_groups(spec: Spec, dataset: Dataset) -> list[LinearGroup]:
    found, own, auxiliary = [], own_outcomes(spec), auxiliaries(spec)
    for group, sample in enumerate(dataset.sample.groups):
        model, rows = structure_of(spec, group), dataset.group == group if spec.groups else slice(None)
        outcomes = [node.name for node in model.outcomes if sample.counts[dataset.names.index(node.name)]]
        inputs = [*((Node(name),) for name in spec.level(ROW_LEVEL).covariates), *model.products]
        data = SufficientStatistics.of(design_of(dataset, inputs)[rows], dataset.columns(outcomes)[rows])
        kinds = set(outcomes).difference(own, auxiliary), own, auxiliary
        blocks = Blocks(*([place for place, name in enumerate(outcomes) if name in kind] for kind in kinds))
        found.append(LinearGroup(spec, group, outcomes, inputs, blocks, data))
    return found


class _Regression(NamedTuple):
    """The regression of one block on the design's columns and on the blocks before it."""

    on_design: Floats
    on_earlier: Floats
    cov: Floats


def _profiled(
    data: SufficientStatistics, blocks: Blocks, normal: Normal, tolerance: float, independent: bool = False
) -> Floats:
    """Each draw's profile log-likelihood, by EM. With `independent`, the outcomes follow the independence model.

    The joint normal factors into incomplete covariates, the outcomes given them, and auxiliaries given both. With the
    first and last at their maximum, a chi-square tests the outcomes' model alone, whatever makes values go missing.
    """
    log_likelihood = data.log_likelihood(normal)
    if not (blocks.covariates or blocks.auxiliaries or independent):
        return log_likelihood
    held, log_likelihood = _regressions(normal, blocks)[1], log_likelihood - np.inf
    for _ in range(MOST_STEPS):
        step = data.saturated_step(normal)
        covariates, _, auxiliaries = _regressions(step, blocks)
        outcomes = _unrelated(data, step, blocks) if independent else held
        normal = _joined([covariates, outcomes, auxiliaries], blocks)
        before, log_likelihood = log_likelihood, data.log_likelihood(normal)
        if (log_likelihood - before).mean() < tolerance:
            break
    return log_likelihood


def _regressions(normal: Normal, blocks: Blocks) -> list[_Regression]:
    found, earlier = [], list[int]()
    for own in blocks:
        across = normal.cov[:, earlier][:, :, own]
        weights = np.linalg.solve(normal.only(earlier).cov, across).mT
        slopes = normal.slopes[:, own] - weights @ normal.slopes[:, earlier]
        found.append(_Regression(slopes, weights, normal.only(own).cov - weights @ across))
        earlier = earlier + own
    return found


def _joined(regressions: list[_Regression], blocks: Blocks) -> Normal:
    draws, _, width = regressions[0].on_design.shape
    size, earlier = sum(map(len, blocks)), list[int]()
    normal = Normal(np.zeros((draws, size, width)), np.zeros((draws, size, size)))
    for own, regression in zip(blocks, regressions, strict=True):
        normal.slopes[:, own] = regression.on_design + regression.on_earlier @ normal.slopes[:, earlier]
        across = regression.on_earlier @ normal.cov[:, earlier]
        normal.cov[:, own], normal.cov[:, :, own] = across, across.mT
        normal.cov[:, *np.ix_(own, own)] = regression.cov + across[:, :, earlier] @ regression.on_earlier.mT
        earlier = earlier + own
    return normal


def _unrelated(data: SufficientStatistics, step: Normal, blocks: Blocks) -> _Regression:
    own = step.only(blocks.outcomes)
    fitted = own.slopes @ data.design
    slopes = np.zeros_like(own.slopes)
    slopes[..., 0] = fitted @ data.design[0] / data.n
    variance = diagonal(own.cov) + np.square(fitted - slopes @ data.design).sum(axis=-1) / data.n
    unrelated = np.zeros((*variance.shape, len(blocks.covariates)))
    return _Regression(slopes, unrelated, variance[..., None] * np.eye(len(blocks.outcomes)))
