"""The golden programs, by file name: a model of the zoo or a mixture, and options."""

from conditional_zoo import conditional_model
from level_zoo import level_model
from mixture_zoo import mixture
from zoo import zoo_model

BOTH_FORMS = ("cfa", "mimic", "feedback", "single_indicator", "groups", "missing", "product", "graded", "latent_slope")
MARGINAL = (
    *("woodbury", "effects", "ties", "groups_covariates", "groups_similar", "product_missing_groups", "item_bias"),
    *("graded_covariates", "graded_bifactor", "mixed_types", "heavy_tails", "graded_three_factors", "fixed_threshold"),
    *("probit_mediator", "random_intercept", "random_slope", "two_level_missing", "within_product"),
    "graded_two_factors",
)
PROGRAMS = {name: (name, {}) for name in BOTH_FORMS + MARGINAL}
PROGRAMS |= {f"{name}_conditional": (name, {"form": "conditional"}) for name in BOTH_FORMS}
PROGRAMS |= {"growth_conditional": ("growth", {"form": "conditional"})}
PROGRAMS |= {
    f"cfa_{way}": ("cfa", {"form": "conditional", "latent_covariance": way}) for way in ("correlation", "covariance")
}
MIXTURES = {"growth_mixture": ("growth", {}), "latent_classes": ("answers", {})}
MIXTURES |= {"growth_mixture_conditional": ("growth", {"form": "conditional"})}
LEVELS = {name: (name, {}) for name in ("three_factors", "three_level_slopes", "crossed")}
SAMPLED = {"ar1_conditional": "one", "var1_conditional": "random_vector", "three_levels_conditional": "slopes"}
SAMPLED |= {"crossed_binary": "binary", "ordinal_dynamic_factor": "ordinal_factor"}
SAMPLED |= {"var2": "second_order", "dynamic_factor_groups": "factor"}  # whose tuned programs sample nothing
PROGRAMS |= {file: (name, {"form": "conditional"} if "conditional" in file else {}) for file, name in SAMPLED.items()}
PROGRAMS |= MIXTURES | LEVELS


def golden_model(file):
    name, options = PROGRAMS[file]
    makers = ((MIXTURES, mixture), (LEVELS, level_model), (SAMPLED, conditional_model))
    return next((maker for files, maker in makers if file in files), zoo_model)(name, **options)
