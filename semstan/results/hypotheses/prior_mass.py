"""The priors' normalizing constant, one independent set of parameters at a time."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from math import lgamma, log

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from semstan.analysis.priors.covariances import covariance_blocks
from semstan.analysis.priors.density import distribution
from semstan.analysis.priors.stated import normal_sets
from semstan.arrays import Floats
from semstan.ir.prior import FLAT, JOINT, MULTI_NORMAL, WISHARTS
from semstan.ir.shared import shared
from semstan.ir.table import Row, Spec
from semstan.numerics.prior_draws import prior_draws
from semstan.numerics.unconstrained import Unconstrained, own_range, sd_power
from semstan.numerics.validity import threshold_runs
from semstan.results.hypotheses.integrals import Log, bridge, product

DRAWS = 6000  # from a set's prior, which leave an error of about 0.003 in its constant


def independent_sets(spec: Spec) -> list[set[int]]:
    """Sets of parameters whose priors are independent on the basis, as SDs, correlations and values."""
    sets = DisjointSet(spec.holders)
    for linked in _links(spec):
        free = [number for number in linked if number is not None]
        for number in free[1:]:
            sets.merge(free[0], number)
    return sets.subsets()


def linked_to(spec: Spec, numbers: Collection[int]) -> set[int]:
    return set[int]().union(*(one for one in independent_sets(spec) if not one.isdisjoint(numbers)))


def margin(spec: Spec, numbers: Collection[int], values: Floats) -> Spec:
    """The model with all but some whole sets fixed: at these valid values, and covariances at 0."""

    def fixed(row: Row, value: float) -> Row:
        return replace(row, parameter=None, value=0.0 if row.is_covariance else float(value), prior=None)

    varied = {row.outcome for row in spec.rows if row.op == "~~" and row.parameter in numbers}
    blocks = (block.nodes for block in covariance_blocks(shared(spec)))
    bound = {node for nodes in blocks if varied.intersection(nodes) for node in nodes}  # by their fixed covariances too
    rows = tuple(
        row if row.parameter in numbers or (not row.free and row.outcome in bound) else fixed(row, value)
        for row, value in zip(spec.rows, values, strict=True)
    )
    return replace(
        spec,
        rows=rows,
        constraints=tuple(one for one in spec.constraints if one.parameter in numbers),
        inequalities=tuple(one for one in spec.inequalities if one.inputs[0] in numbers),
        similar=tuple(one for one in spec.similar if one.parameters[0] in numbers),
    )


def prior_mass(space: Unconstrained, values: Floats, rng: np.random.Generator) -> Log:
    """The integral of `space.log_prior`: by formula where a set has one, or else by bridge sampling of exact draws."""
    spec, runs, masses = space.spec, _runs(space.spec), []
    for numbers in independent_sets(spec):
        rows = [spec.row_of(number) for number in numbers]
        own = {run for run in runs if numbers.intersection(run)}
        if numbers.isdisjoint(spec.linked) and _is_sorted_sample(spec, rows, own):
            masses.append(Log(len(rows) * _mass(spec, rows[0]) - lgamma(len(rows) + 1)))
        elif numbers.intersection(space.numbers):
            part = Unconstrained(margin(spec, numbers, values))
            masses.append(bridge(part.log_prior, draws_of(part, rng)[None], DRAWS, rng))
    return product(masses)


def draws_of(space: Unconstrained, rng: np.random.Generator, count: int = DRAWS) -> Floats:
    return space.points(prior_draws(space.spec, rng, count, orient=False))


def _is_sorted_sample(spec: Spec, rows: list[Row], runs: set[tuple[int | None, ...]]) -> bool:
    """Whether it is one parameter with a prior of its own, or an item's thresholds under one such prior."""
    first = rows[0]
    if first.prior is None or first.prior.family in (*JOINT, MULTI_NORMAL):
        return False
    if runs:
        alike = len({(row.prior, row.lower, row.upper) for row in rows}) == 1
        return alike and len(runs) == 1 and len(next(iter(runs))) == len(rows)
    blocks = (block for block in covariance_blocks(shared(spec)) if first.outcome in block.nodes)
    return len(rows) == 1 and (first.op != "~~" or all(_stands_apart(first, b.direct, len(b.nodes)) for b in blocks))


def _stands_apart(row: Row, direct: frozenset[int], size: int) -> bool:
    """Whether any value in its range leaves its covariance matrix valid."""
    return not direct and (row.is_variance or size == 2)


def _mass(spec: Spec, row: Row) -> float:
    """The log of a prior's mass within its parameter's range."""
    assert row.prior is not None
    ends = np.array(own_range(spec, row))
    if row.is_variance:
        with np.errstate(divide="ignore"):
            ends = ends ** sd_power(row)
    elif row.is_covariance and row.prior.family == "beta":
        ends = (ends + 1) / 2
    if row.prior.family == FLAT:
        return log(np.ptp(ends))
    law = distribution(row.prior)
    return log(max(np.ptp(law.cdf(ends)), np.ptp(law.sf(ends))))


def _runs(spec: Spec) -> set[tuple[int | None, ...]]:
    return {tuple(spec.rows[index].parameter for index in rows) for rows in threshold_runs(spec) if len(rows) > 1}


def _links(spec: Spec) -> Iterator[Collection[int | None]]:
    yield from (*spec.related, *(one.parameters for one in spec.similar), *normal_sets(spec), *_runs(spec))
    structure = shared(spec)
    for block in covariance_blocks(structure):
        pairs = [row for index in block.pairs.values() for row in structure.rows(index)]
        variances = [row for row in spec.rows if row.is_variance and row.outcome in block.nodes]
        families = {row.prior.family for row in pairs if row.prior}
        if block.direct or families.intersection(WISHARTS):
            yield [row.parameter for row in pairs + variances]
        elif len(block.nodes) > 2 or families.intersection(JOINT):
            yield [row.parameter for row in pairs]
