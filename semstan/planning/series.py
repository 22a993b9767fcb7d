"""Time series that are linear and normal given a few of their cluster's variables, and the plan for a single series."""

from collections.abc import Iterator
from functools import cached_property

from semstan.ir.dynamics import dynamic_nodes, lagged_nodes
from semstan.ir.equations import Lagged, Term
from semstan.ir.table import Node
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure


class Dynamics:
    """The equations of the rows. Given the `nonlinear` variables of a cluster, -2 times the log density of its series
    is a quadratic form in the `linear` ones. Without lags that holds too, as for random variances alone.
    """

    def __init__(self, structure: Structure) -> None:
        self.structure, self.system = structure, structure.system
        self.nodes = [node for node in self.system if node.is_row_level]
        self.dynamic = dynamic_nodes(structure.spec).intersection(self.nodes)
        self._terms = [(node, term) for node in self.nodes for term in self.system[node].terms]

    @cached_property
    def suits(self) -> bool:
        structure, spec = self.structure, self.structure.spec
        if len(spec.levels) > 2 or structure.weighted or structure.from_moments or structure.full.classes > 1:
            return False
        if any(node.is_row_level for node in structure.nonnormal) or structure.hinges:
            return False
        with_residual = (node for node in self.nodes if self.system[node].variance is not None)
        if spec.varying or spec.categorical or spec.absent or not all(map(structure.has_variance, with_residual)):
            return False
        is_linear = all(len(_of_rows(term)) < 2 or self._is_known(node, term) for node, term in self._terms)
        lagged = lagged_nodes(spec)
        return is_linear and all(self._has_noise(n) for n in self.nodes if n in lagged or structure.is_outcome(n))

    def path(self, term: Term) -> tuple[Node, int] | None:
        """The modelled variable of the rows in a term, and its lag. None if the rows' factors are all known."""
        own = _of_rows(term)
        return own[0] if len(own) == 1 and own[0][0] in self.system else None

    @cached_property
    def nonlinear(self) -> tuple[Node, ...]:
        """Random coefficients of modelled variables, log variances, and all but one factor of a product of effects."""
        found = [part for node in self.nodes for part in self.system[node].log_variance_parts]
        found += [effect for _, term in self._terms if self.path(term) for effect in self._effects(term)]
        for _, term in self._terms:
            found += [effect for effect in self._effects(term) if effect not in found][:-1]
        return tuple(node for node in self.system if node in found)

    @cached_property
    def linear(self) -> tuple[Node, ...]:
        """The outcomes' cluster parts, and the cluster's variables that only multiply what is known."""
        inherited = self.structure.inherited
        return tuple(n for n in inherited if not self.structure.is_known(n) and n not in self.nonlinear)

    def _effects(self, term: Term) -> list[Node]:
        return [factor for factor in self.structure.unknown(term) if not factor.is_row_level]

    def _is_known(self, node: Node, term: Term) -> bool:
        """Whether the data hold a product of the rows' variables wherever it is needed."""
        modelled = [(factor, lag) for factor, lag in _of_rows(term) if factor in self.system]
        if not modelled:
            return True
        is_recursive = node not in self.structure.upstream(factor for factor, _ in modelled)
        observed = all(self.structure.is_known(factor) and not lag for factor, lag in modelled)
        return observed and is_recursive and node not in self.dynamic

    def _has_noise(self, node: Node) -> bool:
        """Whether a variable is more than a function of the occasions before."""
        causes = self.structure.upstream([node])
        return any(self.structure.has_variance(cause) for cause in causes if cause in self.nodes)


def series(structure: Structure) -> Iterator[Plan]:
    """One series, or one in each group."""
    if structure.spec.has_lags and not structure.spec.multilevel and Dynamics(structure).suits:
        description = (
            "The likelihood is exact. The series enters through its sums of products for each length of gap, "
            "and latent variables and missing values are integrated out at all occasions together."
        )
        yield Plan("series", description, exact=tuple(structure.latents))


def _of_rows(term: Term) -> list[Lagged]:
    """A term's factors at the rows' level, with their lags."""
    return [one for one in term.with_lags if one.node.is_row_level]
