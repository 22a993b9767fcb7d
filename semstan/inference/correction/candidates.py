"""The sizes of subsample and the coarser rules that are worth trying, by their predicted cost."""

import numpy as np

from semstan.data.dataset import Dataset
from semstan.inference.correction.cost import (
    ROUGH_ORDERS,
    data_size,
    gradient_cost,
    grows_with_units,
    rule_size,
    share_of_cost,
)
from semstan.inference.quadrature_order import WHEN_CHOSEN
from semstan.inference.target import Target

# With P parameters, n units that stand for N have an error of about c P^1.5 sqrt((1/n - 1/N) / N). This c is that of
# a well-balanced subsample of nearly normal data.
LEAST_ERROR = 0.04
AIM = 0.75  # of the limit, when a size is predicted from that law
FEWEST_UNITS, UNITS_PER_PARAMETER = 200, 5
LEAST_GROWTH, MOST_GROWTH = 1.5, 4  # of a subsample that failed, whose error is known only roughly
RULE_SHARES = (0.25, 0.35, 0.5, 0.7)  # the coarser rules have up to these shares of a sufficient one's nodes
OF_A_PARAMETER = 150  # the cost of the model's matrices, which each stratum computes again
STRATA = 2  # in a group's subsample, usually
WORTHWHILE = 0.7  # of the exact likelihood's cost, and of its units


class Candidates:
    """`whole` has all the `units`, for which `order` is fine enough. A `size` of all the units is no subsample."""

    def __init__(self, whole: Target, order: int, units: int) -> None:
        plan, parameters = whole.program.plan, len(whole.units)
        self._plan, self._order, self._units, self._parameters = plan, order, units, parameters
        self._values, self._groups = data_size(plan, whole.data, whole.nodes), whole.program.parameters.spec.n_groups
        self.exact_cost = self._cost(self._values, order, self._groups, corrected=False)
        known = (*(() if plan.sites else ROUGH_ORDERS.get(plan.method, ())), *plan.orders) if order else ()
        if plan.method == "grid" and order > plan.orders[0]:
            known = ()  # the error of a grid that is too coarse for some likelihoods oscillates, as no quadratic does
        limits = [share * rule_size(plan, order) for share in RULE_SHARES]
        below = ([nodes for nodes in known if rule_size(plan, nodes) <= limit] for limit in limits)
        self.coarser = sorted({orders[-1] for orders in below if orders})
        self.first_size, self._structure = units, whole.program.likelihood.structure
        if grows_with_units(plan, self._structure):
            size = 1 / (1 / units + units * (AIM * WHEN_CHOSEN / LEAST_ERROR) ** 2 / parameters**3)
            self.first_size = self._rounded(max(size, FEWEST_UNITS, UNITS_PER_PARAMETER * parameters))

    def may_pay(self, dataset: Dataset) -> bool:
        """Whether the cheapest candidate would leave a gain."""
        share = share_of_cost(self._plan, self._structure, dataset, self.first_size / self._units)
        order, strata = min(self.coarser, default=self._order), self._groups * (STRATA if share < 1 else 1)
        return self.pays(self._cost(share * self._values, order, strata))

    def pays(self, cost: float) -> bool:
        return cost < WORTHWHILE * self.exact_cost

    def cost_of(self, target: Target, strata: int) -> float:
        """From its own data, since a plan that pools like units gains less from a subsample than its size suggests."""
        values = data_size(self._plan, target.data, target.nodes)
        return self._cost(values, target.nodes, strata)

    def size_after(self, size: int, error: float) -> int:
        """As large a subsample as the error of this one calls for."""
        needed = 1 / (1 / self._units + (1 / size - 1 / self._units) * (AIM * WHEN_CHOSEN / error) ** 2)
        return self._rounded(float(np.clip(needed, LEAST_GROWTH * size, MOST_GROWTH * size)))

    def _cost(self, values: float, order: int, strata: int, corrected: bool = True) -> float:
        matrices = OF_A_PARAMETER * self._parameters * strata / self._groups
        return matrices + gradient_cost(self._plan, values, order, strata, self._parameters if corrected else 0)

    def _rounded(self, size: float) -> int:
        return round(size) if size < WORTHWHILE * self._units else self._units
