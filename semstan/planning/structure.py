"""The role of each variable in the equations: known or unknown, normal or not, entering linearly or in a product."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, wraps

import numpy as np

from semstan.arrays import Floats
from semstan.data.completions import categorical_columns, of_level
from semstan.data.dataset import Dataset
from semstan.data.schedules import with_scheduled_occasions
from semstan.ir.dynamics import lagged_nodes
from semstan.ir.equations import Term, ancestors, causal_order, equations, residual_blocks
from semstan.ir.matrices import LinearSystem, linear_system
from semstan.ir.shared import Shared, shared
from semstan.ir.singular import generic_values, redundant_residuals
from semstan.ir.splines import Hinge
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.ir.unsupported import require_supported
from semstan.ir.variables import Categorical

SINGULAR = 1e-9  # an eigenvalue at generic values, which are of order 1, that can only be rounding error


class Structure:
    """The equations of one `group`, or by default those that all groups share, for which `spec` is the merged table.

    `incomplete` names the columns that have missing values. The data are `from_moments` if only their means and
    covariances were given, and `largest_sd` is that of the widest variable. `weighted` data have sampling weights.
    `unit_counts` has the number of units of each level, if there are data. `skips` says whether a time series skips an
    occasion. `largest_count` is the largest mean of a count outcome.
    """

    def __init__(
        self,
        full: Spec,
        group: int | None = None,
        incomplete: frozenset[str] = frozenset(),
        from_moments: bool = False,
        largest_sd: float = 1.0,
        weighted: bool = False,
        unit_counts: Mapping[int, int] | None = None,
        skips: bool = False,
        largest_count: float = np.inf,
    ) -> None:
        require_supported(full)
        self.full, self.group, self.from_moments, self.largest_sd = full, group, from_moments, largest_sd
        self.weighted, self.unit_counts, self.skips = weighted, unit_counts or {}, skips
        self.largest_count = largest_count
        self.spec = spec = self.shared.spec if group is None else full
        self.system = equations(spec, group or 0)
        self.incomplete = incomplete.difference(categorical_columns(spec))  # missing categories are summed over instead
        self.logits = set(filter(spec.is_latent, spec.distributional))
        self.outcomes = [node for node in self.system if self.is_outcome(node)]
        self.families = {n: spec.family(n.name) for n in self.outcomes if n.name in spec.families}
        self.nonnormal = list(self.families)
        # An outcome's logits, such as zero(y), are non-normal outcomes too, but their density is their owner's.
        self.with_density = [node for node in self.nonnormal if node.name not in spec.owners]
        self.is_discrete = all(family.discrete for family in self.families.values())  # no outcome has heavy tails
        self.predictors = {parent for equation in self.system.values() for parent in equation.parents}
        self.predictors.update(lagged_nodes(spec))

    @cached_property
    def shared(self) -> Shared:
        return shared(self.full)

    def view(self, dataset: Dataset) -> Dataset:
        """The model's data as these equations take them."""
        return with_scheduled_occasions(dataset, self.full.level(ROW_LEVEL).outcomes) if dataset.schedules else dataset

    @property
    def is_extended(self) -> bool:
        """Whether the model has more than two levels, lags or random variances."""
        return len(self.spec.levels) > 2 or self.spec.has_lags or bool(self.spec.random_variances)

    def is_outcome(self, node: Node) -> bool:
        """Whether this is the equation of a column; that of a split variable is at the row level."""
        is_part = self.spec.is_cluster_part(node)
        is_absent = (self.group, node.name) in self.spec.absent
        return node.name in self.spec.level(node.level).outcomes and not is_part and not is_absent

    def has_latent_response(self, node: Node) -> bool:
        """Whether an outcome's latent response has to be a variable of its own, because it predicts or covaries."""
        eligible = node in self.families and self.families[node].latent_response
        return eligible and (node in self.predictors or bool(self.system[node].covariances))

    @cached_property
    def is_singular_pair(self) -> bool:
        """Whether there are just two outcomes, of latents with a singular covariance matrix, as in a twin model."""
        return not self.spec.multilevel and len(self.outcomes) == 2 and bool(self.redundant)

    @cached_property
    def latent_responses(self) -> list[Node]:
        """The probit outcomes whose latent responses are integrated over. A singular pair's replace its latents."""
        eligible = (node for node, family in self.families.items() if family.latent_response)
        return [node for node in eligible if self.has_latent_response(node) or self.is_singular_pair]

    @cached_property
    def linked(self) -> list[Node]:
        """The other non-normal outcomes: independent given their linear predictors, and predicting by their values."""
        return [node for node in self.nonnormal if node not in self.latent_responses]

    @cached_property
    def linked_predictors(self) -> list[Node]:
        return [node for node in self.linked if node in self.predictors]

    def is_known(self, node: Node) -> bool:
        """Whether the data hold the value by which a variable predicts others, in every row."""
        whole = self.is_outcome(node) and not self.spec.is_split(node.name) and not self.has_latent_response(node)
        return self.spec.is_covariate(node) or (whole and node.name not in self.incomplete)

    def is_imputed(self, node: Node) -> bool:
        """Whether a column has missing values that can be parameters. A discrete one's can't."""
        return node.name in self.incomplete and not self.spec.family_at(node).discrete_predictor

    def has_variance(self, node: Node) -> bool:
        """Whether a variable has a residual, in every group that this structure stands for."""
        variance = self.system[node].variance
        return self.shared.everywhere(variance) if self.group is None else variance is not None

    def normal(self, level: int = ROW_LEVEL) -> list[Node]:
        """A level's latent variables and normal outcomes."""
        return [n for n in self.system if n.level == level and n not in self.families and n not in self.logits]

    def normal_outcomes(self, level: int = ROW_LEVEL) -> list[Node]:
        return [node for node in self.normal(level) if self.is_outcome(node)]

    @cached_property
    def latents(self) -> list[Node]:
        """The latent variables of all levels, with the cluster parts of split outcomes."""
        return [node for node in self.system if not self.is_outcome(node) and node not in self.logits]

    @cached_property
    def order(self) -> list[tuple[Node, ...]]:
        return causal_order(self.system)

    @cached_property
    def residual_blocks(self) -> list[tuple[Node, ...]]:
        return residual_blocks(self.system)

    @cached_property
    def products(self) -> list[tuple[Node, ...]]:
        """The sorted factors of each product, a random coefficient being one. A smooth counts as a square."""
        terms = (term for equation in self.system.values() for term in equation.terms if len(term.factors) > 1)
        return list(dict.fromkeys(tuple(sorted(term.factors)) for term in terms))

    @cached_property
    def hinges(self) -> list[Hinge]:
        """The basis functions of all smooths."""
        smooths = (term.smooth for equation in self.system.values() for term in equation.terms if term.smooth)
        return list(dict.fromkeys(hinge for smooth in smooths for hinge, _ in smooth.hinges))

    @cached_property
    def unknown_hinges(self) -> list[Hinge]:
        """Those of modelled variables."""
        return [hinge for hinge in self.hinges if hinge[0] in self.system]

    @cached_property
    def inherited(self) -> list[Node]:
        """The cluster-level variables that a row depends on."""
        parts = [part for node in self.outcomes for part in self.spec.parts_above(node)]
        parents = [parent for node in self.system if node.is_row_level for parent in self.system[node].parents]
        return [node for node in dict.fromkeys([*parts, *parents]) if not node.is_row_level]

    @cached_property
    def row_categorical(self) -> dict[Categorical, Sequence[Node]]:
        """The covariates whose missing categories are summed over inside each cluster's integral, with their logits."""
        return {one: self.spec.logits(one) for one in of_level(self.spec, ROW_LEVEL) if self.spec.multilevel}

    def unknown(self, term: Term, level: int | None = None) -> list[Node]:
        """The factors of a term that are not known, of one level or of all."""
        return [factor for factor in term.factors if not self.is_known(factor) and level in (None, factor.level)]

    def is_path(self, node: Node, term: Term) -> bool:
        """Whether a term is one normal variable of the equation's own level."""
        (first, *others) = term.factors
        return not others and first in self.system and first.level == node.level and first not in self.families

    def nonlinear(self, nodes: Iterable[Node]) -> list[Term]:
        """The terms of these equations that are neither a path nor known."""
        terms = [(node, term) for node in nodes for term in self.system[node].terms]
        return [term for node, term in terms if self.unknown(term) and not self.is_path(node, term)]

    def upstream(self, nodes: Iterable[Node]) -> set[Node]:
        """These variables and all that they depend on."""
        return {other for node in nodes for other in (node, *ancestors(self.system, node))}

    def changed_by(self, levels: Iterable[int]) -> set[Node]:
        """The variables whose equations change with these levels' categorical covariates."""
        moved = {Node(name, level) for level in levels for name in categorical_columns(self.spec, level)}
        found: set[Node] = set()

        def depends_on(node: Node) -> set[Node]:
            parents = self.system[node].parents
            return {*parents, *(part for each in (node, *parents) for part in self.spec.parts_above(each))}

        while more := {node for node in self.system if node not in found and depends_on(node) & moved}:
            found |= more
            moved |= {node for node in more if self.system[node].variance is None and not self.is_outcome(node)}
        return found

    @cached_property
    def redundant(self) -> frozenset[tuple[int, Node]]:
        """The residuals, with their groups, that are exact linear functions of others."""
        return redundant_residuals(self.full)

    def generic_cov(self, nodes: Sequence[Node]) -> Floats:
        """The covariance of some variables of one level at arbitrary values, which shows what is zero by structure."""
        return self._generic[nodes[0].level].cov_of(nodes)

    def is_regular(self, nodes: Sequence[Node]) -> bool:
        """Whether none of these variables is, in any group, an exact function of the others."""
        partly = any(e.variance is not None and not self.has_variance(n) for n, e in self.system.items())
        if not nodes or partly:
            return not nodes
        covs = [self.generic_cov(nodes)]
        for group in {group for group, _ in self.redundant}:
            system = linear_system(equations(self.full, group), generic_values(self.full), nodes[0].level)
            covs.append(system.cov_of(nodes))
        return all(np.abs(np.linalg.eigvalsh(cov)).min() > SINGULAR for cov in covs)

    @cached_property
    def _generic(self) -> dict[int, LinearSystem]:
        values = np.random.default_rng(0).uniform(0.3, 0.7, len(self.spec.rows))
        values[[row.is_covariance for row in self.spec.rows]] *= 0.02
        levels = {node.level for node in self.system}
        return {level: linear_system(self.system, values, level, given=self.nonnormal) for level in levels}


def kept_with_spec[T](function: Callable[[Spec], T]) -> Callable[[Spec], T]:
    """A cached property of a spec, defined outside its class. Predictive checks come back for every draw."""

    @wraps(function)
    def cached(spec: Spec) -> T:
        if function.__name__ not in vars(spec):
            vars(spec)[function.__name__] = function(spec)
        return vars(spec)[function.__name__]

    return cached


@kept_with_spec
def structures_of(spec: Spec) -> list[Structure]:
    return [Structure(spec, group) for group in range(spec.n_groups)]


def structure_of(spec: Spec, group: int = 0) -> Structure:
    return structures_of(spec)[group]
