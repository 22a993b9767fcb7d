"""The latents of two-level data, standardized by a normal approximation to their joint posterior.

A cluster's latents come first, with those of its rows integrated out, and then each row's given them. The density that
is sampled stays exact, so the approximation affects speed alone.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.numerics.cluster_sites import Sites
from semstan.stan.algebra import ONE, ZERO, Atom, Sum, constant, total, vector
from semstan.stan.code import Code
from semstan.stan.conditional.measurements import Measurements, Predictors
from semstan.stan.conditional.standardizing import Standardized
from semstan.stan.conditional.unit_values import Block, UnitValues
from semstan.stan.integration.quadratic import Quadratic, named
from semstan.stan.templates import macros

RIDGE = 1e-6  # keeps a pooled slope's precision positive in a cluster where its predictor doesn't vary

type Vectors = tuple[Atom, ...]  # their product


class Pooled(NamedTuple):
    """A coefficient in a cluster's regression of its rows' residuals of one latent: on 1, or on a random slope's
    predictor. Where rows are equally precise, the rest of those residuals is independent of the cluster's latents.
    """

    name: str
    latent: Node
    regressor: Vectors


class JointResiduals:
    """`blocks` are those of all latents that have a residual. The program must have each cluster's rows together."""

    def __init__(self, values: UnitValues, blocks: Sequence[Block]) -> None:
        self.values, self.structure, self._write = values, values.structure, macros("conditional/joint")
        self._blocks = {node: block for block in blocks for node in block}
        predictors = Predictors(values, self._blocks)
        self._expansions = {outcome: predictors.predictor(outcome) for outcome in self.structure.outcomes}
        self._measurements, self._sums = Measurements(predictors), dict[Vectors, Sum]()
        self.standardized = Standardized(values)
        self._of_clusters()
        if not self._multiplies_row_latents:  # else each is better standardized given its causes
            self._of_rows()

    @property
    def code(self) -> Code:
        return self._write.declarations(self._measurements.declarations.values(), bool(self._sums))

    def data(self, rows: Rows, sites: Sites) -> dict[Any, Any]:
        return self._measurements.data(rows, sites) | {"cluster_last": np.cumsum(np.bincount(rows.cluster))}

    def _of_clusters(self) -> None:
        rows, clusters, pooled = Quadratic(), self._prior(BETWEEN), self._pooled()
        for own in pooled.values():
            rows.add(own, own, ONE)
            for key, regressor in own.items():
                if regressor.is_vector:
                    rows.add_product(key, key, (regressor * regressor + constant(RIDGE)) * RIDGE)
        for outcome, expansion in self._expansions.items():
            slopes: dict[Hashable, Sum] = {}
            for node, slope in expansion.items():
                if node and slope:
                    own = pooled.get(node, {}) if node.is_row_level else {node: ONE}
                    slopes |= {key: slope * regressor for key, regressor in own.items()}
            if slopes:
                precision, information = self._measurements.of(outcome)
                score = precision * expansion.get(None, ZERO) - information
                _add_measurement(rows if outcome.is_row_level else clusters, slopes, precision, score)
        for a, b, coefficient in rows.products():
            clusters.add_product(a, b, total(scalars * self._sum(own) for own, scalars in _by_vectors(coefficient)))
        # With the pooled residuals last, each item's own random intercept meets only a few other variables.
        self.standardized.add(clusters, self._of_level(BETWEEN), [key for own in pooled.values() for key in own], "J")

    def _of_rows(self) -> None:
        above = [node for node in self.structure.latents if not node.is_row_level]
        predictors, form, scores = Predictors(self.values, self._blocks, above), self._prior(WITHIN), list[Code]()
        for outcome in (node for node in self.structure.outcomes if node.is_row_level):
            expansion = predictors.predictor(outcome)
            if slopes := {node: slope for node, slope in expansion.items() if node and slope}:
                precision, information = self._measurements.of(outcome)
                score = precision * expansion.get(None, ZERO) - information
                score = named(score, scores, self._write.score, self.values.cells.variable(outcome))
                _add_measurement(form, slopes, precision, score)
        for score_definition in scores:
            self.values.define(score_definition)
        self.standardized.add(form, self._of_level(WITHIN), [], "N", "row_")

    def _pooled(self) -> dict[Node, dict[Hashable, Sum]]:
        """The residual of each row-level latent as a regression on all that multiplies a cluster's latent beside it."""
        found: dict[Node, dict[Hashable, Sum]] = {}
        for expansion in self._expansions.values():
            above = [slope for node, slope in expansion.items() if node and not node.is_row_level]
            regressors = [own for slope in above for own, _ in _by_vectors(slope)]
            for node in (node for node in expansion if node and node.is_row_level):
                own = found.setdefault(node, {Pooled(f"mean_{node.name}", node, ()): ONE})
                own |= {Pooled(f"slope_{node.name}", node, one): Sum(((one, 1.0),)) for one in regressors if one}
        return found

    def _sum(self, vectors: Vectors) -> Sum:
        """Over each cluster's rows. Without scalars most are sums of data, which stanli works out only once."""
        if vectors not in self._sums:
            definition = self._write.cluster_sum(len(self._sums) + 1, Sum(((vectors, 1.0),)).filled("N"))
            self._sums[vectors] = vector(self.values.define(definition))
        return self._sums[vectors]

    def _prior(self, level: int) -> Quadratic:
        form = Quadratic()
        for node in self._of_level(level):
            form.add_product(node, node, ONE)
        return form

    def _of_level(self, level: int) -> list[Node]:
        """Those that reach the fewest outcomes first, so that eliminating one leaves few new terms."""
        reach = Counter(node for expansion in self._expansions.values() for node in expansion)
        return sorted((node for node in reversed(self._blocks) if node.level == level), key=reach.__getitem__)

    @property
    def _multiplies_row_latents(self) -> bool:
        structure = self.structure
        latents = {node for node in structure.latents if node.is_row_level}
        return any(sum(factor in latents for factor in factors) > 1 for factors in structure.products)


def _add_measurement(form: Quadratic, slopes: Mapping[Any, Sum], precision: Sum, score: Sum) -> None:
    form.add(slopes, slopes, precision)
    form.add(slopes, {None: score}, ONE * 2)


def _by_vectors(value: Sum) -> list[tuple[Vectors, Sum]]:
    """Each term as its product of vectors and the scalars that multiply it."""

    def of_kind(atoms: Vectors, is_vector: bool) -> Vectors:
        return tuple(atom for atom in atoms if atom.is_vector == is_vector)

    return [(of_kind(atoms, True), Sum(((of_kind(atoms, False), weight),))) for atoms, weight in value.terms]
