"""Each equation as a regression design, reduced to a small matrix with the same cross-products.

Growth factors, or a random intercept and slopes, add up to one outcome with known weights. Such a set of effects is a
regression on time scores or on within-level predictors, so its origin and collinearity matter to priors too.
Observed predictors bring their sample moments. Latent ones are taken as normal, and as independent of the data.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import prod, sqrt

import numpy as np

from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import Product, values_as_predictor
from semstan.data.sample import Sample
from semstan.ir.dynamics import lagged_node, lagged_nodes
from semstan.ir.equations import Term
from semstan.ir.grouping import grouped
from semstan.ir.polynomials import Polynomial
from semstan.ir.shared import Shared
from semstan.ir.table import Node, Spec

ROUNDING = 1e-14  # in an eigenvalue of a correlation matrix
POOLED_WEIGHT = 0.1  # of all rows beside a group's own, where its predictors are constant or collinear


@dataclass(frozen=True, eq=False)
class Effect:
    """A variable that enters its outcome times its time `scores`, one for each wave, and times its `multipliers`."""

    node: Node
    scores: Floats
    multipliers: tuple[Node, ...] = ()


@dataclass(frozen=True, eq=False)
class Effects:
    """`members` has the intercept first. `within` is the variable whose coefficients they are, if they are random."""

    outcomes: tuple[Node, ...]
    members: tuple[Effect, ...]
    within: Node | None = None

    @property
    def parts(self) -> tuple[Effect, ...]:
        """All the variables whose equations add up to the outcome's."""
        return (*([Effect(self.within, np.ones(1))] if self.within else []), *self.members)

    @property
    def by_level(self) -> list["Effects"]:
        """The members that can covary."""
        levels = grouped((member.node.level, member) for member in self.members)
        return [replace(self, members=tuple(own)) for own in levels.values()]

    @property
    def with_means(self) -> list[Effect]:
        """The members, less the lower parts of an effect that varies at several levels."""
        return list({member.node.name: member for member in self.members}.values())


def effect_sets(shared: Shared, starts: Floats) -> list[Effects]:
    """Each modelled variable is a part of one set; most are alone in theirs."""
    found: list[Effects] = []
    taken: set[Node] = set()
    singles = (Effects((node,), (Effect(node, np.ones(1)),)) for node in shared.system)
    for effects in (*_random_effects(shared), *_growth_factors(shared, starts), *singles):
        if taken.isdisjoint(nodes := {part.node for part in effects.parts}):
            found.append(effects)
            taken |= nodes
    return found


def loadings_of(shared: Shared) -> dict[Node, dict[Node, int]]:
    """The shared row of each factor's loading on each indicator, zeros included."""
    found: dict[Node, dict[Node, int]] = {}
    for index, row in enumerate(shared.spec.rows):
        if row.op == "=~" and row.random is None and not row.shrunk:
            found.setdefault(Node(row.lhs, row.level), {})[row.outcome] = index
    return found


def fixed_values(shared: Shared, index: int) -> list[float]:
    """Of a shared row, in each group that fixes it."""
    values = (shared.full.rows[place].value for place in shared.places[index] if place is not None)
    return [value for value in values if value is not None]


def _random_effects(shared: Shared) -> Iterator[Effects]:
    for node in (node for node in shared.system if shared.spec.levels_above(node.level)):
        intercepts = _intercepts(shared, node)
        slopes = {slope: factors for part in (node, *intercepts) for slope, factors in _slopes(shared, part, ())}
        if members := dict.fromkeys(intercepts, ()) | slopes:
            yield Effects((node,), tuple(Effect(one, np.ones(1), own) for one, own in members.items()), node)


def _slopes(shared: Shared, node: Node, multipliers: Product) -> Iterator[tuple[Node, Product]]:
    """The random coefficients of an equation, and of their equations in turn, with all that each multiplies."""
    for term in (term for term in shared.system[node].terms if term.row is None):
        if term.lags and any(has_equation_of_its_own(shared, one) for one in term.factors[:-1]):
            continue  # a random lag moves no mean, so it has no origin to be rid of
        yield term.factors[-1], (own := multipliers + columns_of(term)[:-1])
        yield from _slopes(shared, term.factors[-1], own)


def has_equation_of_its_own(shared: Shared, node: Node) -> bool:
    return any(row.is_coefficient and not row.hidden and row.outcome == node for row in shared.spec.rows)


def columns_of(term: Term) -> Product:
    """Its factors, of which a lagged one is a variable of its own. A design takes that as latent."""
    return tuple(map(lagged_node, term.factors, term.lags)) if term.lags else term.factors


def _intercepts(shared: Shared, node: Node) -> list[Node]:
    """The random intercepts: an outcome's cluster parts, or for a factor with random slopes its higher factors."""
    if shared.spec.is_split(node.name):
        return list(shared.spec.parts_above(node))
    if all(term.row is not None for term in shared.system[node].terms):
        return []
    loadings, found = loadings_of(shared), []
    for level in shared.spec.levels_above(node.level):
        indicators = {Node(indicator.name, level) for indicator in loadings.get(node, ())}
        found += [factor for factor, own in loadings.items() if own.keys() == indicators][:1]
    return found


def _growth_factors(shared: Shared, starts: Floats) -> Iterator[Effects]:
    """A factor whose loadings are all fixed, with those that have two or more fixed loadings on its indicators."""
    loadings = loadings_of(shared)
    fixed = {factor: [fixed_values(shared, index) for index in own.values()] for factor, own in loadings.items()}
    timed = [factor for factor in loadings if sum(map(bool, fixed[factor])) > 1]
    intercepts = [factor for factor in timed if all(values and all(values) for values in fixed[factor])]

    def scores(factor: Node, waves: tuple[Node, ...]) -> Floats:
        places = (shared.places[own[wave]] if wave in (own := loadings[factor]) else None for wave in waves)
        by_wave = [each or (None,) * shared.full.n_groups for each in places]
        return np.array([0.0 if place is None else starts[place] for each in by_wave for place in each])

    def roughness(factor: Node) -> tuple[int, float]:
        values = np.concatenate(fixed[factor])
        return -len(loadings[factor]), float(values.std() / np.abs(values).mean())

    for intercept in sorted(intercepts, key=roughness):
        waves = tuple(loadings[intercept])
        others = [factor for factor in timed if factor != intercept and loadings[factor].keys() <= set(waves)]
        members = tuple(Effect(factor, scores(factor, waves)) for factor in (intercept, *others))
        design = np.array([member.scores for member in members])
        lengths = np.linalg.norm(design, axis=1, keepdims=True)
        if others and lengths.all() and np.linalg.matrix_rank(design / lengths) == len(members):
            yield Effects(waves, members)


class Design:
    """`loadings` has, group by group, the weights of standard normals in those latents that are not independent."""

    def __init__(self, spec: Spec, dataset: Dataset | None, typical: Typical) -> None:
        self.spec, self.dataset, self.typical = spec, dataset, typical
        self.loadings: dict[Node, list[Mapping[Node, float]]] = {}
        lagged = lagged_nodes(spec).items()
        self.unlagged = {lagged_node(node, lag + 1): node for node, longest in lagged for lag in range(longest)}
        self._sample = cache(self._new_sample)

    def is_observed(self, node: Node) -> bool:
        """Whether a variable predicts by values that are in the data."""
        if self.spec.is_latent(node) or node in self.loadings or node in self.unlagged:
            return False
        return node in self.typical.as_predictor or not self.spec.family(node.name).discrete

    def means(self, node: Node) -> tuple[float, ...]:
        """An observed variable's typical value in each group. That of a split variable differs in its between part."""
        centre, dataset = self.typical.centre(node), self.dataset
        within_part = self.spec.parts_above(node) and node not in self.typical.as_predictor
        if dataset is None or self.spec.n_groups == 1 or within_part or not self.is_observed(node):
            return (centre,) * self.spec.n_groups
        if node in self.typical.as_predictor:
            sample, (place,) = self._sample(((node,),))
        else:
            sample, place = dataset.sample, dataset.names.index(node.name)
        offsets = (own.mean[place] - sample.mean[place] if own.counts[place] else 0 for own in sample.groups)
        return tuple(centre + float(each) for each in offsets)

    def root(self, scores: Sequence[Floats], products: Sequence[Product], group: int | None = None) -> Floats:
        """A matrix whose cross-product is the mean cross-product of the columns: each a product times time scores."""
        observed = [tuple(sorted(f for f in each if self.dataset and self.is_observed(f))) for each in products]
        latent = [tuple(f for f in each if f not in seen) for each, seen in zip(products, observed, strict=True)]
        roots = (
            self._time_root(np.transpose(scores), group),
            self._latent_root(latent, group or 0),
            self._observed_root(observed, group),
        )
        return np.einsum("ak,bk,ck->abck", *roots).reshape(-1, len(products))

    def _time_root(self, scores: Floats, group: int | None) -> Floats:
        """`scores` has a row for each wave of each group. A group with too few waves takes those of all."""
        if group is not None and len(scores) > 1:
            own, lengths = scores[group :: self.spec.n_groups], np.linalg.norm(scores, axis=0)
            if np.linalg.matrix_rank(own / lengths) == np.linalg.matrix_rank(scores / lengths):
                scores = own
        return np.linalg.qr(scores / sqrt(len(scores)), mode="r")

    def _latent_root(self, products: Sequence[Product], group: int) -> Floats:
        unit = Polynomial.of(1.0)
        polynomials = [prod((self._polynomial(node, group) for node in each), start=unit).terms for each in products]
        monomials = list(dict.fromkeys(monomial for each in polynomials for monomial in each))
        moments = [[_normal_moment(one + other) for one in monomials] for other in monomials]
        weights = [[each.get(monomial, 0.0) for each in polynomials] for monomial in monomials]
        return np.linalg.cholesky(moments).T @ np.array(weights)

    def _polynomial(self, node: Node, group: int) -> Polynomial:
        """A latent variable in terms of independent standard normals, each named after a variable."""
        own = self.unlagged.get(node, node)
        loadings = self.loadings[node][group] if node in self.loadings else {node: self.typical.spread(own)}
        return Polynomial([((), self.typical.centre(own)), *(((source,), w) for source, w in loadings.items())])

    def _observed_root(self, products: Sequence[Product], group: int | None) -> Floats:
        distinct = tuple(dict.fromkeys(filter(None, products)))
        if not distinct:
            return np.ones((1, len(products)))
        pooled, places = self._sample(distinct)
        own = pooled if group is None or not pooled.groups[group].counts[places].all() else pooled.groups[group]
        root = _moment_root(own, places)
        if own is not pooled and not _has_full_rank(own, places):
            root = np.vstack([root, POOLED_WEIGHT * _moment_root(pooled, places)]) / np.hypot(1, POOLED_WEIGHT)
        return root[:, [1 + distinct.index(each) if each else 0 for each in products]]

    def _new_sample(self, products: tuple[Product, ...]) -> tuple[Sample, list[int]]:
        """From the rows that have all the predictors, since moments from different rows hide collinearity."""
        dataset = self.dataset
        assert dataset is not None
        if all(len(each) == 1 and self._is_column(each[0]) for each in products):
            places = [dataset.names.index(node.name) for (node,) in products]
            if (dataset.sample.counts[places] == len(dataset)).all():
                return dataset.sample, places
        values = {node: self._values(dataset, node) for node in {node for each in products for node in each}}
        columns = np.array([prod(values[node] for node in each) for each in products]).T
        names, complete = list(map(str, products)), ~np.isnan(columns).any(axis=1, keepdims=True)
        sample = Sample.of(names, np.where(complete, columns, np.nan), dataset.group, dataset.weights)
        if not complete.all() and not (sample.is_regular and sample.sd.all()):
            sample = Sample.of(names, columns, dataset.group, dataset.weights)
        return sample, list(range(len(products)))

    def _is_column(self, node: Node) -> bool:
        return not self.spec.is_split(node.name) and node not in self.typical.as_predictor

    def _values(self, dataset: Dataset, node: Node) -> Floats:
        values = values_as_predictor(self.spec, dataset, node.name)
        if self._is_column(node) or node in self.typical.as_predictor:
            return values
        around = [part for part in self.spec.parts_above(node) if part.level in self.spec.levels_above(node.level)]
        column, parts = dataset.names.index(node.name), (node, *around[:1])
        own, *outer = (dataset.unit_means(level)[dataset.unit(level), column] for _, level in parts)
        part = (values if node.is_row_level else own) - sum(outer)
        return part - np.nanmean(part) + self.typical.mean[node]


def _moment_root(sample: Sample, places: list[int]) -> Floats:
    """For the constant and these columns. Working from covariances keeps the digits of calendar years."""
    values, vectors = np.linalg.eigh(sample.raw_correlation[np.ix_(places, places)])
    spread = (vectors * np.sqrt(np.abs(values))).T * sample.sd[places]
    return np.block([[np.ones((1, 1)), sample.mean[None, places]], [np.zeros((len(places), 1)), spread]])


def _has_full_rank(sample: Sample, places: list[int]) -> bool:
    smallest = np.linalg.eigvalsh(sample.raw_correlation[np.ix_(places, places)])[0]
    return bool(sample.sd[places].all() and smallest > ROUNDING)


def _normal_moment(monomial: Product) -> float:
    return prod(0 if power % 2 else prod(range(1, power, 2)) for power in Counter(monomial).values())
