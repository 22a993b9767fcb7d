"""What a draw's likelihood costs, so that results can choose how many draws to use without looking at a clock."""

from math import inf

import numpy as np

from semstan.data.dataset import Dataset
from semstan.data.patterns import pattern_codes
from semstan.ir.table import Node, Spec
from semstan.numerics.blocks import is_given, is_quadratic
from semstan.numerics.levels.cost import levels_cost
from semstan.numerics.series.cost import dimensions, filter_cost, smoother_cost
from semstan.numerics.series.form import is_series
from semstan.planning.choice import integrated_plans
from semstan.planning.sites import sites
from semstan.planning.structure import Structure, structure_of

BUDGET = 4e7  # for one result, in the units of `draw_cost`: about three seconds
NODES = 9  # on an axis of a typical rule
MOST_NODES = 128  # about as many as importance sampling or a shared grid costs, in any number of dimensions
SITE = 20  # what expectation propagation and its series cost for one pseudo-observation


def draw_cost(spec: Spec, dataset: Dataset, scored: bool = False) -> float:
    """Roughly how many densities of one value at one node it takes to integrate every unit at one draw.

    Rows that are `scored` can't be replaced by their clusters' sigma points.
    """
    if is_series(spec):
        points = min(NODES ** dimensions(spec), MOST_NODES)
        return points * filter_cost(spec, dataset) + scored * smoother_cost(spec, dataset)
    if len(spec.levels) > 2:
        return levels_cost(spec, dataset, scored)
    structure = structure_of(spec)
    known = [Node(name, number) for number, level in enumerate(spec.levels, 1) for name in level.covariates]
    known += [node for node in structure.outcomes if is_given(structure, node) and dataset.is_complete(node.name)]
    rows, width, nodes = len(dataset), len(dataset.names), 1
    for plan in integrated_plans(structure, known).values():
        nodes *= min(NODES**plan.dimensions, MOST_NODES)
    if spec.multilevel and is_quadratic(structure) and not scored:
        rows = min(rows, len(dataset.unit_ids(spec.top_level)) * (width + 1))
    linear = width / 10 + width**2 / 1000
    linear += width + width**2 / 8 if spec.varying else 0  # a covariance matrix for each row
    links: float = nodes * max(len(structure.linked), 1) if nodes > 1 else len(structure.linked)
    if nodes > NODES and not spec.multilevel:
        links = min(links, _propagation_cost(spec, dataset))
    return spec.classes * (rows * (linear + links) + pattern_cost(dataset))


def total_cost(spec: Spec, dataset: Dataset) -> float:
    """The same for the sum over the units, which in a linear model needs only sufficient statistics."""
    if spec.multilevel or spec.has_lags or spec.classes > 1 or not is_quadratic(structure_of(spec)):
        return draw_cost(spec, dataset)
    return spec.n_groups * len(dataset.names) ** 2 + 2 * pattern_cost(dataset)


def pattern_cost(dataset: Dataset) -> float:
    """The part that goes to each missingness pattern's own inverse, which sufficient statistics don't save."""
    patterns = 0 if dataset.sample.complete else int(pattern_codes(np.isnan(dataset.values)).max())
    return patterns * len(dataset.names) / 2


def _propagation_cost(spec: Spec, dataset: Dataset) -> float:
    """For one row, where pseudo-observations apply. An item that has no table is evaluated on the row's own grid."""
    incomplete = frozenset(name for name in dataset.names if not dataset.is_complete(name))
    if (plan := next(sites(Structure(spec, 0, incomplete)), None)) is None:
        return inf
    untabulated = sum(len(site.items) for site in plan.sites if not site.tabulated)
    return NODES**plan.dimensions * (SITE * (len(plan.sites) + untabulated) + len(plan.sites) ** 2 / 2)
