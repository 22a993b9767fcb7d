"""The reduced form of a linear normal model: in each group, a regression of all outcomes on all covariates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.data.dataset import Dataset
from semstan.ir.equations import Equations
from semstan.ir.hidden import auxiliaries
from semstan.ir.matrices import linear_system
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.batches import chunks, diagonal
from semstan.planning.structure import Structure, structure_of
from semstan.results.checks.normal import Normal, Regression, joined, regressions
from semstan.results.checks.sufficient import CONVERGED, MOST_STEPS, SufficientStatistics
from semstan.results.checks.units import own_outcomes

CLOSE_ENOUGH = 0.01  # a gain in the draws' mean log-likelihood at which EM for the hidden rows stops


class Blocks(NamedTuple):
    """The indices of each kind of variable among a group's modelled ones."""

    covariates: list[int]
    outcomes: list[int]
    auxiliaries: list[int]


def why_not_constant(spec: Spec) -> str | None:
    """What keeps one set of slopes and covariances from holding in all rows, apart from products."""
    if spec.has_lags or spec.random_variances:
        return "lags" if spec.has_lags else "random variances"
    for row in (spec.rows[index] for index, effects in spec.varying.items() if effects):
        return f"a moderated {row}, which differs between rows"
    for row in (row for row in spec.rows if row.is_smooth and not row.is_zero):
        return f"the smooth {row.rhs}"
    return None


def why_not_linear(spec: Spec) -> str | None:
    """What keeps the outcomes from being jointly normal and independent between rows, given the covariates."""
    if spec.classes > 1:
        return "latent classes"
    for name, family in spec.families.items():
        return f"the {'ordinal' if spec.family(name).ordinal else family} outcome {name}"
    if spec.multilevel:
        return "two levels" if len(spec.levels) == 2 else "more than two levels"
    if reason := why_not_constant(spec):
        return reason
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
        """The posterior mean of the reduced form. Unlike that of the parameters, it is free of the identification.

        What follows a product is averaged as a regression on its factors, whose slopes make up for the product's.
        """
        stages, sums = self.data.stages, []
        for _, normal in self.normals(values):
            sums.append([[array.sum(axis=0, keepdims=True) for array in own] for own in regressions(normal, stages)])
        means = (
            (np.sum(arrays, 0) / len(values) for arrays in zip(*own, strict=True)) for own in zip(*sums, strict=True)
        )
        return joined([Regression(*own) for own in means], stages)

    def log_likelihood(self, normal: Normal) -> Floats:
        """The profile log-likelihood, maximized over the parameters of incomplete covariates and auxiliaries."""
        return _profiled(self.data, self.blocks, normal, CLOSE_ENOUGH)

    def baseline_log_likelihood(self, start: Normal) -> float:
        """The maximum log-likelihood of the independence model, whose outcomes depend on nothing."""
        return float(_profiled(self.data, self.blocks, start, CONVERGED**2, independent=True)[0])


def reduced_form(
    system: Equations, outcomes: list[str], inputs: list[tuple[Node, ...]], values: Floats, level: int = ROW_LEVEL
) -> Normal:
    """The regression of these outcomes on a constant and the `inputs`."""
    linear, nodes = linear_system(system, values, level), [Node(name, level) for name in outcomes]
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
        weights = None if dataset.weights is None else dataset.weights[rows]
        data = SufficientStatistics.of(design_of(dataset, inputs)[rows], dataset.columns(outcomes)[rows], weights)
        data = replace(data, allowed=_allowed(model, outcomes, inputs, set(own).union(auxiliary)))
        kinds = set(outcomes).difference(own, auxiliary), own, auxiliary
        blocks = Blocks(*([place for place, name in enumerate(outcomes) if name in kind] for kind in kinds))
        found.append(LinearGroup(spec, group, outcomes, inputs, blocks, data))
    return found


def _allowed(model: Structure, outcomes: list[str], inputs: list[tuple[Node, ...]], own: set[str]) -> Flags | None:
    """Which inputs may predict each outcome in the saturated model, if some are products of modelled variables.

    A product comes after its factors and all that they depend on, and predicts only what comes after it.
    """
    before = {factors: model.upstream(factors) for factors in inputs if any(n in model.system for n in factors)}
    if not before:
        return None
    stages: dict[tuple[Node, ...], int] = {}
    for factors in sorted(before, key=lambda one: len(before[one])):
        terms = (term for node in before[factors] if node in model.system for term in model.system[node].terms)
        stages[factors] = 1 + max((stages.get(tuple(sorted(term.factors)), 0) for term in terms), default=0)
    first = [min((stages[one] for one in before if Node(name) in before[one]), default=np.inf) for name in outcomes]
    limits = np.where([name in own for name in outcomes], first, 1)
    return np.array([0, *(stages.get(factors, 0) for factors in inputs)]) < limits[:, None]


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
    held, log_likelihood = regressions(normal, blocks)[1], log_likelihood - np.inf
    for _ in range(MOST_STEPS):
        step = data.saturated_step(normal)
        covariates, _, auxiliaries = regressions(step, blocks)
        if independent and data.allowed is not None:
            step = data.unrestricted(normal)
        outcomes = _unrelated(data, step, blocks) if independent else held
        normal = joined([covariates, outcomes, auxiliaries], blocks)
        before, log_likelihood = log_likelihood, data.log_likelihood(normal)
        if (log_likelihood - before).mean() < tolerance:
            break
    return log_likelihood


def _unrelated(data: SufficientStatistics, step: Normal, blocks: Blocks) -> Regression:
    own = step.only(blocks.outcomes)
    fitted = own.slopes @ data.design
    slopes = np.zeros_like(own.slopes)
    slopes[..., 0] = fitted @ data.design[0] / data.n
    variance = diagonal(own.cov) + np.square(fitted - slopes @ data.design).sum(axis=-1) / data.n
    unrelated = np.zeros((*variance.shape, len(blocks.covariates)))
    return Regression(slopes, unrelated, variance[..., None] * np.eye(len(blocks.outcomes)))
