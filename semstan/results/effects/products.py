"""A pair's effects as polynomials in their moderators, with chain × draw coefficients.

A path's effect is the product of the partial derivatives along it. Random coefficients and mediators in that product
are replaced by their equations, and it is averaged over their residuals. That is how the covariance of two random
slopes enters. Moderators are set to their values, so what they covary with does not move with them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.polynomials import Monomial, Polynomial, product
from semstan.ir.table import Node
from semstan.results.conditional_mean import own_mean
from semstan.results.effects.paths import Pair, Path

DIRECT, INDIRECT, FEEDBACK, TOTAL_INDIRECT, TOTAL = "direct", "indirect", "feedback", "total indirect", "total"
MOST_UNSTABLE = 0.01  # of the draws of a feedback loop; more would reach the ends of an interval


@dataclass(frozen=True, eq=False)
class Effect:
    kind: str
    via: str
    polynomial: Polynomial


@dataclass(frozen=True, eq=False)
class Products:
    pair: Pair
    values: Floats
    _expansions: dict[Node, Polynomial] = field(default_factory=dict)

    def effects(self, paths: list[Path]) -> Iterator[Effect]:
        """With an indirect effect for each of these paths that has mediators."""
        pair, start = self.pair, self.pair.predictor
        direct = [self.slopes[start, part] for part in pair.parts if (start, part) in self.slopes]
        mediated = self._mediated()
        onward = [mediated[end] for end in pair.parts if end in mediated and mediated[end].terms]
        if direct:
            yield self._effect(DIRECT, direct)
        specific = {
            path: Polynomial.of(product(self.slopes[step] for step in pairwise(path)))
            for path in sorted(paths, key=len)
            if len(path) > 2
        }
        for path, own in specific.items():
            yield self._effect(INDIRECT, [own], " -> ".join(map(pair.name, path[1:-1])))
        if paths and any(len(block) > 1 for block in self.blocks):
            yield self._effect(FEEDBACK, [*onward, *(own * -1.0 for own in specific.values())])
        if onward:
            yield self._effect(TOTAL_INDIRECT, onward)
        yield self._effect(TOTAL, direct + onward)

    @cached_property
    def blocks(self) -> list[tuple[Node, ...]]:
        """What the predictor moves on its way, in causal order. A feedback loop is one entry."""
        moved = self.pair.nodes & self.pair.downstream
        return [block for block in self.pair.graph.order if block[0] in moved]

    @cached_property
    def slopes(self) -> dict[tuple[Node, Node], Polynomial]:
        """The derivative of each variable on a path by each of its predictors on one."""
        graph = self.pair.graph
        means = {node: own_mean(graph.system[node], self.values) for block in self.blocks for node in block}
        steps = ((parent, node) for node in means for parent in graph.parents(node) if parent in self.pair.nodes)
        return {(parent, node): means[node].derivative(parent) for parent, node in steps}

    def _mediated(self) -> dict[Node, Polynomial]:
        """Each variable's sum over all walks of two steps or more, without listing them."""
        start, found = self.pair.predictor, dict[Node, Polynomial]()
        total = dict[Node, Polynomial]()
        for block in self.blocks:
            first = {node: self.slopes.get((start, node), Polynomial()) for node in block}
            passed = {}
            for node in block:
                before = (parent for parent in self.pair.graph.parents(node) if parent in total)
                passed[node] = sum((total[parent] * self.slopes[parent, node] for parent in before), Polynomial())
            if len(block) > 1:
                returns = self._returns(block)
                inflow = [first[node] + passed[node] for node in block]
                for row, node in enumerate(block):
                    passed[node] += sum(own * returns[..., row, column] for column, own in enumerate(inflow))
            found |= passed
            total |= {node: first[node] + passed[node] for node in block}
        return found

    def _returns(self, loop: tuple[Node, ...]) -> Floats:
        """B + B² + ..., for the paths B inside a feedback loop."""
        names = ", ".join(node.name for node in loop)
        paths = np.zeros((*self.values.shape[:-1], len(loop), len(loop)))
        for (parent, node), slope in self.slopes.items():
            if parent in loop and node in loop:
                if slope.variables:
                    raise self.pair.refusal(f"a path in the feedback loop of {names} is moderated.")
                paths[..., loop.index(node), loop.index(parent)] = slope.constant
        if (share := np.mean(np.abs(np.linalg.eigvals(paths)).max(axis=-1) >= 1)) > MOST_UNSTABLE:
            raise SemstanError(
                f"The feedback loop of {names} is unstable in {share:.0%} of the draws: its effects grow with each "
                "round, so they have no total. The direct effects are in fit.estimates()."
            )
        return np.linalg.solve(np.eye(len(loop)) - paths, paths)

    @cached_property
    def averaged(self) -> set[Node]:
        """The variables that can't be held at a value: each cluster or the predictor decides them."""
        return (self.pair.graph.random | self.pair.downstream) - {self.pair.predictor}

    @cached_property
    def moderators(self) -> list[Node]:
        """What a path's slope depends on. If that is a mediator, the predictor stands for it."""
        graph, found = self.pair.graph, list[Node]()
        waiting = [node for slope in self.slopes.values() for node in slope.variables]
        for node in waiting:
            if node not in self.averaged:
                found.append(node)
            elif node in graph.random:
                waiting += [parent for parent in graph.parents(node) if parent not in waiting]
            else:
                found.append(self.pair.predictor)
        return list(dict.fromkeys(found))

    def _effect(self, kind: str, terms: list[Polynomial], via: str = "") -> Effect:
        expanded = self._expanded(sum(terms, Polynomial()))
        averaged = []
        for monomial, coefficient in expanded.terms.items():
            moment = self._moment(tuple(node for node in monomial if node in self.averaged))
            if moment is not None:
                averaged.append((tuple(node for node in monomial if node not in self.averaged), coefficient * moment))
        return Effect(kind, via, Polynomial(averaged))

    def _expanded(self, polynomial: Polynomial) -> Polynomial:
        """With each averaged variable replaced by its equation. Its symbol then stands for its residual."""
        graph, nodes = self.pair.graph, [node for node in polynomial.variables if node in self.averaged]
        for node in nodes:
            if node in self._expansions:
                continue
            if node in graph.descendants(node):
                raise self.pair.refusal(f"it depends on {node.name}, which is in a feedback loop.")
            mean = self._expanded(own_mean(graph.system[node], self.values))
            self._expansions[node] = mean + Polynomial.symbol(node)
        return polynomial.at({node: self._expansions[node] for node in nodes})

    def _moment(self, residuals: Monomial) -> Floats | float | None:
        """The mean of a product of normal residuals, by Isserlis's theorem; None where it is 0."""
        if not residuals or len(residuals) % 2:
            return None if residuals else 1.0
        first, *others = residuals
        if not (family := self.pair.graph.spec.family_at(first)).normal_residual and first in others:
            raise self.pair.refusal(f"it depends on a power of {first.name}, which is a {family.name} outcome.")
        terms = []
        for place, other in enumerate(others):
            row = self.pair.graph.system[first].residual_row(other)
            if row is not None and (rest := self._moment((*others[:place], *others[place + 1 :]))) is not None:
                if row in self.pair.graph.spec.varying:
                    raise self.pair.refusal(f"it depends on {self.pair.graph.spec.rows[row]}, which is moderated.")
                terms.append(self.values[..., row] * rest)
        return np.sum(terms, axis=0) if terms else None
