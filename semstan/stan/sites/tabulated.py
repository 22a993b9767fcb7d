"""A site whose items are tabulated on one grid of its variable."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.numerics.pooling import pooled_cavities
from semstan.numerics.rules import grid_rule
from semstan.planning.plan import Plan, Site, without
from semstan.planning.sites import POOLING_ORDERS, are_crossed
from semstan.stan.algebra import Sum
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name, joined
from semstan.stan.item_table import SHORT_TEST, Grid, ItemTable
from semstan.stan.pair_table import PairTable
from semstan.stan.row_table import RowTable
from semstan.stan.sites.cases import CaseStep, mean_over_rows, over_rows, patterns
from semstan.stan.sites.censored import censored_only
from semstan.stan.sites.step import Moments
from semstan.stan.templates import macros

# Two tables for the halves of a scale have far fewer rows than one for the whole, if the whole has more possible
# patterns than the first number and no half more than the second.
HALVED_FROM, LARGEST_HALF = 100, 1300
REACH = 2.5  # posterior SDs by which the grid passes the most extreme row
LEAST_VARIANCE = 1e-8  # of z given a site; it keeps the precision finite where one node has all the mass
NARROWEST = 0.8  # a cavity's SD, in steps of the grid; the nodes could not resolve a narrower one
NODES_PER_CAVITY = 3  # for one item among crossed sites, whose terms of skewness make up for pooling too


class Part(NamedTuple):
    """The table of some of the site's items, with a row for each distinct pattern of their `columns`."""

    table: ItemTable | PairTable | RowTable
    columns: Sequence[Node]  # the items, and any observed predictors
    patterns: Name
    pattern: Name  # of each case
    likelihood: Name


class TabulatedStep(CaseStep):
    def __init__(self, columns: Columns, site: Site, degree: int, plan: Plan) -> None:
        super().__init__(columns, site, degree)
        self._is_crossed = are_crossed(plan.sites) and len(site.items) == 1
        self.powers = degree + 1
        cells, factor = self.cells, site.latents[0] if len(site.latents) == 1 else None
        known = {item: without(cells.system[item].parents, site.latents) for item in site.items}
        own_pairs = [pair for pair in plan.pairs if pair[0] in site.items]
        simple = without([item for item in site.items if not known[item]], [i for pair in own_pairs for i in pair])
        sets: list[Sequence[Node]] = [*self._sets(simple), *own_pairs, *([item] for item in site.items if known[item])]
        self.parts: list[Part] = []
        for number, items in enumerate(sets, 1):
            suffix = joined("_", self.label, "_", number) if len(sets) > 1 else joined("_", self.label)
            grid = Grid(self.name("grid"), Name("Q_grid"), joined("patterns", suffix))
            table: ItemTable | PairTable | RowTable
            if items in own_pairs:
                table = PairTable(cells, items, suffix, grid)
            elif known[items[0]]:
                table = RowTable(cells, items[0], factor, suffix, grid)
            else:
                table = ItemTable(cells, items, factor, None, suffix, grid)
            names = grid.rows, joined("pattern", suffix), joined("likelihood", suffix)
            self.parts.append(Part(table, (*items, *known[items[0]]), *names))
        self.common = ["Q_grid", *(name for part in self.parts for name in part.table.common)]
        # A large count or an outlying predictor can make a probability underflow, as a long test can.
        counts = any(cells.spec.family_at(item).counts for item in site.items)
        self.in_logs = counts or any(known.values()) or len(site.items) > SHORT_TEST

    def write(self, mean: Sum, variance: Sum) -> None:
        self.code = macros("sites/tabulated").step(self, mean, mean_over_rows(variance))

    def data(self, rows: Rows, prior: Moments, cavity: Moments, posterior: Moments, order: int) -> dict[Any, Any]:
        shared, rows = over_rows(prior), censored_only(rows, self.site.items)
        cavity, posterior = cavity.standardized(shared), posterior.standardized(shared)
        node, spacing = grid_rule(order, (np.abs(posterior.mean) + REACH * np.sqrt(posterior.variance)).max())
        pattern = patterns(rows, [column for part in self.parts for column in part.columns])[1]
        pooling = max(order // NODES_PER_CAVITY, POOLING_ORDERS[0]) if self._is_crossed else order
        case, mean, variance = pooled_cavities(pattern, *cavity, posterior.variance, pooling)
        first, values = self._case_data(rows, case)
        cases = rows.take(first)

        variance = np.maximum(variance, (NARROWEST * np.interp(mean, node, spacing)) ** 2)
        log_weight = np.log(spacing) - 0.5 * (node - mean[:, None]) ** 2 / variance[:, None]
        weight = np.exp(log_weight)
        nearest = np.abs(node - posterior.mean[first, None]).argmin(axis=1)
        powers = node[:, None] ** np.arange(self.powers)
        powers[:, 2] += LEAST_VARIANCE
        # Where there is no answer, the cavity is what the grid makes of it, so that the site is exactly flat.
        blank = np.isnan(cases.outcomes(self.site.items)).all(axis=1)
        mass, first_moment, second_moment = (weight[blank] @ powers[:, :3]).T
        mean[blank] = first_moment / mass
        variance[blank] = second_moment / mass - mean[blank] ** 2

        own: dict[str, Any] = {"powers": powers, "cavity": weight}
        own |= {"log_cavity": log_weight, "peak_at": nearest * len(first) + np.arange(len(first)) + 1}
        values |= {self.name(key): value for key, value in own.items()} | self._cavity_data(Moments(mean, variance))
        for part in self.parts:
            distinct, pattern = patterns(cases, part.columns)
            values |= part.table.data(cases.take(distinct), order)
            values |= {part.patterns: len(distinct), part.pattern: pattern + 1}
        return values | {"Q_grid": order}

    def _sets(self, items: Sequence[Node]) -> list[list[Node]]:
        """The items that share a table."""
        spec, found = self.cells.spec, list[list[Node]]()

        def possible(own: Sequence[Node]) -> int:
            return prod(len(spec.categories[item.name]) for item in own)

        for family in dict.fromkeys(map(spec.family_at, items)):
            own = [item for item in items if spec.family_at(item) is family]
            halves = [own[: len(own) // 2], own[len(own) // 2 :]]
            halved = family.ordinal and len(own) > 2 and possible(own) > HALVED_FROM
            found += halves if halved and max(map(possible, halves)) <= LARGEST_HALF else [own]
        return found
