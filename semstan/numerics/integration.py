"""Adaptive integration of many units at once: each gets as fine a rule as its own error asks for."""

from collections.abc import Generator, Iterator
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.numerics.adaptation import Adaptation, locate
from semstan.numerics.batches import chunks
from semstan.numerics.grid import Grid, GridResult
from semstan.numerics.rules import Rule, first_rule

if TYPE_CHECKING:
    from semstan.numerics.blocks import Units
    from semstan.numerics.integrand import Integrand

MISPLACED = 0.1  # an error that says that the nodes of another draw are of no use here
NODES_AT_ONCE = 2**15


class Integrator:
    """What one level of a block has learned, for its later draws: where its units' mass lies, and which rule will do.

    Neither is taken on trust, since every integral is checked. Random numbers are seeded.
    """

    def __init__(self, units: "Units", tolerance: float, moments: bool) -> None:
        self.tolerance, self.is_sampled = tolerance, units.is_sampled
        self.rule = first_rule(units, moments, tolerance)
        self.adaptation = Adaptation.standard(units.plan.dimensions, len(units))
        self.placed = np.zeros(len(units), dtype=bool)
        self.rng = np.random.default_rng(int(units.places[0]))
        # Rows need be no more exact than their cluster's sampling error lets show.
        for_rows = max(tolerance, self.rule.allowed(tolerance) / 10)
        self.below = {rows: Integrator(rows, for_rows, moments) for rows in units.levels[1:]}
        shares_a_grid = units.plan.method == "grid" and units.patterns.count == 1
        self.grid = Grid(units, tolerance) if shares_a_grid else None

    def learn(self, failures: Floats) -> Rule | None:
        """Start finer from now on along the axes where this large a share failed; returns the rule if it is new."""
        finer = self.rule.finer(failures > 1 / 3) if (failures > 1 / 3).any() else None
        self.rule = finer or self.rule
        return finer

    def place(self, integrand: "Integrand") -> None:
        """Locate the units not met before, at the middle one of their draws (and of their cluster's nodes)."""
        units, first = np.unique(integrand.unit, return_index=True)
        new = ~self.placed[units]
        if new.any():
            middle = [np.full(new.sum(), size // 2) for size in integrand.shape[:-1]]
            self.adaptation[units[new]] = locate(integrand.take((*middle, first[new])))
            self.placed[units] = True
            for rows in self.below.values():
                rows.placed[:] = False  # they were placed for a cluster far from where it turned out to be


class Piece:
    """Some of a batch under one rule. A later piece overrules an earlier one.

    `index` picks them from the batch. `standard` are the rule's points, and `shares` their shares of the integral.
    """

    def __init__(self, index: tuple, integrand: "Integrand", adaptation: Adaptation, rule: Rule) -> None:
        self.index, self.integrand, self.adaptation, self.rule = index, integrand, adaptation, rule
        self.standard, log_weights = rule.nodes(integrand.shape, integrand.integrator.rng)
        self.evaluation = integrand(adaptation.points(self.standard))
        self.shares = shares = self.evaluation.log_height + log_weights
        top = shares.max(axis=0).clip(np.finfo(float).min)
        shares -= top
        np.exp(shares, out=shares)
        integral = shares.sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):  # data that the values make impossible
            shares /= integral
            self.log_integral = top + np.log(integral) + adaptation.log_volume
        self.errors = rule.errors(shares, self.standard, log_weights)


def pieces(integrand: "Integrand") -> Iterator[Piece]:
    """First the whole batch, with the nodes of an earlier draw; then what failed, while there are finer rules."""
    integrator = integrand.integrator
    integrator.place(integrand)
    rule, waiting = integrator.rule, np.arange(prod(integrand.shape))
    errors = yield from _attempt(integrand, rule, waiting, None)
    adaptation = None
    while (rough := errors > rule.allowed(integrator.tolerance)).any():
        failed = np.flatnonzero(rough.any(axis=0))
        waiting, finer = waiting[failed], rule.finer(rough.any(axis=1))
        if adaptation is not None:
            adaptation = adaptation[failed]
        elif integrator.is_sampled:  # placing the points anew costs less than taking more of them
            adaptation, finer = _revised(integrand, waiting, np.ones(len(waiting), dtype=bool)), rule
        else:
            misplaced = errors[:, failed].max(axis=0) > MISPLACED
            adaptation = _revised(integrand, waiting, misplaced)
            finer = integrator.learn(rough[:, failed[~misplaced]].sum(axis=1) / rough.shape[1]) or finer
        if finer is None:
            return
        rule = finer
        errors = yield from _attempt(integrand, rule, waiting, adaptation)


def _attempt(
    integrand: "Integrand", rule: Rule, waiting: Ints, adaptation: Adaptation | None
) -> Generator[Piece, None, Floats]:
    """The pieces under one rule, each small enough to stay in the cache. Returns their errors (parts × waiting)."""
    errors = []
    for part, index, some in _parts(integrand, waiting, rule.size * integrand.cost, first=adaptation is None):
        piece = Piece(
            index, some, integrand.integrator.adaptation[some.unit] if adaptation is None else adaptation[part], rule
        )
        errors.append(piece.errors.reshape(len(piece.errors), part.stop - part.start))
        yield piece
    return np.concatenate(errors, axis=1)


def _parts(
    integrand: "Integrand", waiting: Ints, nodes: float, first: bool
) -> Iterator[tuple[slice, tuple, "Integrand"]]:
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


def _revised(integrand: "Integrand", waiting: Ints, misplaced: Flags) -> Adaptation:
    adaptation = integrand.integrator.adaptation[integrand.unit[waiting % integrand.shape[-1]]]
    if misplaced.any():
        adaptation[misplaced] = locate(integrand.take(np.unravel_index(waiting[misplaced], integrand.shape)))
    return adaptation


def on_grid(integrand: "Integrand", moments: bool) -> tuple[GridResult, tuple[Ints, ...]] | None:
    """For a full table of draws and rows that can share a grid: the result, and the pairs for which it won't do."""
    grid = integrand.integrator.grid
    found = grid.integrate(integrand.regression, moments) if grid and len(integrand.shape) == 2 else None
    return None if found is None else (found, np.nonzero(~(found.error <= integrand.integrator.tolerance)))


def integrate(integrand: "Integrand") -> tuple[Floats, Floats]:
    """The log of the integral and its error, for the whole batch."""
    if not integrand.dimensions:
        evaluation = integrand.exactly()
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
