"""The equations of a series in reduced form: state = A * the state before + drift + noise, for each series."""

from collections.abc import Hashable
from math import comb

from semstan.ir.dynamics import dynamic_nodes, lagged_nodes
from semstan.ir.equations import Lagged, Term
from semstan.ir.table import BETWEEN, Node
from semstan.stan.algebra import ONE, ZERO, Sum, applied, combined, constant, product, scalar, total
from semstan.stan.conditional.unit_values import UnitValues
from semstan.stan.expressions import at, call
from semstan.stan.origins import StanOrigins

# The coefficients of variables at a lag, of residuals (by their nodes), and of the powers of the occasion's number
type Form = dict[Hashable, Sum]


class Transition:
    """`state` has what an occasion needs of earlier ones. Entries are vectors over the series where those differ.

    A product of variables that both change is taken to first order: around a series' average for an observed variable,
    around 0 for a latent one or a within part, and at the first occasion for a trend.
    """

    def __init__(self, values: UnitValues) -> None:
        self.values, self.system, orders = values, values.system, lagged_nodes(values.spec)
        dynamic = dynamic_nodes(values.spec)
        self.nodes = [node for node in self.system if node in dynamic]
        lags = range(1, max(orders.values()) + 1)
        self.state = [Lagged(node, lag) for lag in lags for node in self.nodes if lag <= orders.get(node, 0)]
        origins = StanOrigins(values.cells, values.lags.sample_mean)
        self.origins = [origins.of(node) for node, _ in self.state]
        forms = self._reduced()
        self._rows: list[Form] = [forms[node] if lag == 1 else {Lagged(node, lag - 1): ONE} for node, lag in self.state]

    @property
    def matrix(self) -> list[list[Sum]]:
        return [[row.get(earlier, ZERO) for earlier in self.state] for row in self._rows]

    @property
    def noise(self) -> list[list[Sum]]:
        """Its covariance matrix."""
        loadings = [{node: row[node] for node in self.nodes if node in row} for row in self._rows]
        return [
            [
                total(x * y * self._covariance(a, b) for a, x in one.items() for b, y in other.items())
                for other in loadings
            ]
            for one in loadings
        ]

    @property
    def drift(self) -> list[list[Sum]]:
        """At the occasion before the first, and then its backward differences there, as far as they are not 0."""
        powers = [{key: value for key, value in row.items() if isinstance(key, int) and value} for row in self._rows]

        def difference(order: int, power: int) -> int:
            return sum((-1) ** k * comb(order, k) * (-k) ** power for k in range(order + 1))

        orders = range(max((power + 1 for row in powers for power in row), default=int(any(self.origins))))
        return [[total(x * difference(order, p) for p, x in row.items()) for row in powers] for order in orders]

    def sd(self, node: Node) -> Sum:
        """Of a variable's residual."""
        return self.values.cells.sd(node) * self.values.random_scale(node, BETWEEN)

    def _reduced(self) -> dict[Node, Form]:
        """Each variable is solved for in turn, and put into the others' equations."""
        forms = {node: self._equation(node) for node in self.nodes}
        for node in self.nodes:
            if loop := forms[node].pop(Lagged(node, 0), ZERO):
                forms[node] = _times(forms[node], applied("inv", ONE - loop))
            for other, form in forms.items():
                if path := form.pop(Lagged(node, 0), ZERO):
                    forms[other] = combined(form, _times(forms[node], path))
        return forms

    def _equation(self, node: Node) -> Form:
        equation = self.system[node]
        own: Form = {0: self.values.cells[equation.intercept], node: ZERO if equation.variance is None else ONE}
        return combined(own, *map(self._term, equation.terms))

    def _term(self, term: Term) -> Form:
        values, factors = self.values, term.with_lags
        above = (values.value(node, BETWEEN) for node, _ in factors if not node.is_row_level)
        known: Form = {0: values.cells.coefficient(term) * product(above)}
        for node, lag in factors:
            if node.is_row_level and node not in self.system:
                start, step = values.lags.trend(node)
                later: Form = {power + 1: x * step for power, x in known.items() if isinstance(power, int)}
                known = combined(_times(known, start - step * lag), later)
        if not (changing := [one for one in factors if one.node.is_row_level and one.node in self.system]):
            return known
        if len(changing) == 1:
            return {changing[0]: total(known.values())}
        centres = [self._centre(node) for node, _ in changing]
        slopes = ({one: product(centres[:k] + centres[k + 1 :])} for k, one in enumerate(changing))
        return _times(combined({0: product(centres) * (1 - len(changing))}, *slopes), total(known.values()))

    def _centre(self, node: Node) -> Sum:
        structure = self.values.structure
        is_observed = structure.is_outcome(node) and node not in structure.nonnormal
        return self.values.lags.average(node) if is_observed and not structure.spec.is_split(node.name) else ZERO

    def _covariance(self, a: Node, b: Node) -> Sum:
        cells, block = self.values.cells, self.values.cells.block_of(a)
        if block is None or b not in block.nodes:
            fixed = cells.spec.rows[self.system[a].variance or 0].value
            entry = ZERO if a != b else constant(fixed) if fixed else cells.sd(a) * cells.sd(a)
        elif not cells.is_orthogonalized(block):
            entry = cells.sampled_entry(block, a, b)
        else:
            whole = call("tcrossprod", cells.block_root(block, triangular=False))
            entry = scalar(at(whole, block.nodes.index(a) + 1, block.nodes.index(b) + 1))
        if a == b:
            return entry * self.values.random_scale(a, BETWEEN, power=2)
        return entry * self.values.random_scale(a, BETWEEN) * self.values.random_scale(b, BETWEEN)


def _times(form: Form, factor: Sum) -> Form:
    return {key: value * factor for key, value in form.items()}
