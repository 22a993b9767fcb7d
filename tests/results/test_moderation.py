"""The language, data, simulation and results of moderated parameters."""

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up, medians
from moderated_rows import survey
from scipy.stats import norm

import semstan
from semstan import SemstanError
from semstan.ir.moderation import at_centres

DATA = survey(120).assign(year=lambda frame: frame.age + 1960)
FACTOR = "f =~ y1 + l2*y2 + y3; f ~~ vf*f; y2 ~~ e*y2; y3 ~~ e*y3;"
GROWTH = "i =~ 1*y1 + 1*y2 + 1*y3; s =~ data(t1)*y1 + data(t2)*y2 + data(t3)*y3"


def test_a_label_has_one_row_for_each_moderator_and_reads_back():
    model = semstan.Model(FACTOR + "l2 :~ b*age; e :~ site", DATA)
    rows = model.parameters.query("op == ':~'")
    assert rows[["lhs", "rhs", "label"]].to_numpy().tolist() == [
        ["l2", "age", "b"],
        ["e", "site_b", ""],
        ["e", "site_c", ""],
    ]
    assert not (model.parameters.op == "~").any()
    again = semstan.Model("\n".join(model.spec.equations), DATA)
    assert again.n_parameters == model.n_parameters == 11


def test_a_skipped_wave_keeps_its_row():
    data = DATA.assign(t2=DATA.t2.mask(DATA.index < 5), y2=DATA.y2.mask(DATA.index < 3))
    model = semstan.Model(GROWTH, data, kind="growth")
    assert (len(model.dataset), np.isnan(model.dataset.column("y2")).sum()) == (120, 5)
    assert model.parameters.query("lhs == 's' and op == '=~'")["value"].isna().all()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FACTOR + "l3 :~ age", "no parameter is labelled l3"),
        (FACTOR + "l2 :~ agee", "agee is neither"),
        (FACTOR + "vf :~ y1", "covariates alone"),
        (FACTOR + "y1 ~~ r*y2; r :~ year", "Subtract a typical value"),
        ("y1 ~ b*x + x:age; b :~ age", "same path"),
        ("y1 ~ data(nothing)*x", "names no column"),
        ("f =~ u1 + l*u2 + u3; f ~ year; u2 | a*t1; l + a :~ year", "Subtract a typical value"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(SemstanError, match=words):
        semstan.Model(text, DATA)


def test_parameters_at_chosen_values():
    values = {"l2": 0.5, "l2 :~ age": 0.01, "vf": 2.0, "vf :~ age": -0.02}
    fit = made_up(FACTOR + "l2 + vf :~ age", DATA, values)
    assert fit.moderation(at={"age": [0, 50]})["median"].tolist() == pytest.approx([0.5, 1.0, 2.0, 2 / np.e])
    variance = np.mean(2 * np.exp(-0.02 * DATA.age))
    standardized = medians(fit.estimates(standardized=True))
    assert standardized["f =~ y1"] == pytest.approx(np.sqrt(variance / (variance + 1)))
    assert standardized["vf :~ age"] == pytest.approx(-0.02 * DATA.age.std(ddof=0))
    with pytest.raises(SemstanError, match="differs between rows"):
        fit.fit_indices()
    with pytest.raises(SemstanError, match="nearer to 0"):
        made_up(FACTOR + "vf :~ year; sd := sqrt(vf)", DATA, {"vf :~ year": 0.0}).modifications()


def test_modifications_do_not_depend_on_a_moderators_origin():
    data = DATA.assign(centred=DATA.age - DATA.age.mean())
    slope = 0.01 + 0.004 * np.random.default_rng(0).normal(size=(4, 10))

    def indices(name):
        values = {f"vf :~ {name}": slope, "vf": np.exp(-slope * data[name].mean())}
        return made_up(FACTOR + f"vf :~ {name}", data, values).modifications()

    pd.testing.assert_frame_equal(indices("year"), indices("centred"), rtol=1e-3)


def test_nor_do_they_with_a_moderated_loading():
    def indices(name):
        values = {f"l2 :~ {name}": 0.01, "l2": 0.8 - 0.01 * DATA[name].mean()}
        return made_up(f"f =~ y1 + l2*y2 + y3 + t1; l2 :~ {name}", DATA, values).modifications()

    pd.testing.assert_frame_equal(indices("year"), indices("age"), rtol=0.01, atol=0.01)


def test_no_modification_closes_a_loop_in_a_moderated_model():
    table = made_up("f =~ y1 + y2 + y3; f ~~ v*f; f ~ age; t1 ~ f; v :~ x", DATA).modifications()
    assert "t1 ~ age" in set(table["add"]) and table.query("lhs == 'f' and op == '~'").empty


def test_item_curves_follow_the_moderator():
    values = {"l": 0.5, "l :~ x": 0.2, "a": 0.3, "a :~ x": -0.4}
    fit = made_up("f =~ y1 + y2 + l*b1; b1 | a*t1; l + a :~ x", DATA, values)
    curves = fit.item_curves("b1", theta=[1.0], at={"x": [0, 2]}).query("category == '1'")
    assert curves["median"].tolist() == pytest.approx(norm.cdf([0.5 - 0.3, 0.9 + 0.5]))


def test_a_fixed_variance_is_centred_by_rescaling_its_factor():
    model = semstan.Model(FACTOR + "l2 + vf :~ age", DATA, identification="standardized")
    values = np.array([0.02 if row.moderation else 1.0 for row in model.spec.rows])
    centred = at_centres(model.spec, values)
    assert centred[0] == pytest.approx(np.exp(0.01 * DATA.age.mean()))
    assert at_centres(model.spec, centred, inverse=True) == pytest.approx(values)


def test_simulated_variances_and_correlations_follow_the_moderator():
    text = "a ~~ 2*a + v*a + 0.5*b + r*b; b ~~ 0.5*b; v :~ 1*x; r :~ -1*x"
    data = semstan.simulate(text, covariates=pd.DataFrame({"x": np.arange(20_000) % 2}), seed=1)
    for x, part in data.groupby("x"):
        assert part.a.var() == pytest.approx(2 * np.exp(x), rel=0.07)
        assert part.a.corr(part.b) == pytest.approx(np.tanh(np.arctanh(0.5) - x), abs=0.04)


def test_an_effect_needs_a_mediators_moderated_variance_only_in_a_square():
    text = "y1 ~ x; y1 ~~ v*y1; v :~ age; y2 ~ b*y1; b :~ x"
    total = made_up(text, DATA).effects("y2", "x", at={"x": [2]}).query("effect == 'total'")
    assert total["mean"].item() == pytest.approx(0.4 * (0.4 + 0.1 * 2) + 0.1 * (0.5 + 0.4 * 2))
    with pytest.raises(SemstanError, match="y1 ~~ y1, which is moderated"):
        made_up("y1 ~ x; y1 ~~ v*y1; v :~ age; y3 ~ x + y1 + x:y1; y2 ~ y3 + y1 + y1:y3", DATA).effects("y2", "x")


def test_a_moderator_that_predicts_nothing_is_simulated_like_any_covariate():
    data = semstan.simulate("y ~~ 1*y + v*y; v :~ 0.5*z", 20_000, seed=1)
    assert data["z"].std() == pytest.approx(1, abs=0.03)
    assert (data["y"] / np.exp(0.25 * data["z"])).std() == pytest.approx(1, abs=0.03)
