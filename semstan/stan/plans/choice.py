"""The plans that suit a model, fastest first. The conditional form suits every model, so there is always one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from semstan.ir.shared import Shared
from semstan.options import Options
from semstan.stan.cells import Cells
from semstan.stan.parameters import Parameters
from semstan.stan.plans.clusters import ClustersPlan
from semstan.stan.plans.conditional import ConditionalPlan
from semstan.stan.plans.grid import GridPlan
from semstan.stan.plans.intercepts import InterceptsPlan
from semstan.stan.plans.moments import MomentsPlan
from semstan.stan.plans.pair import PairPlan
from semstan.stan.plans.persons import PersonsPlan
from semstan.stan.plans.plan import NotApplicableError, Plan
from semstan.stan.structure import Structure

MARGINAL: tuple[Callable[[Structure], Plan], ...] = (
    MomentsPlan,
    InterceptsPlan,
    GridPlan,
    PairPlan,
    partial(PersonsPlan, quadrature=True),
    partial(PersonsPlan, quadrature=False),
    partial(ClustersPlan, quadrature=True),
    partial(ClustersPlan, quadrature=False),
)


def plans(shared: Shared, options: Options, incomplete: frozenset[str]) -> Iterator[tuple[Cells, Plan]]:
    """A later plan takes over where an earlier one's quadrature proves too coarse."""
    marginal = options.form == "marginal"
    parameters = Parameters(shared, options.latent_covariance, soften=marginal)
    last = partial(ConditionalPlan, latent_covariance=options.latent_covariance, for_teaching=not marginal)
    makers: list[Callable[[Structure], Plan]] = [*(MARGINAL if marginal else ()), last]
    for make in makers:
        cells = Cells(parameters)
        with suppress(NotApplicableError):
            yield cells, make(Structure(cells, incomplete))


def prior_plan(shared: Shared, options: Options) -> tuple[Cells, Plan]:
    return Cells(Parameters(shared, options.latent_covariance)), Plan()
