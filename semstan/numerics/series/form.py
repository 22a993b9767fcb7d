"""Which variables make the state, and what each term of the within level is to it. No values are needed."""

from functools import cached_property
from typing import NamedTuple

from semstan.ir.equations import Lagged, Term
from semstan.ir.table import Node, Spec
from semstan.planning.structure import Structure, kept_with_spec, structures_of

type Input = tuple[Lagged, ...]  # a product of the rows' covariates; the empty one is the constant


class Path(NamedTuple):
    """A linear term: a table's row, times cluster-level variables, times a modelled `source` or else an `input`."""

    outcome: Node
    row: int | None
    above: tuple[Node, ...] = ()
    source: Lagged | None = None
    input: int = 0


def is_series(spec: Spec) -> bool:
    """Whether the rows' likelihood is a filter's. Without lags the state is empty, or is drawn anew in each row."""
    return spec.has_lags or bool(spec.random_variances)


class Form:
    """One group's state-space form, for its outcomes or, if `complete`, for all its variables.

    The state begins with what is `carried` to the next occasion. A *leaf* predicts nothing, has no lagged term and
    covaries with nothing, so it only measures the state. The other variables are the `core`. Terms that are not
    linear in normal variables are left out, and listed in `nonlinear`.
    """

    def __init__(self, structure: Structure, complete: bool) -> None:
        self.structure, spec = structure, structure.spec
        self.system = {node: equation for node, equation in structure.system.items() if node.is_row_level}
        self.inputs: list[Input] = [()]
        self.paths = [Path(node, own.intercept) for node, own in self.system.items() if own.intercept is not None]
        self.nonlinear: list[tuple[Node, Term]] = []
        for node, equation in self.system.items():
            for term in equation.terms:
                self._add(node, term)
        sources = [path.source for path in self.paths if path.source]
        factors = (one for own in self.system.values() for term in own.terms for one in term.with_lags)
        lagged = [one for one in factors if one.lag and one.node in self.system]
        self.order = max((one.lag for one in lagged), default=0)
        self.carried = list(dict.fromkeys(Lagged(one.node, lag) for one in lagged for lag in range(one.lag)))
        self.carried.sort(key=lambda one: one.lag)
        linked = {one.node for one in (*sources, *lagged)}
        linked |= {path.outcome for path in self.paths if path.source and path.source.lag}
        self.core = [node for node, equation in self.system.items() if node in linked or equation.covariances]
        self.measured = [node for node in self.system if complete or structure.is_outcome(node)]
        needed = {*self.measured, *(p.source.node for p in self.paths if p.source and p.outcome not in self.core)}
        self.state = list(dict.fromkeys([*self.carried, *(Lagged(node) for node in self.core if node in needed)]))
        predicting = {one.node for _, term in self.nonlinear for one in term.with_lags}
        self.by_value = [n for n in self.system if n in predicting and not spec.family_at(n).normal_residual]

    def _add(self, node: Node, term: Term) -> None:
        factors = term.with_lags
        above = tuple(one.node for one in factors if not one.node.is_row_level)
        modelled = [one for one in factors if one.node in self.system]
        known = tuple(sorted(one for one in factors if one.node.is_row_level and one.node not in self.system))
        by_value = any(not self.structure.spec.family_at(one.node).normal_residual for one in modelled)
        if term.smooth or by_value or len(modelled) + bool(known) > 1:
            self.nonlinear.append((node, term))
        elif modelled:
            self.paths.append(Path(node, term.row, above, modelled[0]))
        else:
            if known not in self.inputs:
                self.inputs.append(known)
            self.paths.append(Path(node, term.row, above, input=self.inputs.index(known)))

    @cached_property
    def dynamic(self) -> list[Node]:
        """The cluster-level variables in which the rows' log density is no quadratic: those of paths and variances."""
        of_paths = (node for path in self.paths if path.source for node in path.above)
        of_variances = (node for equation in self.system.values() for node in equation.log_variance_parts)
        return [node for node in dict.fromkeys([*of_paths, *of_variances]) if node in self.structure.system]

    @cached_property
    def degree(self) -> int:
        """That of the state's trend in time, at most."""
        return max((len(self.inputs[p.input]) for p in self.paths if self.order and p.outcome in self.core), default=0)


@kept_with_spec
def _forms(spec: Spec) -> list[tuple[Form, Form]]:
    return [(Form(structure, False), Form(structure, True)) for structure in structures_of(spec)]


def form_of(spec: Spec, group: int = 0, complete: bool = False) -> Form:
    return _forms(spec)[group][complete]


def all_forms(spec: Spec) -> list[Form]:
    """Each group's complete form."""
    return [complete for _, complete in _forms(spec)]
