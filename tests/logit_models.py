"""Models of outcomes with several linear predictors, one for each way that they can be planned, and their data."""

# ruff: noqa: E501 (one model to a line)

from functools import cache

import numpy as np
from zoo import F, items, levels, survey

import semstan

FAMILIES = {
    "p": "zero_inflated_poisson",
    "b": "zero_inflated_negative_binomial",
    "h": "hurdle_lognormal",
    "n": "nominal",
}
ZEROS = "zero(p1) + zero(p2) + zero(p3)"

# The first plan, the text, options, and the columns with missing values
MODELS = {
    "regressions": ("moments", "p1 + b1 + h1 + n1 ~ z + age\nzero(p1) + zero(h1) ~ z\nn1[dog] ~ w1", {}, ("p1", "h1", "n1")),
    "groups": ("moments", "b1 + n1 + h1 ~ z", {"group": "site", "group_equal": ["regressions"]}, ("n1",)),
    "predicting": ("moments", "p1 + h1 ~ z\nzero(h1) ~ p1\nx1 ~ p1 + h1", {}, ()),
    "missing_categories": ("moments", "p1 ~ z\nzero(p1) + n1 ~ sex", {}, ("sex",)),
    "nominal_items": ("grid", f"f =~ {items('n')} + ox1\nf ~ z", {"ordered": ["ox1"]}, ("n2",)),
    "two_part_counts": ("grid", f"f =~ {items('p')}\ng =~ {ZEROS}", {}, ()),
    "hurdle_items": ("sites", f"f =~ {items('h')} + zero(h1) + zero(h2)", {}, ("h2",)),
    "two_part_growth": ("sites", "i =~ 1*h1 + 1*h2 + 1*h3\ns =~ 0*h1 + 1*h2 + 2*h3\nu =~ 1*zero(h1) + 1*zero(h2) + 1*zero(h3)", {"kind": "growth"}, ("h3",)),
    "sampled_categories": ("persons", F + "zero(h1) + n1 ~ f + sex", {}, ("sex",)),
    "beside_sites": ("sites", "f =~ ox1 + ox2 + ox3\ng =~ om1 + om2 + om3\nf ~ z\np1 + n1 ~ z", {"ordered": True}, ()),
    "two_levels": ("conditional", levels('p1 ~ rv("s")*z\nn1 + h1 ~ z', "p1 + zero(h1) ~ w1\nn1 ~~ n1"), {"cluster": "school"}, ("p1",)),
    "two_level_items": ("conditional", levels("f =~ h1 + h2 + n1 + zero(h1)", "h1 ~~ h1"), {"cluster": "school"}, ("h2",)),
}  # fmt: skip


@cache
def _frame(clusters):
    frame, rng = survey(clusters=clusters), np.random.default_rng(3)
    size = len(frame)
    for item in (1, 2, 3):
        f = (frame[f"x{item}"] - item).to_numpy()
        kept = rng.logistic(size=(3, size)) > -0.7 - 0.6 * f
        frame[f"p{item}"] = kept[0] * rng.poisson(np.exp(1 + 0.3 * f))
        frame[f"b{item}"] = kept[1] * rng.poisson(np.exp(1.3 + 0.3 * f) * rng.gamma(3, 1 / 3, size))
        frame[f"h{item}"] = kept[2] * np.exp(7 + 0.5 * f + 0.5 * rng.normal(size=size))
        utility = np.outer(f, [0, 0.8, -0.6]) + rng.gumbel(size=(size, 3))
        frame[f"n{item}"] = np.array(["cat", "dog", "sea lion"], dtype=object)[utility.argmax(axis=1)]
    return frame.assign(sex=rng.integers(2, size=size).astype(float))


def data(missing=(), clusters=40):
    frame, rng = _frame(clusters).copy(), np.random.default_rng(4)
    return frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < 0.15) for name in missing})


def families_in(text):
    return {f"{stem}{k}": family for stem, family in FAMILIES.items() for k in (1, 2, 3) if f"{stem}{k}" in text}


def model_of(name, clusters=40, **overrides):
    _, text, options, missing = MODELS[name]
    return semstan.Model(text, data(missing, clusters), families=families_in(text), **options | overrides)
