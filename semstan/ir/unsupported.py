"""What the IR can say and the later stages can't yet fit. It is refused here, so that nothing drops it silently."""

from semstan.errors import SemstanError
from semstan.ir.dynamics import dynamic_nodes, lagged_in
from semstan.ir.table import CLASS, Spec
from semstan.ir.text import quoted
from semstan.ir.variables import LOGIT


def require_supported(spec: Spec) -> None:
    for row in spec.rows:
        if row.random and not (row.is_coefficient or row.is_variance):
            raise SemstanError(f"{spec.row_name(row)} is random, which is not supported.", row.span)
    _require_normal_dynamics(spec)
    if (spec.varying or spec.random_variances) and spec.categorical:
        raise SemstanError(
            f"{spec.categorical[0].name} is categorical and has missing values, which is not supported beside "
            f"{'moderated variances, covariances or thresholds' if spec.varying else 'a random variance'}. Use "
            'missing="listwise", or a list of imputed frames.'
        )
    covariates = {one.name for one in spec.categorical} | ({CLASS} if spec.membership else set())
    for node, (variable, parameter) in spec.distributional.items():
        if node.name not in spec.owners and (parameter != LOGIT or variable not in covariates):
            raise SemstanError(f"An equation for the {parameter} of {variable} is not supported.")


def _require_normal_dynamics(spec: Spec) -> None:
    """Only normal variables have a known stationary distribution, and values that can be filled in between rows."""
    others = {n.name for n in dynamic_nodes(spec) if n.name in spec.families and not spec.family_at(n).latent_response}
    for row in spec.rows:
        for name in (node.name for node in lagged_in(row) if node.name in others):
            probit = 'make it "probit", whose latent response has lags; or ' if spec.family(name).ordinal else ""
            raise SemstanError(
                f"{name} is {spec.families[name]}, so its lag has no stationary start. Instead {probit}give the lag to "
                f"a latent variable behind it, as in state =~ {quoted(name)}; state ~ lag(state); or add a column of "
                "its previous values as a covariate.",
                row.span,
            )
    for name in sorted(others):
        raise SemstanError(
            f"{name} is {spec.families[name]}, and a lagged variable depends on it, so it would be needed between and "
            "before the rows. Leave out its own equation, so that it is a covariate."
        )
