"""What the numerics ask of one group's equations, worked out once for each model."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any
from weakref import finalize

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.completions import of_level
from semstan.data.dataset import Dataset
from semstan.ir.equations import ancestors, causal_order, equations, residual_blocks
from semstan.ir.families import FAMILIES, Family, Probit, Response, predicting_values
from semstan.ir.singular import redundant_residuals
from semstan.ir.table import BETWEEN, WITHIN, Node, Spec
from semstan.numerics.polynomials import product, times, total

type Lookup = Callable[[int], Floats]  # a row's values, shaped to broadcast against the units


class Structure:
    """A non-normal outcome is either a `latent_response` (probit, and it predicts or covaries) or `linked`: given its
    linear predictor it is independent of the rest, and it predicts by its observed value.
    """

    def __init__(self, spec: Spec, group: int) -> None:
        self.system = equations(spec, group)
        self.categories, self.two_level = spec.categories, spec.two_level
        # Those whose missing values are summed out inside each cluster's integral.
        self.row_categorical = {one: spec.logits(one) for one in of_level(spec, WITHIN) if spec.multilevel}
        self.split = {name for name in spec.observed if spec.is_split(name)}
        self.outcomes = [
            Node(name, number)
            for number, level in enumerate(spec.levels, 1)
            for name in level.outcomes
            if (group, name) not in spec.absent and not (number == BETWEEN and name in self.split)
        ]
        self.families: dict[Node, Family] = {
            node: FAMILIES[spec.families[node.name]] for node in self.outcomes if node.name in spec.families
        }
        self.causes = {parent for equation in self.system.values() for parent in equation.parents}
        # The two responses of a pair of twins are fewer dimensions than the latents behind them.
        is_pair = not spec.two_level and len(self.outcomes) == 2 and len(redundant_residuals(spec)) > 0
        self.latent_responses = [
            node
            for node, family in self.families.items()
            if isinstance(family, Probit) and (node in self.causes or self.system[node].covariances or is_pair)
        ]
        self.linked = [node for node in self.families if node not in self.latent_responses]
        self.continuous_causes = [n for n in self.linked if n in self.causes and not self.families[n].discrete]

    @cached_property
    def order(self) -> list[tuple[Node, ...]]:
        return causal_order(self.system)

    @cached_property
    def residual_blocks(self) -> list[tuple[Node, ...]]:
        return residual_blocks(self.system)

    @cached_property
    def products(self) -> list[tuple[Node, ...]]:
        """The sorted factors of each product, a random coefficient being one."""
        terms = (term for equation in self.system.values() for term in equation.terms if len(term.factors) > 1)
        return list(dict.fromkeys(tuple(sorted(term.factors)) for term in terms))

    @property
    def may_have_modes(self) -> bool:
        """Without products, mixtures or heavy tails, every unit's posterior is log-concave."""
        return bool(self.products or self.row_categorical) or not all(
            family.discrete for family in self.families.values()
        )

    @cached_property
    def handed_down(self) -> list[Node]:
        """The between-level variables that a row depends on."""
        within = [node for node in self.system if node.level == WITHIN]
        parents = [parent for node in within for parent in self.system[node].parents if parent.level == BETWEEN]
        return list(dict.fromkeys([*(part for node in self.outcomes for part in self.between_part(node)), *parents]))

    def inputs_behind(self, node: Node) -> set[tuple[Node, ...]]:
        """The terms that reach a variable, each by its sorted factors."""
        behind = [self.system[other] for other in ancestors(self.system, node) | {node} if other in self.system]
        return {tuple(sorted(term.factors)) for equation in behind for term in equation.terms}

    def between_part(self, node: Node) -> list[Node]:
        """What must be added to a within-level outcome to make it whole: one variable, or none."""
        return [Node(node.name, BETWEEN)] if node.level == WITHIN and node.name in self.split else []

    def predictor(self, node: Node, row: Lookup, value: Callable[[Node], Any]) -> Any:
        """A variable's equation without its residual."""
        equation = self.system[node]
        terms = [
            times(1.0 if term.row is None else row(term.row), product(map(value, term.factors)))
            for term in equation.terms
        ]
        return total(terms if equation.intercept is None else [*terms, row(equation.intercept)])

    def response(self, node: Node, row: Lookup, predictor: Floats) -> Response:
        equation = self.system[node]
        cuts = [row(index) for index in equation.thresholds]
        return Response(
            predictor,
            scale=np.ones(()) if equation.variance is None else np.sqrt(row(equation.variance)),
            thresholds=np.stack(cuts, axis=-1) if cuts else np.empty(0),
            extra=np.full((), np.nan) if equation.extra is None else row(equation.extra),
        )

    def predicting(self, node: Node, observed: Floats) -> Floats:
        """What the observed values of a linked outcome count as where it predicts."""
        if not self.families[node].ordinal:
            return observed
        return predicting_values(self.categories[node.name])[observed.astype(np.intp) - 1]


def kept_with_spec[T](function: Callable[[Spec], T]) -> Callable[[Spec], T]:
    """Remember the result while the spec lives, as predictive checks come back for every draw. A spec has no hash."""
    known: dict[int, T] = {}

    @wraps(function)
    def remembering(spec: Spec) -> T:
        if id(spec) not in known:
            known[id(spec)] = function(spec)
            finalize(spec, known.pop, id(spec), None)
        return known[id(spec)]

    return remembering


@kept_with_spec
def _structures(spec: Spec) -> list[Structure]:
    return [Structure(spec, group) for group in range(spec.n_groups)]


def structure(spec: Spec, group: int = 0) -> Structure:
    return _structures(spec)[group]


def unit_of_rows(dataset: Dataset, level: int) -> Ints:
    """For each row its unit at a level: itself, or its cluster."""
    return np.arange(len(dataset)) if level == WITHIN or dataset.cluster is None else dataset.cluster


def unit_rows(dataset: Dataset, level: int) -> Ints:
    """A row of the data for each unit of a level: every row, or one of each cluster."""
    units = unit_of_rows(dataset, level)
    chosen = np.zeros(units.max() + 1, dtype=np.intp)
    chosen[units] = np.arange(len(dataset))
    return chosen


def lookup(values: Floats) -> Lookup:
    """For arrays whose last axis runs over units and whose others are those of the draws."""
    return lambda index: values[..., index, None]
