"""The class that writes a mixture's likelihood."""

from collections.abc import Callable

from semstan.options import Options
from semstan.planning.plan import Plan
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.mixture.by_unit import ByUnitMixture
from semstan.stan.mixture.conditional import ConditionalMixture
from semstan.stan.mixture.linear import LinearMixture
from semstan.stan.mixture.textbook import TextbookMixture
from semstan.stan.parameters.cells import Cells


def mixture_of(
    cells: Cells, plan: Plan, options: Options, in_class: Callable[[Cells, Plan], Likelihood] | None
) -> Likelihood:
    """`in_class` writes the plan's method for a model without classes. The textbook's formula needs none."""
    weighted = bool(options.weights)
    if plan.method == "conditional":
        return ConditionalMixture(cells, plan, weighted, options)
    if plan.method == "mixture" and not cells.notation:
        return LinearMixture(cells, plan)
    return ByUnitMixture(cells, plan, weighted, in_class) if in_class else TextbookMixture(cells, plan, weighted)
