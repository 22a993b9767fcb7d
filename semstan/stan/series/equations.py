"""The equations of the rows, rearranged so that each remaining variable has a residual of its own.

What known predictors add to variables that are never lagged is taken off the data, as an offset. Latents that are never
lagged are replaced by their equations. An equation without a residual is solved for one of its latents, so that with
`residual(y) ~ lag(residual(y))` the series is one of y itself, and nothing is left to integrate.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from semstan.ir.equations import Lagged, Term
from semstan.ir.grouping import connected, reachable
from semstan.ir.table import Node
from semstan.planning.series import Dynamics
from semstan.stan.algebra import ONE, ZERO, Sum, applied, combined, constant, product, total
from semstan.stan.columns import Columns
from semstan.stan.origins import StanOrigins


@dataclass(frozen=True)
class Input:
    """A product of known values, perhaps times an effect of the cluster in which the density stays quadratic."""

    factors: tuple[Lagged, ...] = ()
    effect: Node | None = None


@dataclass(frozen=True)
class Residual:
    """With the table's variance and covariances."""

    node: Node


type Linear = dict[Lagged | Input | Residual, Sum]


class SeriesEquations:
    """Each of `equations` is a sum that equals 0. `offsets` has what is taken off each outcome's column.

    Variables that the lags carry on are measured from their origins, and the columns from their means.
    `conditioned` has the values of the cluster's variables, and `centre` gives the mean of a column.
    """

    def __init__(self, columns: Columns, conditioned: Mapping[Node, Sum], centre: Callable[[Node], Sum]) -> None:
        self.columns, self.cells, self.conditioned = columns, columns.cells, conditioned
        self.structure, self.dynamics = columns.structure, Dynamics(columns.structure)
        self.outcomes = [node for node in self.dynamics.nodes if self.structure.is_outcome(node)]
        origins = StanOrigins(self.cells, centre)
        self._origins = {node: origins.of(node) for node in self.dynamics.nodes if node in self.dynamics.dynamic}
        self.equations = {node: self._equation(node) for node in self.dynamics.nodes}
        self.offsets = self._offsets(centre)
        self._remove_latents()

    @cached_property
    def lags(self) -> dict[Node, int]:
        """The longest lag of each variable."""
        values = [value for equation in self.equations.values() for value in _values(equation)]
        return {node: max(value.lag for value in values if value.node == node) for node in self.equations}

    @cached_property
    def state(self) -> list[Node]:
        """The variables that link occasions or are latent, with all that they depend on or share a residual with."""
        linking = [n for n, own in self.equations.items() if self.lags[n] or any(v.lag for v in _values(own))]
        linking += [node for node in self.equations if node not in self.outcomes]
        # A latent that was solved for leaves its trend in its indicators' equations, and only the state has inputs.
        linking += [node for node, own in self.equations.items() if any(isinstance(atom, Input) for atom in own)]
        fellows = {node: block for block in self._blocks for node in block}
        found = {*linking, *reachable(linking, lambda node: [*self.parents(node), *fellows[node]])}
        return [node for node in self.equations if node in found]

    @cached_property
    def measured(self) -> list[tuple[Node, ...]]:
        """The other outcomes, in blocks whose residuals are independent of each other."""
        return [block for block in self._blocks if block[0] not in self.state]

    def parents(self, node: Node) -> list[Node]:
        return [value.node for value in _values(self.equations[node]) if not value.lag and value.node != node]

    def residuals(self, node: Node) -> list[Node]:
        """Those in a variable's equation, and those that covary with them."""
        own = {a.node: self.cells.block_of(a.node) for a in self.equations[node] if isinstance(a, Residual)}
        return [other for one, block in own.items() for other in (block.nodes if block else [one])]

    @cached_property
    def _blocks(self) -> list[tuple[Node, ...]]:
        """Linked by their residuals or by a feedback loop."""
        nodes = list(self.equations)
        causes = {node: reachable([node], self.parents) for node in nodes}
        residuals = {node: set(self.residuals(node)) for node in nodes}
        links = (
            (a, b) for a in nodes for b in nodes if residuals[a] & residuals[b] or (a in causes[b] and b in causes[a])
        )
        return connected(nodes, links)

    def _equation(self, node: Node) -> Linear:
        equation = self.structure.system[node]
        terms: list[Linear] = [{Lagged(node): constant(-1), Input(): self.cells[equation.intercept]}]
        terms += map(self._term, equation.terms)
        if equation.variance is not None:
            log_variance = total(self.conditioned[part] for part in equation.log_variance_parts)
            terms.append({Residual(node): applied("exp", log_variance * 0.5) if log_variance else ONE})
        found = combined(*terms)
        moved = total(found[value] * self._origins.get(value.node, ZERO) for value in _values(found))
        return combined(found, {Input(): moved})

    def _term(self, term: Term) -> Linear:
        factors = term.with_lags
        given = [self.conditioned[factor] for factor in term.factors if factor in self.conditioned]
        others = [value for value in factors if value.node not in self.conditioned]
        coefficient = self.cells.coefficient(term) * product(given)
        if path := self.dynamics.path(term):
            moderators = (self.columns.known(value.node) for value in others if not value.node.is_row_level)
            return {Lagged(*path): coefficient * product(moderators)}
        effect = next((value.node for value in others if value.node in self.dynamics.linear), None)
        return {Input(tuple(sorted(value for value in others if value.node != effect)), effect): coefficient}

    def _offsets(self, centre: Callable[[Node], Sum]) -> dict[Node, dict[Input, Sum]]:
        """Take the inputs out of the equations that no lagged variable depends on, and trace them to the outcomes."""
        static = {node: own for node, own in self.equations.items() if node not in self.dynamics.dynamic}
        traced: dict[Node, Linear] = {
            node: {a: x for a, x in own.items() if isinstance(a, Input) or (isinstance(a, Lagged) and a.node in static)}
            for node, own in static.items()
        }
        for node, own in static.items():
            self.equations[node] = {atom: x for atom, x in own.items() if not isinstance(atom, Input)}
            solution = _solved(traced[node], node)
            traced = {other: _substituted(one, node, solution) for other, one in traced.items()}
            traced[node] = solution
        offsets = {}
        for node in self.outcomes:
            parts = map(self._term, (Term(None, (part,)) for part in self.structure.spec.parts_above(node)))
            offset = combined(traced.get(node, {}), *parts, {Input(): self._origins.get(node, ZERO) - centre(node)})
            offsets[node] = {atom: x for atom, x in offset.items() if isinstance(atom, Input)}
        return offsets

    def _remove_latents(self) -> None:
        for node in [node for node in self.equations if node not in self.outcomes]:
            is_lagged = any(v.lag and v.node == node for own in self.equations.values() for v in _values(own))
            if not is_lagged and not any(value.lag for value in _values(self.equations[node])):
                self._remove(node, node)
        while found := next(self._determined(), None):
            self._remove(*found)

    def _determined(self) -> Iterator[tuple[Node, Node]]:
        """Latents for which an equation without a residual can be solved, each with that equation's variable."""
        uses = Counter(value.node for own in self.equations.values() for value in _values(own) if not value.lag)
        for node, own in self.equations.items():
            lagged = {value.node for value in _values(own) if value.lag}
            latents = [v.node for v in _values(own) if v.node not in lagged and v.node not in self.outcomes]
            if latents and not self.residuals(node):
                ranks = {one: (one != node, _number(own[Lagged(one)]) is None, uses[one]) for one in latents}
                yield min(ranks, key=ranks.__getitem__), node

    def _remove(self, latent: Node, owner: Node) -> None:
        """Solve the `owner`'s equation for a latent, whose own equation then becomes the owner's."""
        solution = _solved(self.equations[owner], latent)
        self.equations[owner] = self.equations[latent]
        del self.equations[latent]
        self.equations = {node: _substituted(own, latent, solution) for node, own in self.equations.items()}


def _values(linear: Linear) -> list[Lagged]:
    return [atom for atom in linear if isinstance(atom, Lagged)]


def _number(value: Sum) -> float | None:
    return value.terms[0][1] if len(value.terms) == 1 and not value.terms[0][0] else None


def _solved(equation: Linear, node: Node) -> Linear:
    own = equation[Lagged(node)] * -1
    factor = constant(1 / number) if (number := _number(own)) else applied("inv", own)
    return {atom: coefficient * factor for atom, coefficient in equation.items() if atom != Lagged(node)}


def _substituted(linear: Linear, node: Node, solution: Linear) -> Linear:
    """With the solution in place of a variable, at each of its lags."""
    own = [value for value in _values(linear) if value.node == node]
    put = ({_earlier(atom, value.lag): x * linear[value] for atom, x in solution.items()} for value in own)
    return combined({atom: x for atom, x in linear.items() if atom not in own}, *put) if own else linear


def _earlier(atom: Lagged | Input | Residual, lag: int) -> Lagged | Input | Residual:
    if isinstance(atom, Input):
        return replace(atom, factors=tuple(Lagged(value.node, value.lag + lag) for value in atom.factors))
    return Lagged(atom.node, atom.lag + lag) if isinstance(atom, Lagged) else atom
