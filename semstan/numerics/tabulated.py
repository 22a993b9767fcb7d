"""Many persons' integrals over several random effects at many draws, with the filter run once for all draws.

Importance sampling keeps each person's points in place, so from draw to draw only their density in the population
changes. That is exact where every parameter of the rows is random. Any other moves a person's likelihood by what it
does at that person's posterior mean. That errs slightly, with either sign over the draws, but adds up over persons.
So a few integrals are also worked out in full, and what they differ by counts in every error.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.polynomials import Polynomial, total
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.batches import chunks, solve_lower
from semstan.numerics.blocks import Units
from semstan.numerics.equations import Lookup, lookup
from semstan.numerics.integrand import NODES_AT_ONCE, Integrand, integrands
from semstan.numerics.integration import evaluate, integrate, locate
from semstan.numerics.rules import Sampling
from semstan.numerics.series.cost import FEWEST_TABULATED, TABULATED_EFFECTS, TABULATED_POINTS
from semstan.numerics.series.likelihood import Series
from semstan.numerics.series.space import Effects

FEWEST_DRAWS = 20
FINEST = 1e-3  # the least tolerance that it serves
ROUGH = 0.2  # a standard error at which a person's integral at a draw is worked out anew
CHECKED = 24  # pairs of a draw and a person, which tell the size of an error to about a quarter


def suits(block: Units, values: Floats, by_person: bool) -> bool:
    """A sum over the persons needs the rows' parameters to be the same at all draws."""
    series, conditioned = block.series, set(block.plan.conditioned)
    if (
        not series
        or len(conditioned) < TABULATED_EFFECTS
        or len(values) < FEWEST_DRAWS
        or len(block) < FEWEST_TABULATED
    ):
        return False
    is_normal = not block.structure.families and conditioned == set(series.dynamic)
    return is_normal and (by_person or not _rows_vary(block, values))


def _rows_vary(block: Units, values: Floats) -> bool:
    return bool(np.ptp(values[:, [row.level == ROW_LEVEL for row in block.structure.spec.rows]], axis=0).any())


class _Table(Series):
    """The density at points that are fixed: a quadratic in the linear effects, with points × 1 × persons."""

    def __init__(self, series: Series, row: Lookup, effects: dict[Node, Floats]) -> None:
        vars(self).update(vars(series))
        count, persons = len(next(iter(effects.values()))), np.arange(len(series.persons))
        symbols = {node: Polynomial.symbol(node) for node in series.linear}
        runs = (
            {node: own[some] for node, own in effects.items()}
            for some in chunks(count, series.cost * len(persons), NODES_AT_ONCE)
        )
        parts = [series.density(row, symbols | run, persons).terms for run in runs]
        self.quadratics = Polynomial((key, np.concatenate([own[key] for own in parts])) for key in parts[0])
        self.points = slice(None)

    def density(self, row: Lookup, effects: Effects, persons: Ints) -> Polynomial:
        return self.quadratics.mapped(lambda own: own[self.points]).at({node: effects[node] for node in self.linear})


def _heights(integrand: Integrand, effects: Floats, series: Series | None) -> Floats:
    """The log joint density of the data and the conditioned `effects`, on their own scale: points × draws × units."""
    size, regression = len(effects), copy(integrand.regression)
    regression.units = copy(regression.units)
    regression.units.series = series
    mean, root = integrand.terms["mean"][:size, None], integrand.terms["root"][:size, :size]
    points = solve_lower(root, effects - mean)
    heights = evaluate(replace(integrand, regression=regression), points).log_height
    return heights - total(np.log(root[k, k]) for k in range(size))


def tabulated_integrals(block: Units, values: Floats, tolerance: float) -> Iterator[tuple[slice, Floats, Floats]]:
    """For runs of draws, each person's log likelihood and its standard error."""
    assert block.series
    centre, nodes, persons = values.mean(axis=0, keepdims=True), block.plan.conditioned, np.arange(len(block))
    _, central = next(integrands(block, centre, {}, tolerance))
    adaptation, rule = (
        locate(central.take((0 * persons, persons))),
        Sampling(len(nodes), TABULATED_POINTS, matched=False),
    )
    standard, log_weights = (own[..., None, :] for own in rule.nodes((len(block),), central.integrator.rng))
    placed = evaluate(central, adaptation.points(standard))
    effects = np.array([placed.values[node] for node in nodes])
    volume = adaptation.log_volume + total(np.log(central.terms["root"][k, k]) for k in range(len(nodes)))

    def shares_of(integrand: Integrand) -> tuple[Floats, Floats]:
        heights = np.empty((rule.size, *integrand.shape))
        for some in chunks(rule.size, int(np.prod(integrand.shape)), NODES_AT_ONCE // 2):
            table.points = some
            heights[some] = _heights(integrand, effects[:, some], table)
        heights += log_weights
        top = heights.max(axis=0)
        shares = np.exp(heights - top)
        return shares / shares.sum(axis=0), top + np.log(shares.sum(axis=0)) + volume

    table = _Table(block.series, lookup(centre), dict(zip(nodes, effects, strict=True)))
    middle = (effects * shares_of(central)[0]).sum(axis=1, keepdims=True)
    at_middle = _Table(block.series, lookup(centre), dict(zip(nodes, middle, strict=True)))
    excess = None if _rows_vary(block, values) else 0.0
    for draws, integrand in integrands(block, values, {}, tolerance):
        shares, value = shares_of(integrand)
        error = rule.errors(shares, standard, log_weights)[0]
        if _rows_vary(block, values):
            value += (_heights(integrand, middle, block.series) - _heights(integrand, middle, at_middle))[0]
        if len((rough := np.nonzero(~(error < ROUGH)))[0]):
            value[rough], error[rough] = integrate(integrand.take(rough))
        excess = _excess(integrand, value, error) if excess is None else excess
        yield draws, value, np.hypot(error, excess)


def _excess(integrand: Integrand, value: Floats, error: Floats) -> float:
    """The root mean square by which some values miss their full integrals, beyond the errors of both."""
    places = np.unique(np.linspace(0, value.size - 1, CHECKED).astype(np.intp))
    draws, persons = np.unravel_index(places, value.shape)
    full, its_error = integrate(integrand.take((draws, persons)))
    squares = (value[draws, persons] - full) ** 2 - error[draws, persons] ** 2 - its_error**2
    return float(np.sqrt(np.nan_to_num(squares, posinf=0, neginf=0).mean().clip(0)))
