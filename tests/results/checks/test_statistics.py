import numpy as np
import pytest
from made_up_fits import made_up
from three_factors import quick_fit
from zoo import survey

import semstan

ITEMS = list("abcdef")
ONE_FACTOR = "g =~ " + " + ".join(ITEMS)


def likert(text, rows=500):
    frame = semstan.simulate(text, rows, seed=1)
    return frame.assign(**{name: np.digitize(frame[name], [0, 1.3]) for name in ITEMS})


def test_an_ordinal_model_that_fits_passes_checks_that_are_valid_for_it():
    frame = likert("g =~ 1*a + 1*b + 1*c + 1*d + 1*e + 1*f")
    frame["a"] = frame.a.mask(frame.index % 3 == 0)
    fit = quick_fit(ONE_FACTOR, frame, ordered=True, identification="standardized", draws=200)
    p = fit.ppp()
    assert p.parts.check.tolist() == ["category frequencies", "correlations"]
    assert 0.1 < p < 0.9 and p.parts.p.between(0.05, 0.95).all()
    table, observed = fit.residuals(), frame.corr()
    assert table.observed.tolist() == pytest.approx([observed.loc[row.lhs, row.rhs] for row in table.itertuples()])
    assert table.z.abs().max() < 3


def test_two_items_that_share_more_than_the_factor_are_pointed_out():
    frame = likert("g =~ 1*a + 1*b + 1*c + 1*d + 1*e + 1*f\nb ~~ 0.5*e", 1000)
    fit = quick_fit(ONE_FACTOR, frame, ordered=True, identification="standardized", draws=200)
    worst = fit.residuals().iloc[0]
    assert fit.ppp() < 0.03
    assert (worst.lhs, worst.rhs) == ("b", "e") and worst.residual > 0.05


def test_misfit_is_found_at_the_level_that_has_it():
    truth = "level: 1\nf =~ 1*a + 1*b + 1*c\nlevel: 2\na ~~ 0.9*b\nc ~~ 1*c"
    frame = semstan.simulate(truth, 80, cluster_size=[4, 12], cluster="school", seed=1).sample(frac=1, random_state=0)
    wrong = quick_fit("level: 1\nf =~ a + b + c\nlevel: 2\na ~~ 0*b + 0*c\nb ~~ 0*c", frame, cluster="school")
    parts = wrong.ppp().parts.set_index(["check", "level"]).p
    assert parts["correlations", 2] < 0.01 < parts["correlations", 1]
    worst = wrong.residuals().iloc[0]
    assert (worst.lhs, worst.rhs, worst.level) == ("a", "b", 2)
    assert worst.observed == pytest.approx(frame.groupby("school")[["a", "b"]].mean().corr().iloc[0, 1])
    assert 0.1 < quick_fit("level: 1\nf =~ a + b + c\nlevel: 2\na ~~ b\nc ~~ c", frame, cluster="school").ppp() < 0.9


def test_counts_that_vary_too_much_for_a_poisson_model_fail_its_check():
    rng = np.random.default_rng(0)
    frame = {"x": rng.normal(size=300), "n": rng.negative_binomial(1, 0.3, 300)}
    assert quick_fit("n ~ x", frame, families={"n": "poisson"}).ppp() < 0.01
    assert 0.1 < quick_fit("n ~ x", frame, families={"n": "negative_binomial"}).ppp() < 0.9


def test_a_curve_that_bends_the_wrong_way_shows_in_the_skewness():
    frame = semstan.simulate("f =~ 1*a + 1*b + 1*c\ny ~ 0.4*f + 0.5*f:f", 1000, seed=1)
    values = {"f =~ b": 1, "f =~ c": 1, "a ~1": 0, "b ~1": 0, "c ~1": 0}
    parts = {}
    for sign in (1, -1):
        bent = values | {"y ~ f:f": 0.5 * sign, "y ~1": 0.5 - 0.5 * sign}
        parts[sign] = made_up("f =~ a + b + c\ny ~ f + f:f", frame, bent, sd=0.01).ppp(draws=200).parts
    assert parts[1].p.min() > 0.02
    assert parts[-1].set_index("check").p["skewness"] == 0


def test_a_covariate_at_both_levels_is_held_at_its_values():
    text = "level: 1\ny1 ~ x1 + z\nlevel: 2\ny1 ~ x1"
    table = made_up(text, survey(["z"]), sd=0.01, cluster="school").residuals(draws=30)
    assert sorted(map(tuple, table[["level", "lhs"]].to_numpy())) == [(1, "y1")] * 2 + [(2, "y1")] * 2
