"""The latents of multilevel data, standardized by a normal approximation to their joint posterior.

Levels go from the fewest units to the most. Each one's latents are set given the earlier levels', with the later ones'
integrated out. The density that is sampled stays exact, so the approximation affects speed alone.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from semstan.data.rows import Rows
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.cluster_sites import Sites
from semstan.planning.linearization import Expansion, unseen_effects
from semstan.planning.structure import Structure
from semstan.stan.algebra import ONE, ZERO, Sum, constant
from semstan.stan.code import Code
from semstan.stan.conditional.cluster_sums import ClusterSums, Vectors, by_vectors
from semstan.stan.conditional.measurements import Measurements, Predictors, Rowwise, Stationary
from semstan.stan.conditional.standardizing import Standardized
from semstan.stan.conditional.states import standardized_states
from semstan.stan.conditional.unit_values import Block, UnitValues
from semstan.stan.expressions import joined
from semstan.stan.integration.quadratic import Quadratic, named
from semstan.stan.templates import macros

RIDGE = 1e-6  # keeps a pooled slope's precision positive in a cluster where its predictor doesn't vary


class Pooled(NamedTuple):
    """A coefficient in the regression, over the rows of a cluster of `level`, of a later level's residuals of one
    latent: on 1, or on a random slope's predictor. Where rows are equally precise and levels balanced, the rest of
    those residuals is independent of the cluster's latents.
    """

    name: str
    latent: Node
    regressor: Vectors
    level: int


type Pooling = dict[Node, dict[Hashable, Sum]]  # each latent's coefficients, with their regressors


class JointResiduals:
    """`blocks` are those of all latents that have a residual. The program must have each cluster's rows together.

    The `states` of a time series come after the clusters' latents, and before the other latents of the rows.
    """

    def __init__(self, values: UnitValues, blocks: Sequence[Block], states: Sequence[Node] = ()) -> None:
        self.values, self.structure, self._write = values, values.structure, macros("conditional/joint")
        self._blocks = {node: block for block in blocks for node in block}
        self._states, predictors = states, Predictors(values, self._blocks)
        self._reach = Counter(node for expansion in self._measured(predictors).values() for node in expansion)
        self._measurements, self._sums = Measurements(Stationary(values, self._blocks)), ClusterSums(values)
        self.standardized, given = Standardized(values), list[Node]()
        for level in self._levels:
            self._of_clusters(level, Predictors(values, self._blocks, given))
            given = [*given, *(node for node in self.structure.latents if node.level == level)]
        self.state_jacobians = self._of_states(Rowwise(values, self._blocks, given, states)) if states else {}
        if not self._multiplies_row_latents:  # else each is better standardized given its causes
            form = self._of_rows(Rowwise(values, self._blocks, [*given, *states]), "")
            self.standardized.add(form, self._of_level(ROW_LEVEL), [], "N", "row_")

    @property
    def code(self) -> Code:
        levels = [self.values.units.word(level) for level in self._levels]
        return self._write.declarations([*self._sums.declarations, *self._measurements.declarations.values()], levels)

    def data(self, rows: Rows, sites: Sites) -> dict[Any, Any]:
        return self._measurements.data(rows, sites) | self._sums.data(rows)

    @property
    def _levels(self) -> list[int]:
        """Of clusters. Few large units say little about each other's members, so pooling those loses least."""
        counts, outermost_first = self.structure.unit_counts, reversed(self.structure.spec.cluster_levels)
        return sorted(outermost_first, key=lambda level: counts.get(level, 0))

    def _measured(self, predictors: Predictors) -> dict[Node, Expansion]:
        """The outcomes' predictors, and the random effects that have measurements of their own."""
        effects = {parts[0]: predictors.summed(parts) for parts in unseen_effects(self.structure)}
        return {outcome: predictors.predictor(outcome) for outcome in self.structure.outcomes} | effects

    def _of_clusters(self, level: int, predictors: Predictors) -> None:
        spec, forms = self.structure.spec, defaultdict[int, Quadratic](Quadratic)  # by the level of their terms
        measured = self._measured(predictors).items()
        expansions = {node: own for node, own in measured if level in (node.level, *spec.levels_above(node.level))}
        clusters, pooled = self._prior(level), self._pooled(level, expansions)
        forms[level] = clusters
        for node, own in pooled.items():
            forms[ROW_LEVEL].add(own, own, self._sums.share(node.level, level))
            for key, regressor in own.items():
                if regressor.is_vector:
                    forms[ROW_LEVEL].add_product(key, key, (regressor * regressor + constant(RIDGE)) * RIDGE)
        for outcome, expansion in expansions.items():
            slopes: dict[Hashable, Sum] = {}
            for latent, slope in expansion.items():
                if latent and slope:
                    own = pooled.get(latent, {latent: ONE})
                    slopes |= {key: slope * x for key, x in own.items() if outcome.is_row_level or not x.is_vector}
            if slopes:
                precision, information = self._measurements.of(outcome, predictors.scale(outcome))
                score = precision * expansion.get(None, ZERO) - information
                _add_measurement(forms[outcome.level], slopes, precision, score)
        for members, form in forms.items():
            for a, b, coefficient in form.products() if members != level else ():
                clusters.add_product(a, b, self._sums.of(coefficient, members, level))
        # With the pooled residuals last, each item's own random intercept meets only a few other variables. Those of
        # its own parts at later levels meet as few, and go first.
        first = [key for node, own in pooled.items() for key in own if self._reach[node] == 1 and node.level > 1]
        last = [key for own in pooled.values() for key in own if key not in first]
        prefix = f"level{level}_" if self.values.units.are_named else ""
        self.standardized.add(clusters, self._of_level(level), last, self.values.units.size(level), prefix, first)

    def _of_states(self, predictors: Predictors) -> dict[Node, Code]:
        form, steps = self._of_rows(predictors, "state_"), list[Code]()
        form.eliminate(self._of_level(ROW_LEVEL), "N", steps, "state_")
        for step in (step for step in steps if step.variables):
            self.values.define(step)
        return standardized_states(predictors, self._states, form)

    def _of_rows(self, predictors: Predictors, prefix: str) -> Quadratic:
        form, scores = self._prior(ROW_LEVEL), list[Code]()
        for outcome in (node for node in self.structure.outcomes if node.is_row_level):
            expansion = predictors.predictor(outcome)
            if slopes := {node: slope for node, slope in expansion.items() if node and slope}:
                precision, information = self._measurements.of(outcome, predictors.scale(outcome))
                score = precision * expansion.get(None, ZERO) - information
                score = named(score, scores, self._write.score, joined(prefix, self.values.cells.variable(outcome)))
                _add_measurement(form, slopes, precision, score)
        for score_definition in scores:
            self.values.define(score_definition)
        return form

    def _pooled(self, level: int, expansions: Mapping[Node, Expansion]) -> Pooling:
        """The residual of each later latent as a regression on all that multiplies a cluster's latent beside it."""
        found: Pooling = {}
        for outcome, expansion in expansions.items():
            own_slopes = [slope for node, slope in expansion.items() if node and node.level == level]
            regressors = [own for slope in own_slopes for own, _ in by_vectors(slope) if own and outcome.is_row_level]
            for node in (node for node in expansion if node and node.level != level):
                name = node.name if node.is_row_level else self.values.cells.variable(node).text
                own = found.setdefault(node, {Pooled(f"mean_{name}", node, (), level): ONE})
                for one in regressors:
                    if all(self._sums.is_constant(atom, node.level) for atom in one):
                        own[Pooled(f"slope_{name}", node, one, level)] = Sum(((one, 1.0),))
        return found

    def _prior(self, level: int) -> Quadratic:
        form = Quadratic()
        for node in self._of_level(level):
            form.add_product(node, node, ONE)
        return form

    def _of_level(self, level: int) -> list[Node]:
        """Those that reach the fewest outcomes first, so that eliminating one leaves few new terms."""
        own = (node for node in reversed(self._blocks) if node.level == level and node not in self._states)
        return sorted(own, key=self._reach.__getitem__)

    @property
    def _multiplies_row_latents(self) -> bool:
        structure = self.structure
        latents = {node for node in structure.latents if node.is_row_level}
        return any(sum(factor in latents for factor in factors) > 1 for factors in structure.products)


def is_linear_in_each_level(structure: Structure) -> bool:
    """Whether no equation above the rows has a product of two unknowns of one level."""
    terms = structure.nonlinear(node for node in structure.system if not node.is_row_level)
    return all(len(structure.unknown(term, level)) < 2 for term in terms for level in structure.spec.cluster_levels)


def _add_measurement(form: Quadratic, slopes: Mapping[Any, Sum], precision: Sum, score: Sum) -> None:
    form.add(slopes, slopes, precision)
    form.add(slopes, {None: score}, ONE * 2)
