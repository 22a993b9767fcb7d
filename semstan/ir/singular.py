"""Covariance matrices that are singular at all parameter values, as for identical twins' genetic factors."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import equations, residual_blocks
from semstan.ir.grouping import grouped
from semstan.ir.table import Node, Spec
from semstan.ir.values import complete

ROUNDING = 1e-10  # relative to a variance


def generic_values(spec: Spec) -> Floats:
    """Arbitrary values that obey the ties and equalities, so that only what the model implies is special about them."""
    numbers = np.random.default_rng(0).uniform(0.3, 0.7, len(spec.holders))
    small = [all(spec.rows[index].is_covariance for index in rows) for rows in spec.holders.values()]
    return complete(spec, dict(zip(spec.holders, np.where(small, 0.02, 1.0) * numbers, strict=True)))


def redundant_residuals(spec: Spec) -> frozenset[tuple[int, Node]]:
    """The residuals, with their groups, that are exact linear functions of earlier ones in their block."""
    return frozenset((group, nodes[at]) for group, nodes, cov in restricted_blocks(spec) for at in zero_pivots(cov))


def restricted_blocks(spec: Spec) -> Iterator[tuple[int, tuple[Node, ...], Floats]]:
    """The group, variables and generic covariance matrix of each block with a fixed, tied or constrained covariance."""
    constrained = {number for one in spec.constraints for number in (one.parameter, *one.inputs)}
    restricted = grouped(
        (row.group, row.outcome)
        for row in spec.rows
        if row.is_covariance and not row.is_zero
        if row.parameter in constrained or len(spec.rows_of(row.parameter)) != 1
    )
    values = generic_values(spec) if restricted else np.empty(0)
    for group, members in restricted.items():
        system = equations(spec, group)
        for nodes in residual_blocks(system):
            if set(members).intersection(nodes):
                rows = [[system[a].residual_row(b) for b in nodes] for a in nodes]
                yield (
                    group,
                    nodes,
                    np.array([[0.0 if index is None else values[index] for index in row] for row in rows]),
                )


def zero_pivots(cov: Floats) -> list[int]:
    """The variables whose variance given the earlier ones is 0, by a Cholesky factorization."""
    left, found = cov.copy(), []
    for at in range(len(cov)):
        if abs(left[at, at]) <= ROUNDING * abs(cov[at, at]):
            found.append(at)
        else:
            left -= np.outer(left[at], left[at]) / left[at, at]
    return found


def singular_sets(cov: Floats) -> Iterator[tuple[list[int], list[int]]]:
    """Each set of variables with a linear combination of variance 0, and those whose covariance with it is not 0."""
    redundant = zero_pivots(cov)
    candidates = [[*(other for other in range(at) if other not in redundant), at] for at in redundant]
    variances = np.abs(np.diag(cov))
    perfect = np.isclose(cov**2, np.outer(variances, variances), rtol=ROUNDING, atol=0)
    candidates += [list(pair) for pair in combinations(range(len(cov)), 2) if perfect[pair]]
    correlation = cov / np.sqrt(np.outer(variances, variances))
    for places in candidates:
        weights = np.linalg.svd(correlation[np.ix_(places, places)])[2][-1]
        members = [at for at, weight in zip(places, weights, strict=True) if abs(weight) > 1e-7]
        yield members, np.flatnonzero(np.abs(correlation[:, places] @ weights) > 1e-7).tolist()
