"""One simulated survey, and a model for each way that the planner can go."""

# ruff: noqa: E501 (one model to a line)

from functools import cache

import numpy as np
import pandas as pd


@cache
def _survey(clusters, seed):
    rng = np.random.default_rng(seed)
    school = rng.permutation(np.repeat(np.arange(clusters), rng.integers(1, 14, clusters)))
    n = len(school)
    w, level, slope = rng.normal(size=(3, clusters))
    age, z = rng.normal(40, 5, n), rng.normal(size=n)
    general = rng.normal(size=n)
    f, g, k = 0.6 * general + 0.8 * rng.normal(size=(3, n))
    f = f + 0.05 * (age - 40)
    h = (0.4 + 0.3 * slope[school]) * f + 0.3 * g + 0.25 * f * g + 0.3 * z + (0.5 * level + 0.3 * w)[school]
    h = h + 0.6 * rng.normal(size=n)
    columns = {"school": school, "age": age, "z": z, "site": np.array(["north", "south", "west"])[school % 3]}
    for stem, factor in (("x", f), ("m", g), ("y", h), ("k", k)):
        for item, loading in enumerate((1.0, 0.8, 1.2, 0.9), 1):
            between = 0.3 * rng.normal(size=clusters)[school] * (stem == "y")
            columns[f"{stem}{item}"] = item + loading * factor + between + 0.6 * rng.normal(size=n)
            cuts = [0.0] if item == 4 else [-0.7, 0.1, 0.9]
            columns[f"o{stem}{item}"] = np.digitize(loading * factor + 0.8 * rng.normal(size=n), cuts)
            columns[f"c{stem}{item}"] = rng.poisson(np.exp(0.5 + 0.4 * loading * factor) * rng.gamma(6, 1 / 6, n))
    columns |= {f"w{item}": (w + 0.5 * rng.normal(size=clusters))[school] for item in (1, 2, 3)}
    columns |= {f"v{item}": (level + 0.5 * rng.normal(size=clusters))[school] for item in (1, 2, 3)}
    columns |= {f"i{item}": (f if item % 2 else g) + rng.normal(size=n) for item in range(1, 25)}
    return pd.DataFrame(columns)


def survey(missing=(), clusters=40, seed=1, rate=0.15):
    frame, rng = _survey(clusters, seed).copy(), np.random.default_rng(seed)
    for name in missing:
        by_cluster = name[0] in "wv"
        missing = (rng.random(clusters) < rate)[frame.school] if by_cluster else rng.random(len(frame)) < rate
        frame[name] = frame[name].mask(missing)
    return frame


def items(stem, count=3, first=1):
    return " + ".join(f"{stem}{item}" for item in range(first, count + 1))


F, G, H, K = (f"{name} =~ {items(stem)}\n" for name, stem in zip("fghk", "xmyk", strict=True))
OF, OG, OH, OK = (f"{name} =~ {items('o' + stem, 4)}\n" for name, stem in zip("fghk", "xmyk", strict=True))
LONG = f"f =~ {' + '.join(f'i{i}' for i in range(1, 25, 2))}\ng =~ {' + '.join(f'i{i}' for i in range(2, 25, 2))}"
TIED = "h =~ y1 + a*y2 + b*y3\n"
NO_RESIDUALS = "y1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3\n"
W, V = "u =~ w1 + w2 + w3\n", "v =~ v1 + v2 + v3\n"
TWINS = "A1 =~ 1*ox1; A2 =~ 1*ox4; C1 =~ NA*ox1 + c*ox1; C2 =~ NA*ox4 + c*ox4; A1 + A2 ~~ 0*C1 + 0*C2\nA1 ~~ 1*A1 + 0.5*A2; A2 ~~ 1*A2; C1 ~~ 1*C1 + 1*C2; C2 ~~ 1*C2\n"
SCALAR = {"group": "site", "group_equal": ["loadings", "intercepts"]}
STANDARDIZED = {"identification": "standardized"}
ORDINAL = {"ordered": True, "identification": "standardized"}
COUNTS = {"cx1": "poisson", "cx2": "negative_binomial", "cx3": "poisson"}


def levels(within, between):
    return f"level: within\n{within}\nlevel: between\n{between}"


# name: (the fastest exact plan, model, options, columns with missing values)
ZOO = {
    "cfa": ("Moments", F + G, {}, ()),
    "regression": ("Moments", "y1 ~ age*z + x1", {}, ()),
    "mediation": ("Moments", "m1 ~ a*x1\ny1 ~ b*m1 + x1 + m1:z\nab := a*b", {}, ()),
    "feedback": ("Moments", "y1 ~ m1 + x1\nm1 ~ y1 + m2\ny1 ~~ m1", {}, ()),
    "mimic": ("Moments", F + H + "h ~ f + z\nf ~ age\ny2 ~ age\nk1 ~ f", {}, ()),
    "second_order": ("Moments", F + G + K + "all =~ f + g + k", STANDARDIZED, ()),
    "effects": ("Moments", F + G + "f ~ age", {"identification": "effects"}, ()),
    "residual_chain": ("Moments", F + G + "x1 ~~ m1\nm1 ~~ x2\nx2 ~~ 0.05*m3\nx3 ~~ m2", {}, ()),
    "ties": ("Moments", F + G + K + "f ~~ r*g + r*k\nx1 ~~ e*x1\nx2 ~~ d*x2\nd == 2*e\nr > 0.01", {}, ()),
    "single_indicator": ("Moments", F + "g =~ m1\nh =~ 2*y1\nh ~ f + g", {}, ()),
    "sum_and_difference": ("Moments", "s =~ 1*x1 + 1*x2\nd =~ 1*x1 + -1*x2\nx1 ~~ 0*x1; x2 ~~ 0*x2\ny1 ~ s + d", {}, ()),
    "change_score": ("Moments", "a =~ x1; b =~ x2; d =~ 0\nb ~ 1*a + 1*d\nb ~~ 0*b\nd ~~ d\nd ~ a", {}, ()),
    "growth": ("Moments", "i =~ 1*x1 + 1*x2 + 1*x3\ns =~ 0*x1 + 1*x2 + 2*x3\ni + s ~ age", {"kind": "growth"}, ()),
    "woodbury": ("Moments", LONG + "\nf ~ age", {}, ()),
    "woodbury_missing": ("Moments", LONG, {}, ("i1", "i2", "i3", "i4")),
    "missing": ("Moments", F + "f ~ age + z", {}, ("x1", "x2", "x3", "z")),
    "groups": ("Moments", F + G, SCALAR, ()),
    "groups_covariates": ("Moments", F + H + "h ~ f + age\nx1 ~~ y1", SCALAR, ("x1", "y2")),
    "groups_effects": ("Moments", F + G, {"group": "site", "identification": "effects"}, ()),
    "groups_irregular": ("Moments", F + "g =~ m1 + c(1, NA, 0.5)*m2 + m3\nx1 ~~ c(0, NA, 0.1)*m1", {"group": "site"}, ()),
    "groups_similar": ("Moments", F, {"group": "site", "group_similar": {"loadings": 0.1, "intercepts": 0.1}}, ()),
    "ordinal_regression": ("Moments", "oy1 + oy4 ~ age + x1\noy1 ~~ 0*oy4\nx1 ~ z", {"ordered": ["oy1", "oy4"]}, ("oy1",)),
    "count_beside_missing": ("Moments", "cx1 + y1 ~ z", {"families": {"cx1": "poisson"}}, ("y1",)),
    "count_mediator": ("Moments", "cx1 ~ z\ny1 ~ cx1 + z", {"families": {"cx1": "poisson"}}, ()),
    "product": ("Persons", F + G + H + "h ~ f*g", {}, ()),
    "square": ("Persons", F + H + "h ~ f + f:f + age", STANDARDIZED, ()),
    "product_observed": ("Persons", F + H + "h ~ f*z", {}, ("y1", "x2")),
    "product_two_dimensions": ("Persons", F + G + "y1 ~ f*g + f:f + g:g", {}, ()),
    "product_missing_groups": ("Persons", F + G + H + "h ~ f*g", SCALAR, ("x1", "y1", "y2", "y3")),
    "moderated_mediation": ("Persons", F + G + H + K + "g ~ f*k\nh ~ g*k + f", {}, ()),
    "three_way": ("Persons", F + G + "y1 ~ f*g + z + f:g:z", {}, ()),
    "smooth": ("Moments", "m1 ~ s(z, k=3)\ny1 + oy4 ~ s(age, k=4) + s(m1, k=3)\ny1 ~~ 0*oy4", {"ordered": ["oy4"], "group": "site", "group_equal": ["regressions"]}, ("y1",)),
    "smooth_latent": ("Persons", F + H + "h ~ s(f, k=4) + s(age, k=3)", STANDARDIZED, ("x1",)),
    "smooth_latent_count": ("Persons", F + "cy1 ~ s(f, k=3)", {"families": {"cy1": "poisson"}}, ()),
    "smooth_of_incomplete": ("Conditional", "y1 ~ s(x1, k=3) + z", {}, ("x1",)),
    "smooth_two_levels": ("Clusters", levels('y1 ~ rv("s")*z + s(z, k=3)', W + "y1 ~ s(u, k=3)"), {}, ()),
    "graded": ("Grid", OF, ORDINAL, ("ox2",)),
    "graded_marker_logit": ("Grid", OF, {"ordered": True, "link": "logit"}, ()),
    "fixed_threshold": ("Grid", OF + "ox1 | t1 + 0.1*t2 + t3\nox2 | e*t1\nox3 | e*t1", ORDINAL, ()),
    "graded_two_factors": ("Grid", OF + OG, ORDINAL, ()),
    "graded_cross_loading": ("Grid", OF + OG + "g =~ ox3", ORDINAL, ()),
    "graded_second_order": ("Grid", OF + OG + OK + "all =~ f + g + k", ORDINAL, ()),
    "graded_bifactor": ("Grid", OF + OG + f"all =~ {items('ox', 4)} + {items('om', 4)} + ok1 + ok2", ORDINAL | {"orthogonal": True}, ()),
    "graded_covariates": ("Grid", OF + OG + "f + g ~ age + z", {"ordered": True}, ()),
    "graded_groups": ("Grid", OF, {"ordered": True, "group": "site", "group_equal": ["loadings", "thresholds"]}, ()),
    "ordinal_twins": ("Pair", TWINS + "ox1 + ox4 ~ age; ox1 ~~ 0*ox4", {"ordered": ["ox1", "ox4"]}, ("ox1",)),
    "mixed_indicators": ("Persons", "f =~ x1 + ox3 + cx1", {"ordered": ["ox3"], "families": {"cx1": "poisson"}}, ()),
    "mixed_types": ("Grid", "f =~ ox3 + cx1 + cx2 + cx3\nx1 + x2 ~ f", {"ordered": ["ox3"], "families": COUNTS}, ("cx2",)),
    "item_bias": ("Persons", OF + "f + ox2 ~ z\nf ~~ 0*ox2", {"ordered": True}, ("ox1",)),
    "binary_outcome": ("Persons", F + G + "oy4 ~ f*g + age", {"ordered": ["oy4"], "link": "logit"}, ("x1",)),
    "heavy_tails": ("Persons", "f =~ x1 + x2 + x3 + cx2", {"families": {"x2": "student_t", "cx2": "negative_binomial"}}, ()),
    "graded_three_factors": ("Persons", OF + OG + OK + H, {"ordered": [f"o{s}{i}" for s in "xmk" for i in range(1, 5)]}, ()),
    "graded_product_missing": ("Persons", OF + OG + "y1 ~ f*g\nox1 ~ z", {"ordered": [f"o{s}{i}" for s in "xm" for i in range(1, 5)], "link": "logit"}, ("ox1", "om4")),
    "graded_cross_loadings_missing": ("Persons", OF + OG + OK + "g =~ ox3\nk =~ om2\nom2 ~ z\nom2 ~~ 0*k", ORDINAL, ("ox1", "ox3", "om2")),
    "counts_cross_loading": ("Persons", f"f =~ {items('cx')}\ng =~ m1 + m2 + cx3\ncx1 + f ~ z\nf ~~ 0*cx1", {"families": COUNTS}, ("cx1", "m1")),
    "graded_covariances": ("Conditional", OF + OG + "ox1 ~~ ox2\nox3 ~~ om1\nf ~ age", {"ordered": True}, ("ox1", "om1")),
    "probit_mediator": ("Conditional", "om1 ~ z\ny1 ~ om1 + x1", {"ordered": ["om1"]}, ("om1",)),
    "probit_residual_covariance": ("Grid", OF + "ox1 ~~ ox2", ORDINAL, ()),
    "bivariate_probit": ("Conditional", "oy1 + oy4 ~ z", {"ordered": ["oy1", "oy4"]}, ("oy1",)),
    "probit_beside_normal": ("Conditional", "oy1 + y1 ~ z\noy1 ~~ y1", {"ordered": ["oy1"]}, ("y1",)),
    "heavy_mediator_missing": ("Conditional", "m1 ~ z\ny1 ~ m1", {"families": {"m1": "student_t"}}, ("m1",)),
    "product_of_incomplete": ("Conditional", "y1 ~ x1*z", {}, ("x1",)),
    "random_intercept": ("Intercepts", levels("y1 ~ x1*z + age", "y1 ~ w1"), {}, ()),
    "two_level_factors": ("Intercepts", levels(H + "x1 ~ h", H + "w1 ~ h"), {}, ()),
    "shared_loadings": ("Intercepts", levels(F + TIED + "h ~ f", W + TIED + NO_RESIDUALS + "h ~ u"), {}, ()),
    "split_covariate": ("Intercepts", levels("y1 ~ y2 + z", "y1 ~ y2"), {}, ()),
    "two_level_groups": ("Intercepts", levels("y1 ~ age", "y1 ~ 1"), {"group": "site", "group_equal": ["regressions"]}, ()),
    "two_level_missing": ("Clusters", levels(H + "h ~ z", H + "w1 ~ h"), {}, ("y1", "y2", "y3", "w1")),
    "between_values_only": ("Clusters", levels("y1 ~ z", W + "y1 ~ u"), {}, ("y1", "w1")),
    "random_slope": ("Clusters", levels('y1 ~ rv("s")*x1 + age', "y1 + s ~ w1"), {}, ()),
    "random_slopes_missing": ("Clusters", levels('y1 + y2 ~ age\ny1 ~ rv("s")*x1\ny2 ~ rv("t")*z', "y1 ~~ y2"), {}, ("y1", "y2")),
    "latent_slope": ("Clusters", levels(F + TIED + 'h ~ rv("s")*f', W + TIED + NO_RESIDUALS + "h + s ~ u"), {}, ()),
    "latent_slope_missing": ("Clusters", levels(F + 'y1 ~ rv("s")*f', "y1 ~~ s"), {"group": "site", "group_equal": ["loadings", "residuals"]}, ("x1", "y1")),
    "random_loading": ("Clusters", levels('h =~ y1 + rv("l")*y2 + y3', "y1 ~~ y1\ny2 ~~ y2\ny3 ~~ y3"), {}, ()),
    "random_loadings": ("Clusters", levels('f =~ x1 + rv("l")*x2 + rv("r")*x3', "l ~~ 0*r"), {}, ()),
    "slope_of_split": ("Clusters", levels('y1 ~ rv("s")*y2', "y1 ~ y2"), {}, ()),
    "between_product": ("Clusters", levels("y1 ~ z", W + V + "y1 ~ u*v"), {}, ()),
    "cross_level_product": ("Clusters", levels(F + "y1 ~ f + f:u + f:w1 + z:u", "u =~ v1 + v2 + v3\ny1 ~ u + w1"), {}, ()),
    "within_product": ("Conditional", levels(F + G + 'y1 ~ rv("s")*f + g + f:g', "y1 ~~ s"), {}, ()),
    "two_level_heavy_mediator": ("Conditional", levels("m1 ~ z\ny1 ~ m1", "y1 ~ m1"), {"families": {"m1": "student_t"}}, ("m1",)),
    "two_level_ordinal": ("Conditional", levels('oy1 ~ rv("s")*z\ncy1 ~ z', "oy1 + cy1 ~ w1"), {"ordered": ["oy1"], "families": {"cy1": "poisson"}}, ()),
    "two_level_graded": ("Conditional", levels("f =~ ox1 + ox2 + ox4\nf ~ z", "u =~ ox1 + ox2 + ox4"), ORDINAL, ("ox1", "ox4")),
    "two_level_mixed": ("Conditional", levels('f =~ x1 + ox2 + cx2\nf ~ rv("s")*z', "x1 + s ~ w1"), {"families": {"ox2": "logit", "cx2": "negative_binomial"}}, ("x1", "cx2")),
}  # fmt: skip
# These get pseudo-observations ahead of that plan.
WITH_SITES = (
    *("graded_two_factors", "graded_cross_loading", "graded_second_order", "graded_bifactor"),
    *("graded_covariates", "mixed_indicators", "item_bias", "graded_three_factors", "graded_product_missing"),
    *("graded_cross_loadings_missing", "counts_cross_loading", "graded_covariances", "probit_mediator"),
    *("bivariate_probit", "probit_beside_normal"),
)


def zoo_arguments(name, clusters=40, **overrides):
    _, text, options, missing = ZOO[name]
    return text, survey(missing, clusters), options | ({"cluster": "school"} if "level:" in text else {}) | overrides


def zoo_model(name, clusters=40, **overrides):
    import semstan

    text, frame, options = zoo_arguments(name, clusters, **overrides)
    return semstan.Model(text, frame, **options)
