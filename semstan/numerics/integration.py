"""Adaptive quadrature for many units at once: each gets a rule centred at its mode, as fine as its error asks for."""

from collections.abc import Generator, Iterator
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.completions import Runs, indicators, of_level
from semstan.ir.polynomials import Polynomial
from semstan.ir.table import Node
from semstan.numerics.batches import chunks
from semstan.numerics.equations import linear_predictor
from semstan.numerics.evaluation import Evaluation
from semstan.numerics.grid import GridResult
from semstan.numerics.integrand import NODES_AT_ONCE, Adaptation, Integrand
from semstan.numerics.newton import NEAR, find_modes, spanning, stencil
from semstan.numerics.rules import Rule

MISPLACED = 0.1  # an error that says that the nodes of another draw are of no use here
MOST_DIMENSIONS = 3  # in which other modes are looked for
OTHER_STARTS = 6.0  # along each axis, in prior SDs: from outside the modes, Newton reaches the outermost ones


def evaluate(integrand: Integrand, points: Floats | None = None) -> Evaluation:
    """At some points; or, for an integrand without dimensions, at the only one."""
    return Evaluation(integrand, np.empty((0, 1)) if points is None else points, _row_densities)


class Piece:
    """The integrals of part of a batch under one rule. A later piece replaces an earlier one's.

    `index` picks them from the batch. `standard` are the rule's points, and `shares` their shares of the integral.
    """

    def __init__(self, index: tuple, integrand: Integrand, adaptation: Adaptation, rule: Rule) -> None:
        self.index, self.integrand, self.adaptation, self.rule = index, integrand, adaptation, rule
        self.standard, log_weights = rule.nodes(integrand.shape, integrand.integrator.rng)
        self.evaluation = evaluate(integrand, adaptation.points(self.standard))
        self.shares = shares = self.evaluation.log_height + log_weights
        top = shares.max(axis=0).clip(np.finfo(float).min)
        shares -= top
        np.exp(shares, out=shares)
        integral = shares.sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):  # data that the values make impossible
            shares /= integral
            self.log_integral = top + np.log(integral) + adaptation.log_volume
        self.errors = rule.errors(shares, self.standard, log_weights)


def pieces(integrand: Integrand) -> Iterator[Piece]:
    """First the whole batch, with the nodes of an earlier draw; then what failed, while there are finer rules."""
    integrator = integrand.integrator
    _adapt(integrand)
    rule, waiting = integrator.rule, np.arange(prod(integrand.shape))
    adaptation = _recentred(integrand) if integrator.recentres else None
    errors = yield from _attempt(integrand, rule, waiting, adaptation)
    while (rough := errors > rule.allowed(integrator.tolerance)).any():
        failed = np.flatnonzero(rough.any(axis=0))
        waiting, finer = waiting[failed], rule.finer(rough.any(axis=1))
        if adaptation is not None:
            adaptation = adaptation[failed]
            if integrator.recentres and rule is integrator.rule and not integrator.is_sampled:
                integrator.learn(rough.sum(axis=1) / prod(integrand.shape))
        else:
            # For importance sampling, adapting anew costs less than taking more points.
            misplaced = (errors[:, failed].max(axis=0) > MISPLACED) | integrator.is_sampled
            adaptation = integrator.adaptation[integrand.unit[waiting % integrand.shape[-1]]]
            if misplaced.any():
                adaptation[misplaced] = locate(integrand.take(np.unravel_index(waiting[misplaced], integrand.shape)))
            failures = rough[:, failed[~misplaced]].sum(axis=1) / rough.shape[1]
            finer = rule if integrator.is_sampled else integrator.learn(failures) or finer
        if finer is None:
            return
        rule = finer
        errors = yield from _attempt(integrand, rule, waiting, adaptation)


def _adapt(integrand: Integrand) -> None:
    """Adapt to the units not met before, at the middle one of their draws (and of their cluster's nodes)."""
    integrator = integrand.integrator
    units, first = np.unique(integrand.unit, return_index=True)
    new = ~integrator.placed[units]
    if new.any():
        middle = [np.full(new.sum(), size // 2) for size in integrand.shape[:-1]]
        integrator.adaptation[units[new]] = locate(integrand.take((*middle, first[new])))
        integrator.placed[units] = True
        for rows in integrator.below.values():
            rows.placed[:] = False  # they were adapted for a cluster far from where it turned out to be


def _recentred(integrand: Integrand) -> Adaptation:
    """For each pair of the batch, the unit's adaptation moved to the mode at that draw."""
    pairs = np.arange(prod(integrand.shape))
    found = integrand.integrator.adaptation[integrand.unit[pairs % integrand.shape[-1]]]
    for part in chunks(len(pairs), stencil(integrand.dimensions).shape[1] * integrand.cost, NODES_AT_ONCE):
        find_modes(evaluate, integrand.take(np.unravel_index(pairs[part], integrand.shape)), found[part], NEAR)
    return found


def _attempt(
    integrand: Integrand, rule: Rule, waiting: Ints, adaptation: Adaptation | None
) -> Generator[Piece, None, Floats]:
    """The pieces under one rule, each small enough to stay in the cache. Returns their errors (parts × waiting)."""
    errors = []
    for part, index, some in _parts(integrand, waiting, rule.size * integrand.cost, first=adaptation is None):
        own = integrand.integrator.adaptation[some.unit] if adaptation is None else adaptation[part]
        piece = Piece(index, some, own, rule)
        errors.append(piece.errors.reshape(len(piece.errors), part.stop - part.start))
        yield piece
    return np.concatenate(errors, axis=1)


def _parts(integrand: Integrand, waiting: Ints, nodes: float, first: bool) -> Iterator[tuple[slice, tuple, Integrand]]:
    """Each part with its place among those waiting, and in the batch. The `first` attempt is at the whole batch."""
    parts, units = list(chunks(len(waiting), nodes, NODES_AT_ONCE)), integrand.shape[-1]
    if first and len(parts) == 1:
        yield parts[0], (...,), integrand
    elif first and len(integrand.shape) == integrand.draw.ndim == 2 and nodes * units <= NODES_AT_ONCE:
        for draws in chunks(integrand.shape[0], nodes * units, NODES_AT_ONCE):
            yield slice(draws.start * units, draws.stop * units), (draws,), integrand.run(draws)
    else:
        for part in parts:
            index = np.unravel_index(waiting[part], integrand.shape)
            yield part, index, integrand.take(index)


def on_grid(integrand: Integrand, moments: bool) -> tuple[GridResult, tuple[Ints, ...]] | None:
    """For a full table of draws and rows that can share a grid: the result, and the pairs for which it won't do."""
    grid = integrand.integrator.grid
    found = grid.integrate(integrand.regression, moments) if grid and len(integrand.shape) == 2 else None
    return None if found is None else (found, np.nonzero(~(found.error <= integrand.integrator.tolerance)))


def integrate(integrand: Integrand) -> tuple[Floats, Floats]:
    """The log of the integral and its error, for the whole batch."""
    if not integrand.dimensions:
        evaluation = evaluate(integrand)
        return evaluation.log_height[0], np.broadcast_to(evaluation.marginal.error, (1, *integrand.shape))[0]
    if shared := on_grid(integrand, moments=False):
        found, rough = shared
        if len(rough[0]):
            found.log_integral[rough], found.error[rough] = integrate(integrand.take(rough))
        return found.log_integral, found.error
    log_integral, error = np.empty(integrand.shape), np.empty(integrand.shape)
    for piece in pieces(integrand):
        log_integral[piece.index] = piece.log_integral
        error[piece.index] = piece.errors.sum(axis=0) + (piece.shares * piece.evaluation.marginal.error).sum(axis=0)
    return log_integral, error


def _row_densities(rows: Integrand) -> tuple[Polynomial, Floats | float]:
    """Each row's log density given its cluster's variables, and its error. Here one level's integral nests the next."""
    if rows.units.structure.row_categorical:
        runs, log_densities, error = completed_rows(rows)
        # Each completion carries an equal part of its row's density.
        parts = runs.repeated(runs.log_sum(log_densities) / runs.counts)
        return Polynomial.of(parts), error * runs.shares(log_densities)
    if rows.dimensions:
        log_integral, error = integrate(rows)
        return Polynomial.of(log_integral), error
    return evaluate(rows).marginal.density, 0.0


def completed_rows(rows: Integrand) -> tuple[Runs, Floats, Floats]:
    """Given their clusters' variables: the completions' runs, their joint log densities, and the errors of those."""
    assert rows.units.original is not None
    # A batch may hold one cluster several times running, so a run ends wherever the next row starts.
    is_first = np.diff(rows.units.original, prepend=-1) != 0
    return Runs(np.cumsum(is_first[rows.unit])), *integrate_with_categories(rows)


def integrate_with_categories(integrand: Integrand) -> tuple[Floats, Floats]:
    """`integrate`, plus the log probability of each unit's categorical covariates under their multinomial logits."""
    units, structure = integrand.units, integrand.units.structure

    def value(node: Node) -> Any:
        if node in units.known:
            return units.known[node][integrand.unit]
        outer = integrand.outer
        return outer[node] if node in outer else linear_predictor(structure.system[node], integrand.row, value)

    found, error = integrate(integrand)
    for covariate in of_level(structure.spec, units.level):
        table = np.column_stack([value(Node(name, units.level)) for name in covariate.columns])
        logits = [value(node) for node in structure.spec.logits(covariate)]
        chosen = sum(own * logit for own, logit in zip(indicators(covariate, table), logits, strict=True))
        found = found + (chosen - reduce(np.logaddexp, logits, np.zeros(())))
    return found, error


def locate(integrand: Integrand) -> Adaptation:
    """Each unit's mode and curvature.

    The batch has one axis. Where there may be several modes, the scale is widened to reach them all.
    """
    dimensions, (count,) = integrand.dimensions, integrand.shape
    starts = np.zeros((dimensions, 1))
    if integrand.units.may_have_modes and dimensions <= MOST_DIMENSIONS:
        starts = np.hstack([starts, OTHER_STARTS * np.eye(dimensions), -OTHER_STARTS * np.eye(dimensions)])
    found = Adaptation.standard(dimensions, count)
    for part in chunks(count, starts.shape[1] * stencil(dimensions).shape[1] * integrand.cost, 2**16):
        units = np.arange(count)[part]
        modes = Adaptation.standard(dimensions, starts.shape[1] * len(units))
        modes.centre = starts.repeat(len(units), axis=1)
        heights = find_modes(evaluate, integrand.take((np.tile(units, starts.shape[1]),)), modes)
        found[units] = spanning(modes, (heights + modes.log_volume).reshape(-1, len(units)))
    return found
