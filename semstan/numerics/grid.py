"""One grid for all rows, where the factors of discrete outcomes are all that is integrated numerically.

An outcome's link is then evaluated once for each value and node, and not for each row. Given the plan's general
factors each specific factor is summed out on its own, by a matrix product unless it has bifactor items.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.polynomials import product, total
from semstan.ir.table import Node
from semstan.numerics.batches import apply, chunks, solve_lower
from semstan.numerics.blocks import Units
from semstan.numerics.equations import linear_predictor, lookup, response_of
from semstan.numerics.regression import Regression
from semstan.numerics.rules import Axis, trapezoid
from semstan.planning.searches import Sources

ROWS_PER_ANSWER = 3  # with fewer, nodes placed for each row are cheaper

type Axes = frozenset[Node]
WIDTHS = {25: 5.6, 33: 6.0, 43: 6.3, 57: 6.6, 77: 7.0, 105: 7.5, 145: 8.0, 201: 9.0}  # by size, in SDs
MOST_NODES = 2**21  # in the table of the general factors and one specific factor
STRAGGLERS = 0.01  # the share of rows that may be left to adaptive quadrature
SMALLEST = 1e-200  # a sum below it may have lost terms to underflow


@dataclass(frozen=True)
class _Outcome:
    """An answer is a value of the outcome with those of its observed predictors. `examples` has a row for each."""

    node: Node
    examples: Ints
    answers: Ints  # of each row; -1 where the outcome is missing


class ResponseTables:
    """Log probabilities on the grid for each distinct answer, and each row's sum of those with the same factors."""

    def __init__(self, units: Units) -> None:
        from scipy.sparse import eye_array, hstack

        self.units, self.outcomes = units, dict[Axes, list[_Outcome]]()
        sources = Sources(units.structure, units.known)
        for outcome in map(self._outcome, units.with_density):
            if len(outcome.examples):
                self.outcomes.setdefault(frozenset(sources.of_predictor(outcome.node)), []).append(outcome)
        answers = [len(outcome.examples) for outcomes in self.outcomes.values() for outcome in outcomes]
        self.are_short = bool(answers) and ROWS_PER_ANSWER * np.mean(answers) < len(units)
        self._chosen = {}  # rows × answers: 1 for each answer given. A missing one, -1, picks the row of zeros.
        for axes, own in self.outcomes.items():
            each = [eye_array(len(one.examples) + 1, len(one.examples), format="csr")[one.answers] for one in own]
            self._chosen[axes] = hstack(each, format="csr")
        self._parts: dict[tuple[Axes, int, int], Any] = {}

    def _observed_predictors(self, node: Node) -> list[Floats]:
        columns = []
        for parent in self.units.structure.system[node].parents:
            if parent in self.units.known:
                columns.append(self.units.known[parent])
            elif parent not in self.units.plan.conditioned:
                columns += self._observed_predictors(parent)
        return columns

    def _outcome(self, node: Node) -> _Outcome:
        rows = np.flatnonzero(~np.isnan(self.units.data[node]))
        examples = codes = np.zeros(len(rows), dtype=np.intp)
        for column in (self.units.data[node], *self._observed_predictors(node)):
            own = np.unique(column[rows], return_inverse=True)[1]
            _, examples, codes = np.unique(codes * len(rows) + own, return_index=True, return_inverse=True)
        answers = np.full(len(self.units), -1)
        answers[rows] = codes
        return _Outcome(node, rows[examples], answers)

    def tables(self, values: Floats, grid: Mapping[Node, Floats]) -> dict[Axes, Floats]:
        """Answers × three axes of the grid × draws, for the factors' values on the grid (three axes × draws × 1)."""
        structure, row = self.units.structure, lookup(values)

        def table(outcome: _Outcome) -> Floats:
            def value(node: Node) -> Floats:
                if node in self.units.known:
                    return self.units.known[node][outcome.examples]
                return grid[node] if node in grid else linear_predictor(structure.system[node], row, value)

            equation, y = structure.system[outcome.node], self.units.data[outcome.node][outcome.examples]
            predictor = linear_predictor(equation, row, value) + np.zeros((1, 1, 1, len(values), 1))
            logits = [linear_predictor(own, row, value) + np.zeros(predictor.shape) for own in equation.logits]
            log_p = structure.families[outcome.node].log_density(y, response_of(equation, row, predictor, logits))
            return np.moveaxis(log_p, -1, 0)

        return {axes: np.ascontiguousarray(np.concatenate([*map(table, own)])) for axes, own in self.outcomes.items()}

    def on_rows(self, tables: Mapping[Axes, Floats], rows: slice) -> dict[Axes, Floats]:
        """Three axes of the grid × draws × rows."""
        found = {}
        for axes, table in tables.items():
            key = axes, rows.start, rows.stop
            if key not in self._parts:
                self._parts[key] = self._chosen[axes][rows]
            sums = self._parts[key] @ table.reshape(len(table), -1)
            found[axes] = np.ascontiguousarray(sums.T).reshape(*table.shape[1:], -1)
        return found


@dataclass
class GridResult:
    """Arrays end in draws × rows. The moments, if asked for, are those of the standardized explicit latents."""

    log_integral: Floats
    error: Floats
    mean: Floats
    cov: Floats


class Grid:
    """A grid that is refined until nearly all rows pass the error check, and is given up if no size is fine enough."""

    def __init__(self, units: Units, tolerance: float) -> None:
        self.responses, self.tolerance = ResponseTables(units), tolerance
        general = len(units.plan.general)
        self._axes = max(general, *map(len, self.responses.outcomes), 1)
        self.sizes = [size for size in WIDTHS if self.responses.are_short and size ** (general + 1) <= MOST_NODES]

    @property
    def width(self) -> int:
        """The size of a row's largest table."""
        return self.sizes[0] ** self._axes

    def integrate(self, regression: Regression, moments: bool) -> GridResult | None:
        while self.sizes:
            sums = _Sums(regression, self.responses, trapezoid(self.sizes[0], WIDTHS[self.sizes[0]]), moments)
            rows = chunks(len(regression.units), len(regression.values) * self.width, 2**16)
            with np.errstate(divide="ignore", invalid="ignore"):
                each = zip(*map(sums.over, rows), strict=True)
                found = GridResult(*(np.concatenate(parts, axis=-1) for parts in each))
            if np.mean(found.error <= self.tolerance) >= 1 - STRAGGLERS:
                return found
            self.sizes.pop(0)
        return None


class _Sums:
    """Arrays are specific factor × first general × second general × draws × rows, of length 1 where they can be."""

    def __init__(self, regression: Regression, responses: ResponseTables, axis: Axis, moments: bool) -> None:
        self.regression, self.responses, self.axis, self.moments = regression, responses, axis, moments
        self.nodes, self.general = regression.explicit, regression.units.plan.general
        self.specific = [node for node in self.nodes if node not in self.general]
        self.z = {node: np.moveaxis(axis.nodes.reshape(-1, 1, 1, 1, 1), 0, self._axis(node)) for node in self.nodes}
        root, mean = regression.root[: len(self.nodes)], regression.mean[: len(self.nodes)]
        self.centre = mean.mean(axis=-1, keepdims=True)
        self.sd = np.sqrt((root**2).sum(axis=1) + mean.var(axis=-1, keepdims=True))
        self.whiten = solve_lower(root, np.eye(len(root))[..., None, None] * self.sd)
        self.precision = np.einsum("ki...,kj...->ij...", self.whiten, self.whiten)
        self.tables = responses.tables(
            regression.values, {n: self.centre[j] + self.sd[j] * self.z[n] for j, n in enumerate(self.nodes)}
        )
        self.functions = np.array([np.ones_like(axis.nodes), *axis.probes, axis.ends, axis.nodes, axis.nodes**2])
        self.functions = self.functions[: 6 if moments else 4]
        self._weighted: dict[Node, Floats] = {}  # each specific factor's kernel times `functions`, for all rows
        self._split_prior()

    def _axis(self, node: Node) -> int:
        return 1 + self.general.index(node) if node in self.general else 0

    def _split_prior(self) -> None:
        """The prior at the rows' average mean, as the general factors' density and each specific one's given them."""
        precision, place = self.precision, self.nodes.index
        cross = {node: total(precision[place(node), place(s)] * self.z[s] for s in self.general) for node in self.nodes}
        log_general = total(-self.z[node] * cross[node] / 2 for node in self.general)
        self.kernels = {}
        for node in self.specific:
            own = precision[place(node), place(node)]
            self.kernels[node] = np.exp(-own * (self.z[node] + cross[node] / own) ** 2 / 2)
            log_general = log_general + cross[node] ** 2 / own / 2
        self.general_prior = np.exp(log_general)

    def over(self, rows: slice) -> tuple[Floats, Floats, Floats, Floats]:
        # A row's own prior mean only reweights each axis.
        offset = (self.regression.mean[: len(self.nodes), :, rows] - self.centre) / self.sd
        slopes = apply(self.precision, offset)
        log_integral = self.regression.log_density[:, rows] - (offset * slopes).sum(axis=0) / 2
        log_integral += np.log(np.diagonal(self.whiten)).sum(axis=-1) + len(self.nodes) * self.axis.log_weights[0]
        logs = self.responses.on_rows(self.tables, rows)
        for node, slope in zip(self.nodes, slopes, strict=True):
            logs[frozenset([node])] = logs.get(frozenset([node]), 0) + slope * self.z[node]
        factors = {}
        for nodes, log in logs.items():
            top = log.max(axis=(0, 1, 2))
            factors[nodes], log_integral = np.exp(log - top), log_integral + top
        given_general = {node: self._summed_out(node, factors) for node in self.specific}
        on_general = (factor for nodes, factor in factors.items() if nodes.issubset(self.general))
        shares = product([self.general_prior, *on_general, *(sums[:1] for sums in given_general.values())])[0]
        integral = shares.sum(axis=(0, 1))
        shares = shares / integral
        expected = {node: sums[1:] / (sums[0] + SMALLEST**1.5) for node, sums in given_general.items()}
        error = np.where(integral > SMALLEST, self._error(shares, expected), np.inf)
        moments = self._moments(shares, expected, offset) if self.moments else (offset[:0], offset[:0])
        return log_integral + np.log(integral), error, *moments

    def _summed_out(self, node: Node, factors: dict[frozenset[Node], Floats]) -> Floats:
        """The sum over a specific factor of each of `functions`, which take that factor's axis."""
        own, kernel = product(factor for nodes, factor in factors.items() if node in nodes), self.kernels[node]
        if own.shape[1:3] != (1, 1):
            return np.tensordot(self.functions, own * kernel, 1)
        size, first, second, draws, _ = kernel.shape
        if node not in self._weighted:
            weighted = np.multiply(kernel.transpose(3, 4, 1, 2, 0), self.functions[:, None, None], order="C")
            self._weighted[node] = weighted.reshape(draws, -1, size)
        sums = self._weighted[node] @ own[:, 0, 0].swapaxes(0, 1)
        return np.moveaxis(sums.reshape(draws, len(self.functions), first, second, -1), 0, 3)

    def _error(self, shares: Floats, expected: dict[Node, Floats]) -> Floats:
        """The error along each axis is estimated given those before it, since a narrow ridge can have wide margins."""
        rough = total(sums[0] ** 2 + sums[1] ** 2 + sums[2] for sums in expected.values())
        error, margin = (shares * rough).sum(axis=(0, 1)), shares.sum(axis=1)
        if self.general:
            error += self.axis.error(margin)
        if len(self.general) == 2:
            error += (margin * self.axis.error(shares.swapaxes(0, 1) / (margin + SMALLEST))).sum(axis=0)
        return error

    def _moments(self, shares: Floats, expected: dict[Node, Floats], offset: Floats) -> tuple[Floats, Floats]:
        def average(*factors: Floats) -> Floats:
            return (shares * product(factors)).sum(axis=(0, 1))

        first = [self.z[node][0] if node in self.general else expected[node][3] for node in self.nodes]
        mean = np.array([average(value) for value in first])
        cov = -mean[:, None] * mean
        for j, node in enumerate(self.nodes):
            cov[j, j] += average(first[j] ** 2 if node in self.general else expected[node][4])
            for k in range(j):
                cov[j, k] = cov[k, j] = cov[j, k] + average(first[j], first[k])
        return apply(self.whiten, mean - offset), np.einsum("ik...,kl...,jl...->ij...", self.whiten, cov, self.whiten)
