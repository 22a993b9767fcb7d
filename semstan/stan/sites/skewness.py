"""The leading terms of what normal pseudo-observations miss: those in the third cumulants of the tilted distributions.

A site's likelihood over its pseudo-observation is about 1 + c * H(u) / 6, where H is the third Hermite polynomial of
the tilted mean and variance, and c the third cumulant over the variance cubed. Under a row's normal posterior a pair of
sites then adds c * c' * covariance^3 / 6. One site adds the mean of its own term, which is 0 until the parameters move
away from where the cavities were found. Many sites have only those: the pairs' sum is nearly linear in the
parameters, and is left to the correction at the mode. Steps of degree 4 add the mean of the fourth polynomial too.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from semstan.ir.table import Node
from semstan.planning.sites import MOST_SKEWED
from semstan.stan.algebra import ZERO, Sum, applied, total, vector
from semstan.stan.code import Code, lines
from semstan.stan.expressions import Name, joined
from semstan.stan.sites.stacked import Stack
from semstan.stan.sites.step import Step
from semstan.stan.templates import macros

type Pivots = Mapping[Node, tuple[Sum, Mapping[Any, Sum]]]


def skewness_terms(steps: Sequence[Step], stack: Stack, pivots: Pivots, weighted: bool) -> Code:
    """`pivots` are those of the elimination of all latents."""
    write, statements = macros("sites/skewness"), list[Code]()
    means, cov = _posterior(pivots, statements)

    def between(first: Step, second: Step) -> Sum:
        return total(x * y * cov[a, b] for a, x in first.weights.items() for b, y in second.weights.items())

    alone = [step for step in steps if step not in stack.steps]
    paired = steps if len(steps) <= MOST_SKEWED else []
    singles = [(s, total(x * means[node] for node, x in s.weights.items()), between(s, s)) for s in alone]
    pairs = [(first, second, between(first, second)) for first, second in combinations(paired, 2)]
    return write.terms(lines(statements), stack.skewness(means, cov), singles, paired or alone, pairs, weighted)


def _posterior(pivots: Pivots, statements: list[Code]) -> tuple[dict[Node, Sum], dict[tuple[Node, Node], Sum]]:
    """The latents' means and covariances in each row, by back-substitution."""
    write, means, cov = macros("sites/skewness"), dict[Node, Sum](), dict[tuple[Node, Node], Sum]()

    def named(value: Sum, stem: str, *nodes: Node) -> Sum:
        name = joined(stem, *(part for node in nodes for part in ("_", Name(node.name, node))))
        statements.append(write.moment(name, value.filled("N")))
        return vector(name)

    for node, (precision, ratios) in reversed(list(pivots.items())):
        slopes = {other: ratio * -1 for other, ratio in ratios.items() if other is not None}
        for later in means:
            entry = total(slope * cov[other, later] for other, slope in slopes.items())
            cov[node, later] = cov[later, node] = named(entry, "cov", node, later)
        explained = total(slope * cov[node, other] for other, slope in slopes.items())
        cov[node, node] = named(applied("inv", precision) + explained, "var", node)
        mean = total(slope * means[other] for other, slope in slopes.items()) - ratios.get(None, ZERO)
        means[node] = named(mean, "mean", node)
    return means, cov
