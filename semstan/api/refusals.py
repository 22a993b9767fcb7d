"""The methods of a `Fit` that don't hold for it. Each reason lists those that do, so a new method is refused."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from inspect import isfunction
from typing import Any, NoReturn

from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.results import edits
from semstan.results.fitted import Fitted

ON_THE_PRIORS = {"sensitivity", "plot_prior_posterior", "bayes_factor", "marginal_likelihood", "to_arviz"}
# These rest on the draws, and themselves refuse or leave out what needs more.
ON_THE_DRAWS = {
    *("summary", "estimates", "draws", "probability", "loo", "scores", "save", "report", "save_tables"),
    *("table", "methods", "write_up", "design_effects"),
    *("plot_trace", "plot_autocorrelation", "plot_density", "plot_forest", "diagram", "group_differences"),
}
OF_CLASSES = {
    *("class_sizes", "class_probabilities", "entropy", "classification", "class_profiles", "plot_classes"),
    *("class_odds", "distal"),
}
# These check the mixture as a whole, or give a result for each class.
WITH_CLASSES = {
    *OF_CLASSES,
    *(ON_THE_DRAWS - {"group_differences"}),
    *("ppp", "residuals", "predictive", "plot_predictive", "predict", "sensitivity", "plot_prior_posterior"),
    *("to_arviz", "r_squared", "icc", "random_coefficients", "implied", "reliability"),
    *("effects", "effect_regions", "plot_effects"),
    *("simple_slopes", "johnson_neyman", "plot_simple_slopes", "plot_johnson_neyman"),
    *("item_parameters", "item_curves", "item_information", "test_information", "plot_items", "plot_information"),
}
_ONE_LABELLING = "The draws cover one labelling of the classes. Use semstan.compare_classes() or semstan.compare()."
INSTEAD_WITH_CLASSES = {
    "fit_indices": "No one matrix of covariances describes it. Use fit.ppp() and semstan.compare_classes().",
    "modifications": "fit.residuals() shows the pairs of outcomes that the classes leave unexplained.",
    "bayes_factor": _ONE_LABELLING,
    "marginal_likelihood": _ONE_LABELLING,
}
# These are functions of the rescaled draws and weighted moments, or take the design into account themselves.
WITH_A_DESIGN = {
    *(WITH_CLASSES - {"sensitivity", "to_arviz"}),
    *("group_differences", "fit_indices", "modifications", "moderation"),
    *("smooth", "plot_smooth", "cluster_lines", "plot_cluster_lines"),
}
_NO_DENSITY = "A weighted or clustered likelihood is no density of the data. Use intervals, or semstan.compare()."
INSTEAD_WITH_A_DESIGN = {
    "bayes_factor": _NO_DENSITY,
    "marginal_likelihood": _NO_DENSITY,
    "sensitivity": "Its weights would not follow the rescaled draws. Fit again with other priors.",
    "to_arviz": "fit.idata has the rescaled draws, and fit.loo() cross-validates by the design.",
}

OF_SERIES = {"stationarity", "states", "forecast", "plot_series", "plot_network"}
# These take each person's own moments or run the filter, and themselves refuse a likelihood that has no filter.
WITH_LAGS = {
    *(ON_THE_DRAWS | ON_THE_PRIORS | OF_SERIES),
    *("ppp", "residuals", "predictive", "plot_predictive", "predict"),
    *("r_squared", "icc", "random_coefficients", "implied", "effects", "effect_regions", "plot_effects"),
}
_OF_SLOPES = ("simple_slopes", "johnson_neyman", "plot_simple_slopes", "plot_johnson_neyman")
_OF_LINES = ("cluster_lines", "plot_cluster_lines")
INSTEAD_WITH_SERIES = {
    "fit_indices": "No one matrix of covariances describes it. Use fit.ppp() and semstan.compare().",
    "modifications": "fit.residuals() shows the pairs of variables that it leaves unexplained, at each lag.",
    "reliability": "fit.r_squared() has each item's share of true variance.",
    **dict.fromkeys(_OF_SLOPES, "Write a slope at a moderator's value with :=, or use fit.effects() between clusters."),
    **dict.fromkeys(_OF_LINES, "Use fit.random_coefficients(by_cluster=True) and fit.plot_series()."),
}

# With more than two levels.
WITH_LEVELS = {
    *(WITH_CLASSES - OF_CLASSES | OF_SERIES),
    *("fit_indices", "modifications"),  # which themselves refuse crossed levels
    *("group_differences", "bayes_factor", "marginal_likelihood", "cluster_lines", "plot_cluster_lines"),
}


@dataclass(frozen=True)
class Reason:
    """Where it `applies`, only the methods in `holding` are right. `why` completes "fit.name() ...".

    `advice` follows that for single methods, and `usual_advice` for the others.
    """

    applies: Callable[[Fitted], bool]
    holding: Collection[str]
    why: str
    usual_advice: str = ""
    advice: Mapping[str, str] = field(default_factory=dict)

    def message(self, method: str) -> str:
        return f"fit.{method}() {self.why} {self.advice.get(method, self.usual_advice)}".strip()


def _edit(part: Change, holding: Collection[str]) -> Reason:
    return Reason(
        lambda fitted: edits.has_changed(fitted.posterior, part), holding, edits.why(part), edits.ADVICE[part]
    )


def reasons(methods: Collection[str]) -> list[Reason]:
    """The first that refuses a method gives the message."""
    return [
        _edit(Change.PRIORS, set(methods) - ON_THE_PRIORS),
        _edit(Change.LIKELIHOOD, ON_THE_DRAWS),
        Reason(
            lambda fitted: fitted.spec.classes > 1,
            WITH_CLASSES,
            "is not available for a model with latent classes.",
            advice=INSTEAD_WITH_CLASSES,
        ),
        Reason(
            lambda fitted: fitted.options.is_survey,
            WITH_A_DESIGN,
            "is not available with weights=, strata= or psu=.",
            advice=INSTEAD_WITH_A_DESIGN,
        ),
        Reason(
            lambda fitted: len(fitted.spec.levels) > 2,
            WITH_LEVELS,
            "is not available for a model with more than two levels.",
        ),
        Reason(
            lambda fitted: fitted.spec.has_lags,
            WITH_LAGS,
            "is not available for a model with lags.",
            "See fit.estimates().",
            INSTEAD_WITH_SERIES,
        ),
        Reason(
            lambda fitted: bool(fitted.spec.random_variances),
            {*WITH_LAGS, *_OF_SLOPES, *_OF_LINES},
            "is not available for a model with random variances.",
            "See fit.estimates().",
            INSTEAD_WITH_SERIES,
        ),
    ]


def refusals(fit_class: type, fitted: Fitted) -> dict[str, Callable[..., NoReturn]]:
    """What stands in for each method that is refused."""
    methods = [name for name in dir(fit_class) if isfunction(getattr(fit_class, name)) and not name.startswith("_")]
    return {
        name: partial(_refused, reason.message(name))
        for reason in reversed(reasons(methods))
        if reason.applies(fitted)
        for name in methods
        if name not in reason.holding
    }


def _refused(message: str, /, *_: Any, **__: Any) -> NoReturn:
    raise SemstanError(message)
