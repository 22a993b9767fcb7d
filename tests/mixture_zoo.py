"""A mixture for each way that their programs can go, and their likelihood from the oracle of `joint_density`."""

from dataclasses import replace

import joint_density
import logit_models
import numpy as np
from scipy.special import log_softmax, logsumexp
from zoo import COUNTS, OF, OG, F, G, H, items, levels, survey

GROWTH = "i =~ 1*x1 + 1*x2 + 1*x3 + 1*x4\ns =~ 0*x1 + 1*x2 + 2*x3 + 3*x4\n"
PROFILES, ANSWERS = f"class =~ {items('x')}\n", f"class =~ {items('ox', 4)}\n"
FAMILIES = {
    "p1": "zero_inflated_poisson",
    "h1": "hurdle_lognormal",
    "n1": "nominal",
    "n2": "nominal",
    "ox1": "partial_credit",
    "x1": "censored(lower=0.5)",
}
SPREAD = ["residuals", "lv.variances", "lv.covariances"]

# The first plan's method, the model, its options, and the columns with missing values.
MIXTURES = {
    "growth": ("mixture", GROWTH, {"kind": "growth", "classes": 3}, ()),
    "growth_missing": ("mixture", GROWTH + "i ~ z; class ~ age", {"kind": "growth", "classes": 3}, ("x1", "x3")),
    "growth_varying": ("mixture", GROWTH, {"kind": "growth", "class_varying": SPREAD}, ("x2",)),
    "growth_groups": ("mixture", GROWTH + "class ~ z", {"kind": "growth", "group": "site"}, ("x2",)),
    "trajectories": ("mixture", GROWTH + "i ~~ 0*i + 0*s; s ~~ 0*s", {"kind": "growth"}, ()),
    "one_class_fixed": ("mixture", GROWTH + "i ~~ 0*s; s ~~ c(0, NA)*s", {"kind": "growth"}, ()),
    "profiles": ("mixture", PROFILES, {}, ()),
    "profiles_varying": (
        "mixture",
        PROFILES + "class ~ z + age + z:age",
        {"classes": 3, "class_varying": ["residuals"]},
        ("x1",),
    ),
    "profiles_covarying": ("mixture", PROFILES + "x1 ~~ x2", {}, ()),
    "answers": ("mixture", ANSWERS, {"ordered": True, "classes": 3}, ()),
    "answers_missing": (
        "mixture",
        ANSWERS + "class ~ z",
        {"ordered": True, "link": "logit", "group": "site"},
        ("ox1", "ox4"),
    ),
    "mixed_types": (
        "mixture",
        "class =~ x1 + x2 + ox1 + ox2 + cx1 + cx2; ox2 ~ z; x1 ~ z",
        {"ordered": ["ox1", "ox2"], "families": {"cx1": "poisson", "cx2": "negative_binomial"}},
        ("x1", "x2", "cx1"),
    ),
    "families": ("mixture", "class =~ p1 + h1 + n1 + n2 + ox1 + x1; n2 ~ z", {"families": FAMILIES}, ("ox1",)),
    "regression": ("mixture", "y1 ~ x1 + z", {"class_varying": ["regressions"]}, ()),
    "missing_covariate": ("mixture", "y1 ~ x1 + z", {"class_varying": ["regressions"]}, ("x1",)),
    "factor": ("mixture", F + "class =~ f", {"class_varying": ["lv.variances"]}, ()),
    "single_indicator": ("mixture", F + "g =~ m1; g ~ f; class =~ f", {}, ()),
    "missing_category": ("persons", "class =~ x1 + x2 + x3; x1 ~ binary", {}, ("binary",)),
    "class_on_missing_category": ("persons", PROFILES + "class ~ binary + z", {}, ("binary", "x1")),
    "class_on_missing_value": ("conditional", PROFILES + "class ~ z", {}, ("z",)),
    "product": ("persons", F + G + "y1 ~ f + g + f:g; class =~ f", {}, ("x1",)),
    "graded": ("grid", OF + "class =~ f", {"ordered": True, "class_varying": ["lv.variances"]}, ()),
    "graded_two_factors": ("grid", OF + OG + "f ~ z; class =~ f + g", {"ordered": True}, ()),
    "counts": ("grid", f"f =~ {items('cx')}; class =~ f", {"families": COUNTS}, ()),
    "graded_pair": ("grid", OF + "ox1 ~~ ox2; class =~ f", {"ordered": True}, ()),
    "covarying_answers": ("conditional", ANSWERS + "ox1 ~~ ox2", {"ordered": True}, ()),
    "clusters": ("clusters", levels("y1 ~ rv('b')*x1", "y1 ~~ b; class ~ w1"), {}, ()),
    "clusters_factor": (
        "clusters",
        levels(H, H.replace("h", "hb")),
        {"group": "site", "class_varying": ["residuals"]},
        ("y1",),
    ),
    "clusters_product": ("clusters", levels("y1 ~ x1", "u =~ w1 + w2 + w3; y1 ~ u + u:u"), {}, ()),
    "clusters_fixed": ("conditional", levels("y1 ~ x1", "y1 ~~ 0*y1"), {"class_varying": ["regressions"]}, ()),
}


def mixture(name, clusters=20, **overrides):
    import semstan

    _, text, options, missing = MIXTURES[name]
    frame = survey([column for column in missing if column != "binary"], clusters)
    frame["binary"] = (frame.k1 > 1).astype(float).mask((frame.index % 5 == 0) & ("binary" in missing))
    frame = frame.join(logit_models.data(clusters=clusters)[["p1", "h1", "n1", "n2"]])
    frame["weight"] = np.exp(frame.v1 / 2)
    cluster = {"cluster": "school"} if "level:" in text else {}
    return semstan.Model(text, frame, **{"classes": 2} | options | cluster | overrides)


def log_shares(spec, values, unit):
    logits = np.zeros(spec.classes)
    for own, value in zip(spec.rows, values, strict=True):
        if own.lhs == "class" and own.group // spec.classes == unit.group[0]:
            factors = [] if own.op == "~1" else own.factors or [own.rhs]
            logits[own.group % spec.classes] += value * np.prod([unit.column(name)[0] for name in factors])
    return log_softmax(logits)


def class_densities(spec, values, unit, draws=0):
    cells = (replace(unit, group=unit.group * spec.classes + k) for k in range(spec.classes))
    return np.array([joint_density.log_likelihood(spec, values, cell, draws) for cell in cells])


def units_of(spec, dataset):
    unit = dataset.unit(len(spec.levels))
    return [dataset.take(np.flatnonzero(unit == number)) for number in np.unique(unit)]


def log_likelihood(spec, values, dataset, draws=0):
    """Of classes of rows at one level, or of clusters."""
    by_unit = []
    for unit in units_of(spec, dataset):
        lacks = np.isnan(unit.values) & (np.array(unit.names) == "binary")
        filled = [replace(unit, values=np.where(lacks, value, unit.values)) for value in range(1 + lacks.any())]
        by_unit.append(
            logsumexp([log_shares(spec, values, one) + class_densities(spec, values, one, draws) for one in filled])
        )
    weights = dataset.unit_weights(len(spec.levels))
    return sum(by_unit) if weights is None else weights @ by_unit
