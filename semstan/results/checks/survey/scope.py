"""The models whose fit can be checked under a survey design."""

from semstan.errors import SemstanError
from semstan.results.checks.linear import why_not_linear
from semstan.results.checks.polychoric.moments import why_no_polychorics
from semstan.results.fitted import Fitted

OPTIONS = "weights=, strata= or psu="


def why_unchecked(fit: Fitted) -> str | None:
    """Other models are checked against replicates of the data, and those have none of the design's noise."""
    if not fit.options.is_survey:
        return None
    if fit.spec.classes > 1:
        return "latent classes"
    return why_no_polychorics(fit.spec) if fit.spec.families else why_not_linear(fit.spec)


def require_moment_structure(fit: Fitted, what: str) -> None:
    if reason := why_unchecked(fit):
        raise SemstanError(
            f"With {OPTIONS}, {what} can be had only for linear models of one level, with normal or ordinal outcomes, "
            f"and this one has {reason}. Compare it with other models by semstan.compare(), or check a fit without "
            "the design."
        )
