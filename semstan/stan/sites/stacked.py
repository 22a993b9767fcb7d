"""Many sites that each depend on several latents, as in an exploratory model, summed by two matrix products."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement

from semstan.ir.table import Node
from semstan.stan.algebra import ZERO, Sum, vector
from semstan.stan.code import Code
from semstan.stan.integration.quadratic import Linear, Quadratic
from semstan.stan.sites.step import Step
from semstan.stan.templates import macros

FEWEST_TERMS = 100  # in the sites' quadratic forms; fewer are as fast one by one


def add_sites(steps: Sequence[Step], form: Quadratic, latents: Mapping[Node, Linear], lines: list[Code]) -> None:
    """Add all pseudo-observations to `form`, whose variables are the `latents`, and any statements to `lines`."""
    shared = [one for one in steps if len(one.weights) > 1 and not any(w.is_vector for w in one.weights.values())]
    if sum(len(step.weights) * (len(step.weights) + 1) // 2 for step in shared) < FEWEST_TERMS:
        shared = []
    for step in steps:
        if step not in shared:
            step.add_to(form, latents)
    if not shared:
        return

    def summed(kind: str, weights: list[list[Sum]]) -> list[Sum]:
        """For each row of weights, the sum over the sites of a weight times this result of their steps."""
        write = macros("sites/stacked")
        lines.append(write.product(kind, [step.by_row(kind) for step in shared], weights))
        lines.extend(columns := [write.column(kind, number) for number in range(1, len(weights) + 1)])
        return [vector(column.name) for column in columns]

    nodes = list(dict.fromkeys(node for step in shared for node in step.weights))
    by_node = {node: [step.weights.get(node, ZERO) for step in shared] for node in nodes}
    pairs = list(combinations_with_replacement(nodes, 2))
    products = [[x * y for x, y in zip(by_node[a], by_node[b], strict=True)] for a, b in pairs]
    for (a, b), entry in zip(pairs, summed("precision", products), strict=True):
        form.add_product(a, b, entry * (1 if a == b else 2))
    for node, entry in zip(nodes, summed("information", list(by_node.values())), strict=True):
        form.add_product(node, None, entry * -2)
