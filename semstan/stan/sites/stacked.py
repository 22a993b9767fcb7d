"""Many sites that each depend on several latents, as in an exploratory model, summed by matrix products."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from semstan.ir.table import Node
from semstan.stan.algebra import ZERO, Sum, vector
from semstan.stan.code import Code
from semstan.stan.expressions import Expression
from semstan.stan.integration.quadratic import Quadratic
from semstan.stan.literals import appended, matrix_of
from semstan.stan.sites.step import Step
from semstan.stan.templates import macros

FEWEST_TERMS = 20  # in the sites' quadratic forms; fewer are as fast one by one


class Stack:
    """Those of some sites that gain by it, which may be none. `pairs` are the latents that meet in one of them."""

    def __init__(self, steps: Sequence[Step]) -> None:
        own = [one for one in steps if len(one.weights) > 1 and not any(w.is_vector for w in one.weights.values())]
        terms = sum(len(step.weights) * (len(step.weights) + 1) // 2 for step in own)
        self.steps = own if terms >= FEWEST_TERMS else []
        self.nodes = list(dict.fromkeys(node for step in self.steps for node in step.weights))
        pairs = combinations_with_replacement(self.nodes, 2)
        self.pairs = [(a, b) for a, b in pairs if any(a in s.weights and b in s.weights for s in self.steps)]

    def add_to(self, form: Quadratic, lines: list[Code]) -> None:
        """Add the pseudo-observations to `form`, whose variables are the latents, and the statements to `lines`."""
        if not self.steps:
            return
        write = macros("sites/stacked")
        weights = matrix_of([[step.weights.get(node, ZERO) for node in self.nodes] for step in self.steps])
        first, second = ([self.nodes.index(pair[side]) + 1 for pair in self.pairs] for side in (0, 1))
        lines.append(write.sums(self, weights, first, second))

        def columns(kind: str, count: int) -> list[Sum]:
            lines.extend(found := [write.column(kind, number) for number in range(1, count + 1)])
            return [vector(column.name) for column in found]

        for (a, b), entry in zip(self.pairs, columns("precision", len(self.pairs)), strict=True):
            form.add_product(a, b, entry * (1 if a == b else 2))
        for node, entry in zip(self.nodes, columns("information", len(self.nodes)), strict=True):
            form.add_product(node, None, entry * -2)

    def skewness(self, means: Mapping[Node, Sum], cov: Mapping[tuple[Node, Node], Sum]) -> Code:
        """Each site's own term, from the latents' posterior moments in each row."""
        if not self.steps:
            return Code()
        return macros("sites/stacked").skewness(
            self,
            appended("col", [means[node] for node in self.nodes]),
            appended("col", [cov[pair] for pair in self.pairs]),
            [3 if a == b else 6 for a, b in self.pairs],
        )

    def end_to_end(self, result: str) -> Expression:
        """One of the results of the steps."""
        return appended("row", [step.name(result) for step in self.steps])

    def data(self, values: Mapping[Any, Any], rows: int) -> dict[Any, Any]:
        """`values` has the steps' own data. A step without cases has a result for each row."""
        if not self.steps:
            return {}
        sizes = [len(values[step.name("cavity_mean")]) for step in self.steps]
        cases = [values.get(step.name("case"), np.arange(rows) + 1) for step in self.steps]
        places = (np.array(cases) + (np.cumsum(sizes) - sizes)[:, None]).ravel()
        return {"stack_size": len(places), "stack_case": places}
