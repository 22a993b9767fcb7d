"""Which items make up each factor's sum score, and which of them are reversed."""

from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats
from semstan.ir.prior import SYMMETRIC
from semstan.ir.table import Node, Row, Spec
from semstan.results.fitted import Fitted
from semstan.results.standardized import coefficient_unit

NARROW_PRIOR = 0.35  # the SD, for a standardized loading, of a prior that says "about zero"
MINOR = 0.5  # of an item's largest standardized loading

type Loading = tuple[Node, Node]  # factor, indicator


@dataclass(frozen=True)
class Subscale:
    """`loadings` are chain × draw, through lower-order factors too. `left_out` are indicators by a cross-loading.

    `blurred` are items with exploratory or shrunk cross-loadings, which the data can't tell from their main loading.
    """

    group: int
    factor: Node
    loadings: dict[Node, Floats]
    signs: dict[Node, float]
    left_out: list[str]
    blurred: set[Node]


def subscales(fit: Fitted) -> list[Subscale]:
    spec = fit.spec
    rows = {index: row for index, row in enumerate(spec.rows) if row.op == "=~" and not (row.is_zero or row.hidden)}
    direct: dict[tuple[int, Node], dict[Node, Floats]] = {}
    sizes: dict[Loading, float] = {}
    narrow, blurred = set(), {row.outcome for row in rows.values() if row.shrunk}
    for index, row in rows.items():
        factor = Node(row.lhs, row.level)
        draws = fit.scales.coefficient(spec, row) if row.random else fit.averaged[..., index]
        direct.setdefault((row.group, factor), {})[row.outcome] = draws
        with np.errstate(divide="ignore", invalid="ignore"):
            unit = coefficient_unit(spec, row, fit.scales)
        sizes[factor, row.outcome] = max(sizes.get((factor, row.outcome), 0.0), abs(float(np.median(draws * unit))))
        if row.shrunk or _prior_reach(row) * np.median(unit) < NARROW_PRIOR:
            narrow.add((factor, row.outcome))
    for block in spec.exploratory:  # an item counts for the factor on which it loads most
        for item in (Node(name, block.level) for name in block.items):
            narrow.update(sorted(((factor, item) for factor in block.nodes), key=sizes.__getitem__)[:-1])
            blurred.add(item)
    minor = _cross_loadings(spec, sizes, narrow)

    def through(group: int, factor: Node, skipped: set[Loading], above: tuple[Node, ...] = ()) -> dict[Node, Floats]:
        found: dict[Node, Floats] = {}
        for node, own in direct.get((group, factor), {}).items():
            if (factor, node) not in skipped and node not in above:
                below = through(group, node, skipped, (*above, factor)) if spec.is_latent(node) else {node: np.ones(1)}
                found |= {item: found.get(item, 0) + own * loading for item, loading in below.items()}
        return found

    every = {key: through(*key, set()) for key in direct}
    kept = {key: {item: every[key][item] for item in through(*key, minor) or every[key]} for key in direct}
    standardized = {key: _standardized(fit, *key, loadings) for key, loadings in kept.items()}
    return [
        Subscale(*key, own, _signs(key, standardized), [item.name for item in every[key] if item not in own], blurred)
        for key, own in kept.items()
        if own
    ]


def _prior_reach(row: Row) -> float:
    """About how far from zero a loading's prior lets it go."""
    if row.prior is None or row.prior.family not in (*SYMMETRIC, "uniform"):
        return np.inf
    return float(np.hypot(*row.prior.arguments[-2:]) / (2 if row.prior.family == "uniform" else 1))


def _cross_loadings(spec: Spec, sizes: dict[Loading, float], narrow: set[Loading]) -> set[Loading]:
    """Loadings that are minor, by their prior or their size, beside another of the same indicator.

    A general factor and an uncorrelated specific one within it both keep their items, however weakly they load.
    """
    indicators: dict[Node, set[Node]] = {factor: set() for factor, _ in sizes}
    factors: dict[Node, list[Node]] = {item: [] for _, item in sizes}
    for factor, item in sizes.keys() - narrow:
        indicators[factor].add(item)
        factors[item].append(factor)
    covarying = {(frozenset((row.lhs, row.rhs)), row.level) for row in spec.rows if row.op == "~~" and not row.is_zero}

    def compete(one: Node, other: Node) -> bool:
        nested = indicators[one] <= indicators[other] or indicators[other] <= indicators[one]
        return not nested or (frozenset((one.name, other.name)), one.level) in covarying

    return {
        (factor, item)
        for (factor, item), size in sizes.items()
        for other in factors[item]
        if (factor, item) in narrow or (size < MINOR * sizes[other, item] and compete(factor, other))
    }


def _standardized(fit: Fitted, group: int, factor: Node, loadings: dict[Node, Floats]) -> dict[str, float]:
    variance = fit.scales.variance[group]
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            item.name: float(np.median(draws * np.sqrt(variance[factor] / variance[item])))
            for item, draws in loadings.items()
        }


def _signs(key: tuple[int, Node], standardized: dict[tuple[int, Node], dict[str, float]]) -> dict[Node, float]:
    """Each item's keying, 1 or -1. It is alike in all groups and levels, and set by the strongest factor."""
    own = standardized[key]

    def rank(other: tuple[int, Node]) -> tuple[int, int, float]:
        return other[0], other[1].level, -sum(abs(standardized[other][name]) for name in own)

    keying = standardized[min((other for other in standardized if own.keys() <= standardized[other].keys()), key=rank)]
    signs = {name: -1.0 if keying[name] < 0 else 1.0 for name in own}
    way = -1 if sum(signs[name] * loading for name, loading in own.items()) < 0 else 1
    return {Node(name, key[1].level): way * sign for name, sign in signs.items()}
