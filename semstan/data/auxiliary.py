"""Auxiliary variables, which inform the missing values and are no part of the model.

They are regressed on all the model's observed variables, with residuals that covary freely. That restricts
nothing, so the likelihood is that of saturated correlates, and its factor for the model's variables stays as it was.
"""

from collections.abc import Iterator
from itertools import combinations, product
from math import inf

from semstan.data.dataset import Dataset
from semstan.data.source import Source
from semstan.errors import SemstanError
from semstan.ir.equations import equations
from semstan.ir.families import LATENT_LINK
from semstan.ir.hidden import auxiliaries, hidden_variables, row_variables, with_hidden_rows
from semstan.ir.table import Node, Row, Spec
from semstan.options import Options

type Product = tuple[str, ...]


def with_auxiliaries(spec: Spec, source: Source, options: Options) -> Spec:
    """With the auxiliary variables as outcomes that have no rows yet."""
    if options.missing == "listwise":
        raise SemstanError('auxiliary= informs missing values, and missing="listwise" drops them. Choose one.')
    added: dict[int, list[str]] = {level: [] for level in spec.level_numbers}
    for name in options.auxiliary:
        if name in (options.group, options.cluster):
            option = "group" if name == options.group else "cluster"
            raise SemstanError(f"{name} is the {option}= column, so it cannot be in auxiliary= too.")
        columns = source.dummies(name) or (name,)
        if any(column in level for column in (name, *columns) for level in spec.levels):
            raise SemstanError(f"{name} is a variable of the model, so it cannot be in auxiliary= too.")
        of_clusters = spec.multilevel and source.is_cluster_level(
            name, options.id_path(spec, spec.top_level), options.group
        )
        for level in spec.cluster_levels if of_clusters else spec.level_numbers:
            added[level] += columns
    for level, names in added.items():
        spec = spec.with_level(level, outcomes=(*spec.level(level).outcomes, *names))
    return spec


def needs_auxiliaries(spec: Spec, dataset: Dataset) -> bool:
    """Whether any of the model's variables lacks a value in a group that uses it."""
    incomplete = [
        name
        for name in spec.observed
        for group, sample in enumerate(dataset.sample.groups)
        if sample.counts[dataset.names.index(name)] < sample.n and (group, name) not in spec.absent
    ]
    for name in incomplete:
        if (family := spec.family(name)).discrete_predictor:
            remedy = f'link="{LATENT_LINK}"' if name in spec.categories else "a list of frames imputed with them"
            raise SemstanError(
                f"auxiliary= variables cannot inform the missing values of {name}, a {family.name} outcome. "
                f"Use {remedy}."
            )
    return bool(incomplete)


def saturated_correlates(spec: Spec) -> tuple[str, ...]:
    """The variables that the text only lets covary with every indicator, and whose parameters nothing refers to.

    Their covariances are usually too large for a positive definite residual matrix. As auxiliary variables they give
    the same likelihood without that limit.
    """
    rows = [row for row in spec.rows if not row.hidden]
    indicators = {(row.rhs, row.group, row.level) for row in rows if row.op == "=~" and row.rhs in spec.observed}
    partners: dict[str, set[tuple[str, int, int]]] = {}
    for row in (row for row in rows if row.is_covariance and row.free):
        for one, other in ((row.lhs, row.rhs), (row.rhs, row.lhs)):
            partners.setdefault(one, set()).add((other, row.group, row.level))

    def is_plain(row: Row, name: str) -> bool:
        if row.op not in ("~~", "~1") and not (row.op == "~" and row.lhs == name and row.rhs in spec.observed):
            return False
        if row.label or row.prior or row.random or row.value or row.lower not in (-inf, 0) or row.upper < inf:
            return False
        tied = spec.rows_of(row.parameter)
        return row.parameter not in spec.linked and all(name in row_variables(other) for other in tied)

    return tuple(
        name
        for name in spec.observed
        if indicators and indicators <= partners.get(name, set()) and name not in spec.families
        if all(is_plain(row, name) for row in spec.rows if name in row_variables(row))
    )


def with_auxiliary_rows(spec: Spec, dataset: Dataset) -> Spec:
    """With the hidden regressions of the auxiliary variables."""
    if not (names := auxiliaries(spec)):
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
        if (
            name not in (*hidden, *spec.nominal) and (group, name) not in spec.absent
        ):  # its logits' columns stand for it
            # A cluster part with no residual is replaced by the latents that determine it.
            is_exact = spec.is_cluster_part(node := Node(name, level)) and system[node].variance is None
            names += [parent.name for parent in system[node].parents if spec.is_latent(parent)] if is_exact else [name]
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
