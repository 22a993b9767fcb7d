"""What the IR can say and the later stages can't yet fit. It is refused here, so that nothing drops it silently."""

from semstan.errors import SemstanError
from semstan.ir.table import CLASS, Spec
from semstan.ir.variables import LOGIT


def require_supported(spec: Spec) -> None:
    for row in spec.rows:
        if row.random and not (row.is_coefficient or row.is_variance):
            raise SemstanError(f"{spec.row_name(row)} is random, which is not supported.", row.span)
    if spec.varying and spec.categorical:
        raise SemstanError(
            f"{spec.categorical[0].name} is categorical and has missing values, which is not supported beside "
            'moderated variances, covariances or thresholds. Use missing="listwise", or a list of imputed frames.'
        )
    covariates = {one.name for one in spec.categorical} | ({CLASS} if spec.membership else set())
    for node, (variable, parameter) in spec.distributional.items():
        if node.name not in spec.owners and (parameter != LOGIT or variable not in covariates):
            raise SemstanError(f"An equation for the {parameter} of {variable} is not supported.")
