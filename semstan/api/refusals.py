"""The methods of a `Fit` that an edited program puts out of reach."""

from collections.abc import Callable
from functools import partial
from inspect import isfunction
from typing import Any, NoReturn

from semstan.inference.posterior import Change, Posterior
from semstan.results.edits import has_changed, refuse

# A method that is named nowhere rests on the model's likelihood, so a new one is refused until known to hold.
ON_THE_PRIORS = {"sensitivity", "plot_prior_posterior", "bayes_factor", "marginal_likelihood", "to_arviz"}
# These rest on the draws, and themselves refuse or leave out what needs more.
ON_THE_DRAWS = {
    *("summary", "estimates", "draws", "probability", "loo", "scores", "save", "report", "save_tables"),
    *("table", "methods", "write_up"),
    *("plot_trace", "plot_autocorrelation", "plot_density", "plot_forest", "diagram", "group_differences"),
}


def refusals(fit_class: type, posterior: Posterior) -> dict[str, Callable[..., NoReturn]]:
    """What stands in for each method that would use a part of the model that was changed."""
    methods = (name for name in dir(fit_class) if isfunction(getattr(fit_class, name)) and not name.startswith("_"))
    parts = {name: Change.PRIORS if name in ON_THE_PRIORS else Change.LIKELIHOOD for name in methods}
    return {
        name: partial(_refused, part, name)
        for name, part in parts.items()
        if name not in ON_THE_DRAWS and has_changed(posterior, part)
    }


def _refused(part: Change, name: str, /, *_: Any, **__: Any) -> NoReturn:
    refuse(part, f"fit.{name}()")
