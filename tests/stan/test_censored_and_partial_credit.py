"""Every program of a model with censored or partial credit outcomes, and NumPy, has the oracle's density."""

import agreement
import densities
import numpy as np
import pytest
from scipy import special, stats
from zoo import levels, survey

import semstan

FLOOR, CEILING, BOTH = "censored(lower=0)", "censored(upper=0.5)", "censored(lower=-0.5, upper=1)"
CENSORED = {"x1": FLOOR, "x2": CEILING, "x3": BOTH}
ITEMS = dict.fromkeys(["ox1", "ox2", "ox3", "ox4"], "partial_credit")
MORE = dict.fromkeys(["om1", "om2", "om3"], "partial_credit")
F, PC = "f =~ x1 + x2 + x3\n", "f =~ ox1 + ox2 + ox3 + ox4\n"
GROUPS, CLUSTERS, TEXTBOOK = {"group": "site"}, {"cluster": "school"}, {"form": "conditional"}
EQUAL = GROUPS | {"group_equal": ["loadings", "thresholds", "intercepts"]}
# The method, the model, its families, its columns with missing values, and other options
QUICK = {
    "censored regression": ("moments", "x1 + x3 ~ z; y1 ~ x1", {"x1": FLOOR, "x3": BOTH}, ["x3"], {}),
    "partial credit": ("grid", PC, ITEMS, ["ox2"], {}),
}
SLOW = {
    "censored indicators": ("sites", F, CENSORED, ["x2"], GROUPS),
    "censored, two factors": ("sites", F + "g =~ m1 + m2 + x3; x2 ~ z + f:z", CENSORED, ["x1"], {}),
    "censored, product": ("persons", "f =~ y1 + y2 + y3; x1 ~ f + f:f", {"x1": FLOOR}, [], {}),
    "censored, textbook": ("conditional", F, CENSORED, ["x2"], TEXTBOOK),
    "censored, two levels": ("conditional", levels("x1 ~ z", "x1 ~ w1"), {"x1": FLOOR}, ["x1"], CLUSTERS),
    "partial credit, groups": ("grid", PC, ITEMS, [], EQUAL),
    "partial credit, two factors": ("sites", PC + "g =~ om1 + om2 + om3; ox2 + g ~ z", ITEMS | MORE, ["om1"], {}),
    "partial credit, mediator": ("moments", "ox1 ~ z; y1 ~ ox1", {"ox1": "partial_credit"}, [], {}),
    "partial credit, textbook": ("conditional", PC + "ox1 | a*t1 + a*t2", ITEMS, ["ox2"], TEXTBOOK),
    "partial credit, two levels": (
        "conditional",
        levels("ox1 ~ z", "ox1 ~ w1"),
        {"ox1": "partial_credit"},
        [],
        CLUSTERS,
    ),
    "missing categories": ("moments", "x1 + ox1 ~ om4", {"x1": FLOOR, "ox1": "partial_credit"}, ["om4"], {}),
}


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_every_program_has_the_oracles_density(name):
    method, text, families, incomplete, options = (QUICK | SLOW)[name]
    data = survey(incomplete, clusters=12)
    data[[*CENSORED]] -= data[[*CENSORED]].median()
    model = semstan.Model(text, data, families=families, **options)
    assert model.plan.method == method
    agreement.compare(model)


def test_a_variance_and_thresholds_can_be_moderated():
    data = survey(["x3", "ox1"], clusters=12)
    text = "x3 + ox1 ~ z; x3 ~~ v*x3; ox1 | t1 + a*t2 + t3; v + a :~ m1"
    model = semstan.Model(text, data, families={"x3": "censored(lower=2.5, upper=4)", "ox1": "partial_credit"})

    def by_hand(values):
        at = dict(zip(map(str, model.spec.rows), values, strict=True))
        x, u = data.dropna(subset="x3"), data.dropna(subset="ox1")
        law = stats.norm(at["x3 ~1"] + at["x3 ~ z"] * x.z, np.sqrt(at["x3 ~~ x3"] * np.exp(at["v :~ m1"] * x.m1)))
        normal = np.select([x.x3 <= 2.5, x.x3 >= 4], [law.logcdf(2.5), law.logsf(4)], law.logpdf(x.x3))
        steps = [at["ox1 ~ z"] * u.z - at[f"ox1 | t{k}"] - (k == 2) * at["a :~ m1"] * u.m1 for k in (1, 2, 3)]
        shares = special.log_softmax(np.cumsum([0 * u.z, *steps], axis=0), axis=0)
        return normal.sum() + shares[u.ox1.astype(int), np.arange(len(u))].sum()

    targets = [densities.target_of(model, program=one) for one in (model._problem.program, model._problem.plain)]
    values = densities.nearby_values(model, targets[0], distance=0.5)
    expected = np.array([by_hand(one) for one in values])
    assert densities.numpy_log_likelihood(model, values) == pytest.approx(expected)
    for target in targets:
        assert np.ptp(densities.stan_log_likelihood(model, target, values) - expected) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("censored", [["x1"], ["x1", "x2"]], ids=["closed form", "table"])
def test_weights_multiply_each_rows_log_likelihood(censored):
    data = survey(["x1"], clusters=12).assign(weight=lambda frame: 1 + frame.school % 3)
    families = dict.fromkeys(censored, "censored(lower=1)")
    model = semstan.Model(F + "f ~ z", data, families=families, weights="weight")
    values = densities.nearby_values(model, densities.target_of(model))
    target = densities.target_of(model, 41, model._problem.program, around=values)
    found = densities.stan_log_likelihood(model, target, values)
    assert np.ptp(found - densities.numpy_log_likelihood(model, values)) < 0.01 < np.ptp(found)
