"""The likelihood of a site's items at given values of its variable."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.families import Response
from semstan.ir.table import Node
from semstan.numerics.equations import linear_predictor, response_of
from semstan.numerics.propagation.measures import Columns, Measure
from semstan.numerics.rules import trapezoid
from semstan.planning.plan import Site
from semstan.planning.structure import Structure

LOOKUP = 0.1  # the cost of looking a density up, and of weighting it, against that of evaluating it
PAIR_REACH = 7.0  # in SDs of what two items' residuals share


class Answers(NamedTuple):
    """An answer is an item's value with those of its observed predictors."""

    examples: Ints  # a row with each
    of_row: Ints


def _distinct(columns: Sequence[np.ndarray]) -> Answers:
    examples = codes = np.zeros(len(columns[0]), dtype=np.intp)
    for column in columns:
        own = np.unique(column, return_inverse=True)[1]
        _, examples, codes = np.unique(codes * len(codes) + own, return_index=True, return_inverse=True)
    return Answers(examples, codes)


class Items(Measure):
    """At nodes that all rows share, each distinct answer is evaluated once."""

    def __init__(self, structure: Structure, site: Site, data: Columns, known: Columns) -> None:
        super().__init__(structure, site, data, known)
        self._answers: dict[tuple[Node, ...], Answers] = {}  # of each item, and of each pair with a residual covariance
        for item in self.items:
            columns = [data[item], *(known[node] for node in self._observed(item))]
            self._answers[item,] = _distinct([np.nan_to_num(column, nan=np.inf) for column in columns])
        blocks = (tuple(node for node in block if node in self.items) for block in structure.residual_blocks)
        pairs = [block for block in blocks if len(block) == 2]
        self._answers |= {pair: _distinct([self._answers[item,].of_row for item in pair]) for pair in pairs}
        self._parts = [*pairs, *((item,) for item in self.items if not any(item in pair for pair in pairs))]

    def cost(self, shared: bool) -> float:
        """Of one node, in evaluations of a density."""
        answers = [self._answers[part] for part in self._parts]
        return sum(len(own.examples) + LOOKUP * len(own.of_row) if shared else len(own.of_row) for own in answers)

    def at_nodes(self, nodes: Floats, shared: bool) -> Floats:
        """Nodes × draws × rows."""
        found = np.zeros(())
        for part in self._parts:
            table = (self._single if len(part) == 1 else self._pair)(part, nodes, shared)
            found = found + (table.take(self._answers[part].of_row, axis=-1) if shared else table)
        return found

    def _single(self, part: tuple[Node, ...], nodes: Floats, shared: bool) -> Floats:
        return self._log_density(part[0], *self._response(part[0], nodes, shared))

    def _pair(self, pair: tuple[Node, ...], nodes: Floats, shared: bool) -> Floats:
        """Two probit items are independent given a specific factor, which is summed out."""
        given = [self._response(item, nodes, shared) for item in pair]
        covariance = self.row(self.structure.system[pair[0]].covariances[pair[1]])
        correlation = covariance / (given[0][1].scale * given[1][1].scale)
        common = np.abs(correlation).clip(0, 0.999)
        step = np.sqrt((1 - common) / (1 + common)).min()  # the SD given two answers at its sharpest
        axis = trapezoid(2 * ceil(PAIR_REACH / step) + 1, PAIR_REACH)
        specific = np.sqrt(common) * axis.nodes[:, None, None, None]
        found = np.exp(axis.log_weights - axis.nodes**2 / 2)[:, None, None, None]
        signs = np.ones_like(correlation), np.sign(correlation)
        for item, (y, own), sign in zip(pair, given, signs, strict=True):
            predictor, scale = own.predictor + sign * own.scale * specific, own.scale * np.sqrt(1 - common)
            table = np.exp(self._log_density(item, y, replace(own, predictor=predictor, scale=scale)))
            if shared:
                table = table[..., self._answers[item,].of_row[self._answers[pair].examples]]
            found = found * table
        return np.log(found.sum(axis=0).clip(np.finfo(float).tiny))

    def _response(self, item: Node, nodes: Floats, shared: bool) -> tuple[Floats, Response]:
        """The item's value and distribution: for each distinct answer on a shared grid, and else for each row."""
        system, rows = self.structure.system, self._answers[item,].examples if shared else slice(None)

        def value(node: Node) -> Floats:
            if node == self.node:
                return nodes
            return self.known[node][rows] if node in self.known else linear_predictor(system[node], self.row, value)

        predictor = nodes if item == self.node else linear_predictor(system[item], self.row, value) + 0 * nodes
        return self.data[item][rows], response_of(system[item], self.row, predictor)

    def _log_density(self, item: Node, y: Floats, response: Response) -> Floats:
        with np.errstate(over="ignore"):
            found = self.structure.families[item].log_density(np.nan_to_num(y, nan=1), response)
        return np.where(np.isnan(y), 0, found)

    def _observed(self, node: Node) -> list[Node]:
        parents = [] if node == self.node else self.structure.system[node].parents
        return [own for parent in parents for own in ([parent] if parent in self.known else self._observed(parent))]
