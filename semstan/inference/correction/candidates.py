"""Pairs of a subsample's size and a rule, in the order of their predicted cost."""

from typing import NamedTuple

import numpy as np

from semstan.inference.correction.cost import ROUGH_ORDERS, data_size, gradient_cost, grows_with_units, rule_size
from semstan.inference.quadrature_order import WHEN_CHOSEN
from semstan.inference.target import Target

# With P parameters, n units that stand for N have an error of about c P^1.5 sqrt((1/n - 1/N) / N). This c is that of
# a well-balanced subsample of nearly normal data.
LEAST_ERROR = 0.04
AIM = 0.75  # of the limit, when a size is predicted from that law
FEWEST_UNITS, UNITS_PER_PARAMETER = 200, 5
LEAST_GROWTH, MOST_GROWTH = 1.5, 4  # of a subsample that failed; the rule may have been to blame
RULE_SHARES = (
    0.25,
    0.35,
    0.45,
    0.7,
    1.0,
)  # the rules that are tried have up to these shares of a sufficient one's nodes
WORTHWHILE = 0.7  # of the exact likelihood's cost


class Candidate(NamedTuple):
    cost: float
    size: int
    order: int


class Candidates:
    """`whole` has all the `units`, for which `order` is fine enough. Where a correction is `needed`, any cost pays."""

    def __init__(self, whole: Target, order: int, units: int, needed: bool = False) -> None:
        self._plan, self._units, self._parameters = whole.program.plan, units, len(whole.units)
        self._values, self._groups = (
            data_size(self._plan, whole.data, whole.nodes),
            whole.program.parameters.spec.n_groups,
        )
        self.exact_cost = gradient_cost(self._plan, self._values, order, self._groups)
        self._most = np.inf if needed else WORTHWHILE * self.exact_cost
        rough = () if self._plan.sites else ROUGH_ORDERS.get(self._plan.method, ())
        known = (*rough, *self._plan.orders) if order else (0,)
        limits = [share * rule_size(self._plan, order) for share in RULE_SHARES]
        below = ([nodes for nodes in known if rule_size(self._plan, nodes) <= limit] for limit in limits)
        self._orders = sorted({orders[-1] for orders in below if orders})
        size = float(units)
        if grows_with_units(self._plan, whole.program.likelihood.structure):
            size = 1 / (1 / units + units * (AIM * WHEN_CHOSEN / LEAST_ERROR) ** 2 / self._parameters**3)
        self.first = self._candidate(max(size, FEWEST_UNITS, UNITS_PER_PARAMETER * self._parameters), self._orders[0])

    def pays(self, cost: float) -> bool:
        return cost < self._most

    def cost_of(self, target: Target, strata: int) -> float:
        """From its own data, since a plan that pools like units gains less from a subsample than its size suggests."""
        values = data_size(self._plan, target.data, target.nodes)
        return gradient_cost(self._plan, values, target.nodes, strata, self._parameters)

    def after(self, failed: Candidate, error: float) -> set[Candidate]:
        """The next finer rule, and as large a subsample as the error calls for: those that still pay."""
        size, units = failed.size, self._units
        needed = 1 / (1 / units + (1 / size - 1 / units) * (AIM * WHEN_CHOSEN / error) ** 2)
        found = {self._candidate(float(np.clip(needed, LEAST_GROWTH * size, MOST_GROWTH * size)), failed.order)}
        found.update([self._candidate(size, order) for order in self._orders if order > failed.order][:1])
        return {one for one in found if one != failed and self.pays(one.cost)}

    def _candidate(self, size: float, order: int) -> Candidate:
        size = round(size) if size < WORTHWHILE * self._units else self._units
        values = self._values * size / self._units
        return Candidate(gradient_cost(self._plan, values, order, self._groups, self._parameters), size, order)
