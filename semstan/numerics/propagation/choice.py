"""The rows that expectation propagation integrates in place of quadrature."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.batches import chunks
from semstan.numerics.blocks import Units
from semstan.numerics.integrand import Integrand, Integrator, integrands
from semstan.numerics.propagation.integral import AT_ONCE, Integral, Integrals
from semstan.numerics.propagation.rows import normal_plan
from semstan.planning.plan import Site
from semstan.planning.sites import sites, sites_of
from semstan.planning.structure import Structure

FEW_SITES = 10  # more, as a bifactor model has, cost as much as a grid with two axes
MARGIN = 2.0  # by which a row's error may grow from the middle of the draws to most others


def block_sites(units: Units, asked: Sequence[Node] = ()) -> tuple[Site, ...]:
    """None where the method doesn't apply, or leaves as many dimensions as there were."""
    structure = units.structure
    if structure.spec.multilevel or normal_plan(units).dimensions == units.plan.dimensions:
        return ()
    incomplete = frozenset(node.name for node, column in units.data.items() if np.isnan(column).any())
    own = Structure(structure.full, structure.group, incomplete)
    if (plan := next(sites(own), None)) is None:
        return ()
    # The latent response of a pair's item is summed out inside its site, and so can't be asked for.
    return sites_of(own) if any(item in asked for pair in plan.pairs for item in pair) else plan.sites


def faster_sites(units: Units, asked: Sequence[Node] = ()) -> tuple[Site, ...]:
    """The block's sites, unless quadrature is as quick: in one dimension, or on a grid that all rows share."""
    if units.plan.dimensions < 2 or not (found := block_sites(units, asked)):
        return ()
    grid = Integrator(units, tolerance=1.0, moments=False).grid
    is_quick = grid and grid.sizes and (grid.width == grid.sizes[0] or len(found) > FEW_SITES)
    return () if is_quick else found


def divided(
    units: Units, values: Floats, asked: Mapping[int, Sequence[Node]], tolerance: float
) -> Iterator[tuple[slice, Integral | Integrand]]:
    """The block in parts, each for a run of draws. A row that fails in an `Integral` follows in an integrand."""
    nodes = asked.get(ROW_LEVEL, ())
    if not len(values) or not (found := faster_sites(units, nodes)):
        yield from integrands(units, values, asked, tolerance)
        return
    allowed = tolerance**0.5 if units.is_sampled else tolerance  # what the other method would aim at
    middle = values.mean(axis=0, keepdims=True)
    for part in chunks(len(units), 1, AT_ONCE):
        rows = np.arange(len(units))[part]
        integrals = Integrals(units.take(rows), found, nodes, middle, tolerance, allowed)
        # Quadrature is quicker for all draws together than for one run after another.
        likely = integrals.error <= allowed / MARGIN
        if not likely.all():
            yield from integrands(units.take(rows[~likely]), values, asked, tolerance)
            if not likely.any():
                continue
            integrals = Integrals(units.take(rows[likely]), found, nodes, middle, tolerance, allowed)
        for draws in integrals.runs(len(values)):
            yield draws, (integral := Integral(integrals, values[draws]))
            if len(rough := np.flatnonzero(~integral.passes)):
                for run, integrand in integrands(integrals.units.take(rough), values[draws], asked, tolerance):
                    yield slice(draws.start + run.start, min(draws.start + run.stop, draws.stop)), integrand
