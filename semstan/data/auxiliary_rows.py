"""The hidden regressions of the auxiliary variables."""

from collections.abc import Iterator
from itertools import combinations, product

from semstan.data.dataset import Dataset
from semstan.ir.equations import Equations, equations
from semstan.ir.hidden import auxiliaries, hidden_variables, with_hidden_rows
from semstan.ir.table import Node, Row, Spec

type Product = tuple[str, ...]


def with_auxiliary_rows(spec: Spec, dataset: Dataset) -> Spec:
    names = auxiliaries(spec)
    if not names:
        return spec
    places = product(range(spec.n_groups), spec.level_numbers)
    return with_hidden_rows(spec, [row for group, level in places for row in _rows(spec, dataset, names, group, level)])


def _rows(spec: Spec, dataset: Dataset, names: list[str], group: int, level: int) -> Iterator[Row]:
    """Auxiliary variables that all groups have covary freely. The others are regressed on them."""
    predictors, lacked = _predictors(spec, dataset, group, level), {name for _, name in spec.absent}
    own = [name for name in names if name in spec.level(level)]
    common = [name for name in own if name not in lacked]
    for name in common:
        yield from _regression(spec, name, group, level, predictors)
    yield from (Row(one, "~~", other, group, level) for one, other in combinations(common, 2))
    predictors += [(name,) for name in common]
    for name in (name for name in own if name in lacked):
        if (group, name) in spec.absent:
            yield Row(name, "~~", name, group, level, value=1.0)
        else:
            yield from _regression(spec, name, group, level, predictors)
            predictors.append((name,))


def _regression(spec: Spec, name: str, group: int, level: int, predictors: list[Product]) -> Iterator[Row]:
    yield Row(name, "~1", "", group, level, value=0.0 if spec.parts_above(Node(name, level)) else None)
    for factors in predictors:
        yield Row(name, "~", ":".join(factors), group, level, factors=factors if len(factors) > 1 else ())
    yield Row(name, "~~", name, group, level)


def _predictors(spec: Spec, dataset: Dataset, group: int, level: int) -> list[Product]:
    """A level's observed variables or their parts, and the products of them that the model has."""
    own, system, hidden = spec.level(level), equations(spec, group), hidden_variables(spec)
    names = dataset.independent(own.covariates, group, level)
    for name in own.outcomes:
        if name not in hidden and (group, name) not in spec.absent:
            names += _sources(spec, system, Node(name, level))
    products = [
        tuple(sorted(factor.name for factor in term.factors))
        for equation in system.values()
        for term in equation.terms
        if len(term.factors) > 1
        and all(factor.name in names and factor.name in spec.observed for factor in term.factors)
        if min(factor.level for factor in term.factors) == level
    ]
    observed = (equation for node, equation in system.items() if not spec.is_latent(node))
    cluster_parts = {parent for equation in observed for parent in equation.parents if parent.name in hidden}
    names += [name for name in own.latents if Node(name, level) in cluster_parts]
    return list(dict.fromkeys([*((name,) for name in names), *products]))


def _sources(spec: Spec, system: Equations, node: Node) -> list[str]:
    """A variable itself; but for a cluster part with no residual, the latents that determine it."""
    if spec.is_cluster_part(node) and system[node].variance is None:
        return [parent.name for parent in system[node].parents if spec.is_latent(parent)]
    return [node.name]
