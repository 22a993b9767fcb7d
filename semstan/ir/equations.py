"""The equations of a parameter table, for one group.

Every modelled variable is `intercept + sum of terms + residual`, the residuals of a level being jointly normal. For
an outcome with a family that sum, less the residual, is its linear predictor.
"""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from semstan.ir.grouping import connected, grouped, reachable
from semstan.ir.splines import Smooth
from semstan.ir.table import Node, Spec


class Lagged(NamedTuple):
    """A variable so many occasions back."""

    node: Node
    lag: int = 0


@dataclass(frozen=True)
class Term:
    """A row's value times its factors. A random coefficient has no row, and a term for each of its parts.

    That part is then the last factor. `lags` has the lag of each factor, if any is lagged. A `smooth` is its row's SD
    times a weighted sum of hinges, and not the product of its factors. Those are its variable twice, since to a plan it
    is as nonlinear as a square.
    """

    row: int | None
    factors: tuple[Node, ...]
    lags: tuple[int, ...] = ()
    smooth: Smooth | None = None

    @property
    def regressors(self) -> list[tuple[tuple[Node, ...], int | None]]:
        """Its product, or each hinge of a smooth with the row of the weight that multiplies the coefficient."""
        return [*self.smooth.hinges] if self.smooth else [(tuple(sorted(self.factors)), None)]

    @property
    def with_lags(self) -> list[Lagged]:
        return [Lagged(factor, lag or 0) for factor, lag in zip_longest(self.factors, self.lags)]

    @property
    def concurrent(self) -> tuple[Node, ...]:
        """The factors of the same occasion as the outcome."""
        return tuple(factor for factor, lag in self.with_lags if not lag)


@dataclass
class Equation:
    """Rows are given by their place in the table; None stands for zero. `covariances` lists each pair on both sides.

    `distributional` has the nodes whose equations give this variable's parameters other than its mean. Those
    that are outcomes, as `zero(y)`, are its `logits` instead: it takes their linear predictors, and not their values.

    With a `log_variance` v, the residual is exp(v / 2) times one that has the table's variance, 1, and its covariances.
    """

    node: Node
    intercept: int | None = None
    terms: list[Term] = field(default_factory=list)
    variance: int | None = None
    covariances: dict[Node, int] = field(default_factory=dict)
    thresholds: list[int] = field(default_factory=list)
    extra: int | None = None
    distributional: list[Node] = field(default_factory=list)
    logits: list["Equation"] = field(default_factory=list)
    log_variance_parts: tuple[Node, ...] = ()

    @property
    def log_variance(self) -> Node | None:
        """With two levels, all of it. With more, the part that has its mean."""
        return self.log_variance_parts[-1] if self.log_variance_parts else None

    @property
    def parents(self) -> list[Node]:
        """What it depends on at the same occasion, so that an autoregression is no feedback loop."""
        of_logits = (parent for logit in self.logits for parent in logit.parents)
        return list(dict.fromkeys((*self.predictors, *self.distributional, *of_logits, *self.log_variance_parts)))

    @property
    def predictors(self) -> list[Node]:
        """Those of its parents that stand in its own terms."""
        return list(dict.fromkeys(factor for term in self.terms for factor in term.concurrent))

    @property
    def polynomial_terms(self) -> list[Term]:
        """All but the smooths, whose bends have neither a mean nor a linear trend."""
        return [term for term in self.terms if not term.smooth]

    def residual_row(self, other: Node) -> int | None:
        """The row of its residual's covariance with another's, or with itself its variance."""
        return self.variance if other == self.node else self.covariances.get(other)


type Equations = dict[Node, Equation]


def equations(spec: Spec, group: int = 0) -> Equations:
    """One equation for each modelled variable of each level, without the rows that are fixed at zero."""
    found = {node: Equation(node) for node in spec.modelled_nodes}
    weights = grouped(((r.outcome, r.factors), i) for i, r in enumerate(spec.rows) if r.knot and r.group == group)
    for index, row in enumerate(spec.rows):
        if row.group != group or row.knot or (row.is_zero and row.op != "|"):
            continue
        equation = found[row.outcome]
        if row.is_coefficient:
            factors = tuple(spec.node(name, row.level) for name in row.predictors)
            if row.knots:
                smooth = Smooth(spec.spline(factors[0], row.knots), tuple(weights.get((row.outcome, row.factors), ())))
                equation.terms.append(Term(index, factors * 2, smooth=smooth))
            elif row.random is None:
                equation.terms.append(Term(index, factors, row.lags))
            else:
                lags = row.lags and (*row.lags, 0)
                equation.terms += [Term(None, (*factors, part), lags) for part in spec.random_nodes(row)]
        elif row.op == "~1":
            equation.intercept = index
        elif row.is_variance:
            equation.variance = index
            equation.log_variance_parts = spec.random_nodes(row) if row.random else ()
        elif row.is_covariance:
            other = Node(row.rhs, row.level)
            equation.covariances[other] = found[other].covariances[row.outcome] = index
        elif row.is_threshold:
            equation.thresholds.append(index)
        elif row.is_extra:
            equation.extra = index
    for node, (variable, _) in spec.distributional.items():
        if node.name in spec.owners:
            found[spec.node(variable)].logits.append(found[node])
        # A covariate has no equation, and a latent class none but its logit's.
        elif node != spec.membership and (spec.parts(variable) or spec.is_latent(spec.node(variable))):
            found[spec.node(variable)].distributional.append(node)
    for equation in found.values():
        equation.thresholds.sort(key=lambda index: int(spec.rows[index].rhs[1:]))
    return found


def ancestors(system: Equations, node: Node) -> set[Node]:
    """All that a variable depends on; itself too, if it is in a feedback loop."""
    return reachable([node], lambda current: system[current].parents if current in system else ())


def all_causes(system: Equations, node: Node) -> set[Node]:
    """The same at any lag, so that an autoregression is among its own causes."""

    def causes(current: Node) -> list[Node]:
        equation = system.get(current, Equation(current))
        return [*equation.parents, *(factor for term in equation.terms if term.lags for factor in term.factors)]

    return reachable([node], causes)


def causal_order(system: Equations) -> list[tuple[Node, ...]]:
    """The variables with causes first, and outer levels before inner ones; a feedback loop is one entry."""
    above = {node: ancestors(system, node) | {node} for node in system}
    loops = {tuple(other for other in system if other in above[node] and node in above[other]): None for node in system}
    return sorted(loops, key=lambda loop: (-loop[0].level, len(above[loop[0]])))


def residual_blocks(system: Equations) -> list[tuple[Node, ...]]:
    """The sets of variables whose residuals are linked by covariances; a variable with none is a set of one."""
    return connected(system, ((node, other) for node in system for other in system[node].covariances))


def all_equations(spec: Spec) -> list[Equations]:
    """Those of each group."""
    return [equations(spec, group) for group in range(spec.n_groups)]
