"""The moments of a level's regressors: its covariates, products and random coefficients times their predictors.

Each is a function of the covariates and of the *normal parts* of its factors, which are what the residuals alone make
of them. Where that function is a polynomial its moments are exact. Otherwise, when an outcome predicts by its category
or count or a modelled variable has a smooth, they come from a fixed set of quasi-random points.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.rows import as_predictor
from semstan.ir.families import Ordinal
from semstan.ir.matrices import LinearSystem
from semstan.ir.polynomials import Monomial, Polynomial, total
from semstan.ir.splines import Hinge, regressor_value
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.batches import root
from semstan.numerics.covariates import Covariates
from semstan.numerics.equations import lookup, response_of
from semstan.planning.structure import Structure

POINTS = 2**11  # quasi-random points for each draw


@dataclass
class RegressorMoments:
    """`cov` is averaged over clusters at the within level. `slopes` regress the regressors on the normal parts.

    At a level of clusters, a regressor of a lower level stands for its expectation in the cluster.
    """

    mean: Floats
    cov: Floats
    slopes: Floats


class Regressors(ABC):
    """`values` is draws × rows. `factors` lists each level's modelled variables that some regressor needs."""

    def __init__(
        self, structure: Structure, values: Floats, linear: dict[int, LinearSystem], covariates: dict[int, Covariates]
    ) -> None:
        self.structure, self.values, self.linear, self.covariates = structure, values, linear, covariates
        needed = {node for system in linear.values() for factors in system.regressors for node in factors}
        needed.update(
            [own.node for node in needed.intersection(structure.linked) for own in structure.system[node].logits]
        )
        needed.update(*map(structure.spec.parts_above, needed.intersection(structure.linked)))
        self.factors = {level: [node for node in system.nodes if node in needed] for level, system in linear.items()}
        self.reach: dict[int, Floats] = {}  # each variable's covariance with the normal parts
        self.normal_cov: dict[int, Floats] = {}
        for level, system in linear.items():
            places = [system.place[node] for node in self.factors[level]]
            self.reach[level] = system.cov_with(places)
            self.normal_cov[level] = self.reach[level][:, places]
        self._found: dict[Node, Any] = {}

    def regressor(self, factors: tuple[Node, ...]) -> Any:
        return regressor_value(factors, self._predicting)

    def _predicting(self, node: Node) -> Any:
        if node not in self._found:
            self._found[node] = self._modelled(node) if node in self.structure.system else self._covariate(node)
        return self._found[node]

    def _modelled(self, node: Node) -> Any:
        value = self._linear(node)
        if node not in self.structure.linked or self.structure.families[node].additive:
            return value
        return self._discrete(node, value)

    def _linear(self, node: Node) -> Any:
        """A variable on the scale of its linear predictor."""
        system, equations = self.linear[node.level], self.structure.system
        upstream = self.structure.upstream([node]).intersection(equations)
        behind = {own for other in upstream for term in equations[other].terms for own, _ in term.regressors}
        mean, effects = (array[:, system.place[node], ..., None, None] for array in (system.mean, system.effects))
        terms = [effects[:, k] * self.regressor(own) for k, own in enumerate(system.regressors) if own in behind]
        value = total([self._normal(node), mean, *terms])
        if node not in self.structure.linked:
            return value
        return total([value, *map(self._predicting, self.structure.spec.parts_above(node))])

    @abstractmethod
    def _covariate(self, node: Node) -> Any: ...

    @abstractmethod
    def _normal(self, node: Node) -> Any: ...

    @abstractmethod
    def _discrete(self, node: Node, predictor: Any) -> Any: ...


class ExactRegressors(Regressors):
    """Polynomials in the centred covariates and the normal parts. A discrete value stands at 0.

    A covariate's hinge is one more covariate, and that of a modelled variable stands at 0 too.
    """

    def regressor(self, factors: tuple[Node, ...]) -> Any:
        if not isinstance(factors, Hinge):
            return super().regressor(factors)
        return Polynomial() if factors[0] in self.structure.system else self.covariates[factors[0].level].hinge(factors)

    def _covariate(self, node: Node) -> Polynomial:
        covariates = self.covariates[node.level]
        return Polynomial.symbol(node) + covariates.mean[covariates.nodes.index(node)]

    def _normal(self, node: Node) -> Polynomial:
        return Polynomial.symbol(node)

    def _discrete(self, node: Node, predictor: Any) -> Polynomial:
        return Polynomial()

    def _normal_moment(self, level: int, nodes: Monomial) -> Any:
        """Isserlis' theorem, for an even number of normal parts."""
        if not nodes:
            return 1.0
        row = self.normal_cov[level][:, self.factors[level].index(nodes[0]), :, None, None]
        return total(
            row[:, self.factors[level].index(nodes[k])] * self._normal_moment(level, nodes[1:k] + nodes[k + 1 :])
            for k in range(1, len(nodes))
        )

    def _average(self, polynomial: Polynomial, level: int) -> Polynomial:
        """The expectation over one level's symbols."""
        terms = []
        for monomial, coefficient in polynomial.terms.items():
            normal = tuple(node for node in monomial if node.level == level and node in self.structure.system)
            observed = tuple(node for node in monomial if node.level == level and node not in self.structure.system)
            if len(normal) % 2 == 0:
                moment = self._normal_moment(level, normal) * self.covariates[level].moment(observed)
                terms.append((tuple(node for node in monomial if node.level != level), coefficient * moment))
        return Polynomial(terms)

    def _expect(self, polynomial: Polynomial) -> Floats:
        for level in self.linear:
            polynomial = self._average(polynomial, level)
        return np.reshape(polynomial.constant, -1)

    def _component(self, value: Polynomial, level: int) -> Polynomial:
        """What varies between a level's units, inside those above. The rows keep what crossed levels do together."""
        spec = self.structure.spec
        if level == ROW_LEVEL and spec.is_crossed:
            mean = reduce(self._average, self.linear, value)
            return value + -1 * sum((self._component(value, other) for other in spec.cluster_levels), mean)
        others = (other for other in self.linear if other not in (level, *spec.levels_above(level)))
        value = reduce(self._average, others, value)
        return value + -1 * self._average(value, level)

    def moments(self, level: int, regressors: list[tuple[Node, ...]]) -> RegressorMoments:
        draws, size = len(self.values), len(regressors)
        found = RegressorMoments(*(np.zeros((draws, size, *end)) for end in ((), (size,), (len(self.factors[level]),))))
        centred = [self._component(self.regressor(factors), level) for factors in regressors]
        for k, factors in enumerate(regressors):
            found.mean[:, k] = self._expect(self.regressor(factors))
            for other in range(k + 1):
                found.cov[:, k, other] = found.cov[:, other, k] = self._expect(centred[k] * centred[other])
            # By Stein's lemma the regression on normal variables is the expected gradient.
            for place, node in enumerate(self.factors[level]):
                found.slopes[:, k, place] = self._expect(centred[k].derivative(node))
        return found


class SimulatedRegressors(Regressors):
    """Arrays of draws × copies × points. Each copy after the first is a row that shares some clusters with it."""

    @cached_property
    def _sharing(self) -> list[frozenset[int]]:
        """The levels that each copy has in common with the first: all, all but the rows', and each with its parents."""
        spec = self.structure.spec
        chains = ((level, *spec.levels_above(level)) for level in spec.cluster_levels)
        return list(dict.fromkeys(map(frozenset, filter(None, (spec.level_numbers, spec.cluster_levels, *chains)))))

    def is_needed(self, factors: tuple[Node, ...]) -> bool:
        """Whether a regressor depends on the observed value of a discrete outcome, or a smooth of a modelled one."""
        system = self.structure.system
        if self.structure.unknown_hinges:
            terms = (term for node in self.structure.upstream(factors) & system.keys() for term in system[node].terms)
            if factors in self.structure.unknown_hinges or any(t.smooth and t.factors[0] in system for t in terms):
                return True
        discrete = {node for node in self.structure.linked if not self.structure.families[node].additive}
        return bool(discrete and discrete & self.structure.upstream(factors))

    @cached_property
    def _uniform(self) -> dict[tuple[int, Node | str], Floats]:
        """A coordinate for each normal part, each discrete outcome's noise and each level's choice of a unit."""
        from scipy.stats import qmc

        others = {level: np.array([level not in own for own in self._sharing], np.intp) for level in self.linear}
        copies = {level: 1 + int(own.any()) for level, own in others.items()}
        keys: list[tuple[int, Node | str]] = [(level, "unit") for level in self.linear]
        for level, nodes in self.factors.items():
            keys += [(level, node) for node in nodes]
            keys += [(level, f"~{node.name}") for node in nodes if node in self.structure.linked]
        points = iter(qmc.Sobol(sum(copies[level] for level, _ in keys), seed=0).random(POINTS).T + 2.0**-32)
        found = {key: np.array([next(points) for _ in range(copies[key[0]])]) for key in keys}
        return {key: own[others[key[0]]] if len(own) > 1 else own for key, own in found.items()}

    def _standard(self, level: int, key: Node | str) -> Floats:
        from scipy.special import ndtri

        points = ndtri(self._uniform[level, key])
        return (points - points.mean()) / points.std()

    def _covariate(self, node: Node) -> Floats:
        covariates = self.covariates[node.level]
        # In sorted order, evenly spread points take each stretch of the covariates' values in its true proportion.
        order = np.lexsort(covariates.centred.T[np.argsort(-np.array([len(set(x)) for x in covariates.centred.T]))])
        chosen = order[np.searchsorted(covariates.shares[order].cumsum()[:-1], self._uniform[node.level, "unit"])]
        place = covariates.nodes.index(node)
        return covariates.mean[place] + covariates.centred[chosen, place]

    def _noise(self, level: int) -> Floats:
        return np.array([self._standard(level, node) for node in self.factors[level]])

    def _normal(self, node: Node) -> Floats:
        weights = root(self.normal_cov[node.level])[:, self.factors[node.level].index(node)]
        return np.tensordot(weights, self._noise(node.level), 1)

    def _discrete(self, node: Node, predictor: Floats) -> Floats:
        family, key = self.structure.families[node], f"~{node.name}"
        logits = [self._linear(own.node) for own in self.structure.system[node].logits]
        response = response_of(self.structure.system[node], lookup(self.values[:, None]), predictor, logits)
        if family.ordinal:
            category = Ordinal.category(self._uniform[node.level, key], family.below(response))
            return as_predictor(self.structure.spec, node.name, category)
        # It keeps its mean and variance given the predictor, which are all that a linear effect of it needs.
        return family.expected(response) + np.sqrt(family.variance(response)) * self._standard(node.level, key)

    def moments(self, level: int, regressors: list[tuple[Node, ...]]) -> RegressorMoments:
        spec, draws, paired = self.structure.spec, len(self.values), len(self._sharing) > 1
        shape = draws, len(self._sharing), POINTS
        values = np.stack([np.broadcast_to(self.regressor(factors), shape) for factors in regressors], axis=1)
        if level != ROW_LEVEL:
            deviations = values - values.mean(axis=-1, keepdims=True)
            first, own = deviations[..., 0, :], np.arange(len(regressors))
            above = frozenset(spec.levels_above(level))
            # What two members of a cluster have in common is the cluster's, less what is its parent's.
            second = deviations[..., self._sharing.index(above | {level}), :]
            beyond = second - deviations[..., self._sharing.index(above), :] if above else second
            centred, cov = (first + second) / 2, (first @ beyond.mT + beyond @ first.mT) / 2
            cov[:, own, own] = cov[:, own, own].clip(0)
        else:
            pair = values[..., :2, :]
            centred = (pair - pair.mean(axis=-2 if paired else -1, keepdims=True)).reshape(draws, len(regressors), -1)
            cov = centred @ centred.mT
        noise = self._noise(level)[:, : 2 if level == ROW_LEVEL else 1] if self.factors[level] else np.empty(0)
        shared = centred @ noise.reshape(-1, centred.shape[-1]).T / POINTS
        slopes = shared @ np.linalg.pinv(root(self.normal_cov[level]))
        return RegressorMoments(values.mean(axis=(-2, -1)), cov / POINTS, slopes)
