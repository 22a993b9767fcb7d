"""Orthogonalizing each equation's predictors, and each set of growth factors or random effects.

A design's QR decomposition gives combinations of the coefficients that belong to orthogonal columns. Each combination
has a `unit`: the size at which its column would account for all of the outcome's SD. Default priors are multiples of
those units. Parameters with a prior, a bound or a constraint of the user's keep their raw scale.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, product
from math import inf, sqrt

import numpy as np

from semstan.analysis.priors.centring import centrable, is_group_difference, is_tied_elsewhere
from semstan.analysis.priors.classes import is_class_specific
from semstan.analysis.priors.design import Design
from semstan.analysis.priors.effects import Effect, Effects, columns_of, effect_sets
from semstan.analysis.priors.latent_centres import LatentCentres
from semstan.analysis.priors.shrinkage import CrossLoadings
from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import Product
from semstan.ir.equations import Term
from semstan.ir.grouping import connected
from semstan.ir.prior import Basis, Combination, Place
from semstan.ir.shared import Shared
from semstan.ir.table import Node, Row

SLOPE_SHARE = 0.3  # a random or growth slope's likely SD, as a share of its unit
RIDGE = 1e-10  # keeps a unit finite where only ties or priors tell collinear columns apart


@dataclass(frozen=True, eq=False)
class _Column:
    """A column of one group's design. `row` is the coefficient or mean that multiplies it, if the table has one."""

    part: Effect
    factors: Product
    row: Row | None

    @property
    def product(self) -> Product:
        return self.part.multipliers + self.factors


class Orthogonalization:
    """Finds the `basis`. `units` are of coefficients and effects' means, by parameter; `sd_units` are by group."""

    def __init__(self, shared: Shared, dataset: Dataset | None, typical: Typical, starts: Floats) -> None:
        self.shared, self.spec, self.typical = shared, shared.full, typical
        self.design, self.sets = Design(self.spec, dataset, typical), effect_sets(shared, starts)
        self.centrable, groups = centrable(self.spec), range(self.spec.n_groups)
        self.combinations: list[Combination] = []
        self.units: dict[int, float] = {}
        self.sd_units: dict[Node, Floats] = {}
        self.sharing: dict[Node, int] = {}  # how many orthogonalized random effects divide an observed variance
        self.source: dict[Node, object] = {}  # the set of each effect that is correlated with others
        covarying = (own for each in self.sets if len(each.parts) > 1 for own in each.by_level)
        effects = tuple(step for each in covarying for step in self._covariances(each))
        for each in self.sets:
            for terms, group in product(self._related_terms(each), groups):
                self._coefficients(each, terms, group)
        observed = (node for node in typical.scale if not self.spec.is_latent(node))
        means: dict[Place, tuple[float, ...]] = {node: self.design.means(node) for node in observed}
        centres = [LatentCentres(shared, means, typical, group) for group in groups]
        combinations = tuple(self._with_products(one, centres) for one in self.combinations)
        cross_loadings = CrossLoadings(shared)
        cross_loadings.require_linear()
        self.basis = Basis(means, combinations, effects, cross_loadings.predictor_roots(self.design))

    def _with_products(self, one: Combination, centres: list[LatentCentres]) -> Combination:
        """Centre the latents in products; not for a coefficient tied to another, which might depend on itself."""
        row = self.spec.rows_of(one.parameter)[0]
        if not row.is_coefficient or is_tied_elsewhere(self.spec, row):
            return one
        return replace(one, products=centres[row.group].products(row))

    def _outcome_sd(self, effects: Effects) -> float:
        return sqrt(np.mean([self.typical.scale[node] ** 2 for node in effects.outcomes]))

    def _is_unrestricted(self, row: Row) -> bool:
        """Whether a row is free, under a default prior, and nothing else bears on its raw value."""
        unbounded = row.upper == inf and row.lower <= (0 if row.is_variance else -inf)
        return row.free and row.prior is None and unbounded and row.parameter not in self.spec.linked

    def _covariances(self, effects: Effects) -> Iterator[tuple[Node, Node, tuple[float, ...]]]:
        members = [member for member in effects.members if self.shared.system[member.node].variance is not None]
        nodes = [member.node for member in members]
        if not members:
            return
        allowed = np.triu([[self._can_absorb(a, b) for b in nodes] for a in nodes], 1)
        equations = (self.shared.system[node] for node in nodes)
        if any(self.shared.spec.varying.keys() & {one.variance, *one.covariances.values()} for one in equations):
            allowed[:] = False  # a sum of effects has no log-linear variance
        pooled = any(map(self._is_tied_across_groups, compress(nodes, allowed.any(axis=1))))
        roots, outcome_sd = self._roots(members, pooled), self._outcome_sd(effects)
        weights, units = map(np.array, zip(*(_combinations(root, allowed) for root in roots), strict=True))
        self.sd_units |= dict(zip(nodes, outcome_sd * units.T, strict=True))
        name, is_invariant = effects.outcomes[0].name, allowed[np.triu_indices(len(nodes), 1)].all()
        is_observed_normal = name in self.spec.outcomes and name not in self.spec.families
        if effects.within and len(nodes) > 1 and is_invariant and is_observed_normal:
            self.sharing |= dict.fromkeys(nodes, len(nodes))
        if len(members) > 1:
            likely = np.linalg.inv(roots) * outcome_sd * np.r_[1, [SLOPE_SHARE] * (len(nodes) - 1)]
            for place, node in enumerate(nodes):
                self.design.loadings[node] = [dict(zip(nodes, own, strict=True)) for own in likely[:, place]]
                self.source[node] = effects
        yield from ((nodes[a], nodes[b], tuple(weights[:, a, b].tolist())) for a, b in np.argwhere(allowed))

    def _is_tied_across_groups(self, node: Node) -> bool:
        equation = self.shared.system[node]
        indices = (equation.variance or 0, *equation.covariances.values())
        rows = (row for index in indices for row in self.shared.rows(index))
        return any(len(self.spec.rows_of(row.parameter)) > 1 for row in rows)

    def _roots(self, members: list[Effect], pooled: bool) -> list[Floats]:
        """The R of a QR decomposition for each group: of its own design, or of that of all groups."""
        scores, products = [member.scores for member in members], [member.multipliers for member in members]
        if pooled or (len(members) == 1 and not products[0]):
            return [_triangle(self.design.root(scores, products))] * self.spec.n_groups
        return [_triangle(self.design.root(scores, products, group)) for group in range(self.spec.n_groups)]

    def _can_absorb(self, a: Node, b: Node) -> bool:
        """Whether adding a multiple of b to a gives a covariance matrix that the model allows as well."""
        shared = self.shared
        mine, theirs = (shared.system[n].covariances | {n: shared.system[n].variance or 0} for n in (a, b))
        if not theirs.keys() <= mine.keys() or not all(map(shared.everywhere, mine.values())):
            return False
        for other, index in mine.items():
            for row in shared.rows(index):
                tied = self.spec.rows_of(row.parameter)
                if not self._is_unrestricted(row) or is_tied_elsewhere(self.spec, row):
                    return False
                places = [shared.places[theirs[other]][holder.group] for holder in tied if other in theirs]
                rows = [None if place is None else self.spec.rows[place] for place in places]
                if len({each and (each.parameter, each.value) for each in rows}) > 1:
                    return False
        return True

    def _related_terms(self, effects: Effects) -> list[list[tuple[Effect, Term]]]:
        """The terms in sets that may be collinear: all that involve data, and all that share a latent variable."""
        terms = [
            (part, t)
            for part in effects.parts
            for t in self.shared.system[part.node].polynomial_terms
            if t.row is not None and not self.shared.spec.rows[t.row].shrunk
        ]
        if len(effects.members) > 1 or any(member.multipliers for member in effects.members):
            return [terms]
        first_with: dict[object, int] = {}
        links = [
            (place, first_with.setdefault("data" if self.design.is_observed(f) else self.source.get(f, f), place))
            for place, (_, term) in enumerate(terms)
            for f in columns_of(term)
        ]
        found = [[terms[place] for place in own] for own in sorted(connected(range(len(terms)), links), key=max)]
        return [own for own in found if self._needs_design([term for _, term in own])]

    def _needs_design(self, terms: list[Term]) -> bool:
        """Loadings have units of their own. Latents with mean 0 and their pairwise products are orthogonal already."""
        if all(self.shared.spec.rows[term.row or 0].op == "=~" for term in terms):
            return False
        factors = {factor for term in terms for factor in columns_of(term)}
        equations = [self.shared.system[factor] for factor in factors if self.spec.is_latent(factor)]
        at_zero = sum(not each.terms and each.intercept is None for each in equations) == len(factors)
        return not at_zero or bool(factors & self.source.keys()) or any(len(term.factors) > 2 for term in terms)

    def _is_new(self, row: Row | None) -> bool:
        """Whether a row is free and has no unit yet: a tied parameter belongs to the first design that has it."""
        return row is not None and row.free and row.parameter not in self.units

    def _can_combine(self, row: Row | None) -> bool:
        """Whether a parameter's default prior can sit on a combination."""
        if row is None or not self._is_new(row) or not self._is_unrestricted(row):
            return False
        tied = self.spec.rows_of(row.parameter)
        return row.parameter in self.centrable or all(holder.is_coefficient for holder in tied)

    def _coefficients(self, effects: Effects, terms: Sequence[tuple[Effect, Term]], group: int) -> None:
        """The means' columns come first, so that coefficients are those of centred predictors."""
        members = [member for member in effects.with_means if member.multipliers or len(member.scores) > 1]
        first = [] if len(effects.outcomes) > 1 else [_Column(Effect(effects.outcomes[0], np.ones(1)), (), None)]
        first += [_Column(one, (), self.shared.row(self.shared.system[one.node].intercept, group)) for one in members]
        slopes = [
            _Column(part, columns_of(term), row) for part, term in terms if (row := self.shared.row(term.row, group))
        ]
        slopes.sort(key=lambda c: (not self._can_combine(c.row), not (c.row and c.row.free), len(c.product)))
        slopes.sort(key=lambda c: not (self._is_of_class(c.row) and self._can_combine(c.row)))
        columns = first + slopes
        if not any(self._is_new(column.row) for column in columns):
            return
        design = self.design.root([c.part.scores for c in columns], [c.product for c in columns], group)
        keys = [c.row.parameter if c.row and c.row.free else c for c in columns]
        distinct = {key: columns[keys.index(key)] for key in keys}
        root = _triangle(design @ np.array([[key == other for other in distinct] for key in keys], dtype=float))
        columns = list(distinct.values())
        allowed = np.triu([[self._may_add(one, other, effects) for other in columns] for one in columns], 1)
        estimated = sum(not c.factors or bool(c.row and c.row.free) for c in columns)
        weights = _combinations(root, allowed)[0]
        centred = allowed | [[self._is_centred_away(one, other, effects) for other in columns] for one in columns]
        units = _combinations(root[:estimated, :estimated], centred[:estimated, :estimated])[1]
        for place, column in enumerate(columns[:estimated]):
            if column.row and self._is_new(column.row):
                self.units[column.row.parameter or 0] = self._outcome_sd(effects) * units[place]
                if allowed[place].any():
                    others = [(columns[other], weights[place, other]) for other in np.flatnonzero(allowed[place])]
                    self.combinations.append(self._combination(column.row, others))

    def _is_of_class(self, row: Row | None) -> bool:
        return row is not None and is_class_specific(self.spec, row.parameter)

    def _may_add(self, column: _Column, other: _Column, effects: Effects) -> bool:
        """Whether `other` may enter the combination for `column`. A constrained parameter is computed too late."""
        if other.row is None or not self._can_combine(column.row) or other.row.parameter in self.spec.constrained:
            return False
        if other.row.free and any(holder.op == "~~" for holder in self.spec.rows_of(other.row.parameter)):
            return False
        if self._is_of_class(other.row) and not self._is_of_class(column.row):  # which would single out one class
            return False
        return not self._is_centred_away(column, other, effects)

    def _is_centred_away(self, column: _Column, other: _Column, effects: Effects) -> bool:
        """An effect's mean is taken at the means of the effects' own predictors."""
        return not column.factors and bool(other.factors) and other.part.node != effects.within

    def _combination(self, row: Row, others: list[tuple[_Column, float]]) -> Combination:
        terms = [(column.row, weight) for column, weight in others]
        if is_group_difference(self.shared, row):
            means = [(self.shared.system[c.part.node].intercept, weight) for c, weight in others if not c.factors]
            terms += [(self.shared.row(index, 0), -weight) for index, weight in means]
        terms = [(each, weight) for each, weight in terms if each and each.parameter not in self.spec.constrained]
        fixed = [float(weight) * each.value for each, weight in terms if each and each.value]
        weights = tuple((each.parameter or 0, float(weight)) for each, weight in terms if each and each.free)
        return Combination(row.parameter or 0, sum(fixed) if fixed else None, weights)


def _triangle(design: Floats) -> Floats:
    lengths = np.linalg.norm(design, axis=0)
    return np.linalg.qr(np.vstack([design, np.diag(RIDGE * np.where(lengths > 0, lengths, 1))]), mode="r")


def _combinations(root: Floats, allowed: np.ndarray) -> tuple[Floats, Floats]:
    """The weights that are allowed, and each combination's SD if the orthonormal columns' coefficients have SD 1."""
    weights = np.where(allowed, root / root.diagonal()[:, None], np.eye(len(root)))
    exact = (allowed == np.triu(np.ones_like(allowed), 1)).all(axis=1)  # then the product below would only lose digits
    units = np.linalg.norm(weights @ np.linalg.inv(root), axis=1)
    return weights, np.where(exact, 1 / np.abs(root.diagonal()), units)
