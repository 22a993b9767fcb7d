import numpy as np
import pytest
from made_up_fits import SCHOOLS, made_up, noise
from scipy.stats import norm

from semstan import SemstanError

DATA = noise("x m n y w z").assign(
    town=np.resize(["a", "b", "c"], 120), u=np.resize([0, 1, 1, 0, 1], 120), t=np.repeat(np.arange(12.0) % 5, 10)
)
FIRST_STAGE = "m ~ a*x + w + d*x:w; y ~ b*m + cp*x"
VALUES = {"a": 0.5, "b": 0.7, "cp": 0.1, "d": 0.3}


def means(table, *keys):
    return table.set_index(list(keys or ("effect", "via")))["mean"].to_dict()


def test_serial_mediation_agrees_with_lavaan_raw_and_standardized():
    """The estimates, and the `:=` of each path, are those of lavaan 0.7-2."""
    text = "visual =~ x1 + x2 + x3; visual ~ ageyr + sex; x4 ~ ageyr + visual; x9 ~ ageyr + visual + x4"
    estimates = {
        **{"visual ~ ageyr": -0.0478808, "visual ~ sex": -0.2054492, "x4 ~ ageyr": -0.2024348},
        **{"x4 ~ visual": 0.5277358, "x9 ~ ageyr": 0.1181646, "x9 ~ visual": 0.5743734, "x9 ~ x4": 0.0214728},
        **{"x4 ~~ x4": 1.0786910, "x9 ~~ x9": 0.7347425, "visual ~~ visual": 0.7762960},
    }
    fit = made_up(text, SCHOOLS, estimates)
    raw, standardized = fit.effects("x9", "ageyr"), fit.effects("x9", "ageyr", standardized=True)
    assert raw.via.tolist() == ["", "visual", "x4", "visual -> x4", "", ""]
    assert np.allclose(raw["mean"], [0.1181646, -0.0275014, -0.0043468, -0.0005426, -0.0323909, 0.0857738], atol=1e-6)
    wanted = [0.1229935, -0.0286253, -0.0045245, -0.0005648, -0.0337145, 0.0892790]
    assert np.allclose(standardized["mean"], wanted, atol=1e-6)
    assert set(fit.effects().outcome) == {"x4", "x9"} and "scale" not in raw
    assert means(fit.effects("x2", "sex"))["total", ""] == pytest.approx(-0.2054492 * 0.8)


def test_each_group_s_effect_is_computed_for_each_draw():
    fit = made_up("m ~ c(a1, a2)*x; y ~ c(b1, b2)*m; second := a2*b2", DATA, {"a2": 0.0}, 0.1, group="g")
    row = fit.effects(prob=0.8).query("group == 'b' and effect == 'indirect'").iloc[0]
    columns = ["mean", "lower", "upper", "r_hat", "ess_bulk"]
    assert np.allclose(row[columns].tolist(), fit.estimates(prob=0.8).iloc[-1][columns].tolist())
    assert row.p_positive == fit.probability("second > 0")


def test_the_model_of_an_incomplete_covariate_is_no_path():
    data = DATA.assign(z=DATA.z.mask(DATA.index < 20))
    assert set(made_up("m ~ x; y ~ m + z", data).effects(predictor="x").via) == {"", "m"}


def test_a_moderated_effect_is_given_at_values_with_its_index():
    fit = made_up(FIRST_STAGE, DATA, VALUES)
    table = fit.effects("y", "x", at={"w": [-1, 2]})
    assert table.query("effect == 'indirect'")["mean"].tolist() == pytest.approx([0.2 * 0.7, 1.1 * 0.7])
    assert means(table)["index", "m"] == pytest.approx(0.21) and table.at_w.isna()[0]
    usual = fit.effects("y", "x").query("effect == 'total'").at_w
    assert np.allclose(usual, DATA.w.mean() + DATA.w.std(ddof=0) * np.array([-1, 0, 1]))


def test_moderated_and_data_fixed_paths_are_products():
    fit = made_up("m ~ a*x; y ~ data(z)*m; a :~ d*w", DATA, {"a": 0.5, "d": 0.3})
    found = means(fit.effects("y", "x", at={"w": 2, "z": 3}).query("effect != 'index'"))
    assert found["indirect", "m"] == pytest.approx(1.1 * 3)


def test_a_standardized_index_is_the_standardized_definition():
    fit = made_up(FIRST_STAGE + "; w =~ n + z + t; index := d*b", DATA.drop(columns="w"), VALUES)
    assert means(fit.effects("y", "x", standardized=True))["index", "m"] == pytest.approx(
        fit.draws("index", True).mean()
    )


def test_an_index_that_depends_on_the_moderator_is_given_at_its_values():
    table = made_up(FIRST_STAGE + "; y ~ w + e*m:w", DATA, VALUES | {"e": 0.2}).effects("y", "x", at={"w": [0, 1]})
    assert table.query("effect == 'index'")["mean"].tolist() == pytest.approx([0.31, 0.31 + 2 * 0.3 * 0.2])


def test_categorical_predictors_and_moderators_are_compared_with_their_reference():
    fit = made_up("m ~ x*town; y ~ m", DATA, {"m ~ x:town_c": 1.0, "y ~ m": 2.0})
    table = fit.effects("y", "x")
    assert means(table.query("effect == 'indirect'"), "at_town") == pytest.approx({"a": 0.8, "b": 1.6, "c": 2.8})
    assert means(table.query("effect == 'index'"), "moderator") == pytest.approx({"town_b": 0.8, "town_c": 2.0})
    relative = fit.effects("y", "town", at={"x": 1}).query("effect == 'total'")
    assert means(relative, "predictor") == pytest.approx({"town_b": 1.6, "town_c": 2.8})
    assert len(fit.plot_effects("y", "x").axes) == 1


def test_a_treatment_that_interacts_with_its_mediator_has_natural_effects():
    """By the formulas of Valeri and VanderWeele (2013), where the mediator's mean is 0.5 + 0.5 u."""
    fit = made_up("m ~ a*u; y ~ cp*u + b*m + d*u:m", DATA, VALUES)
    total = 0.1 + 0.3 * 0.5 + 0.5 * (0.7 + 0.3)
    natural = [0.1 + 0.3 * 0.5, 0.1 + 0.3, 0.35, 0.5, 0.35, 0.5, total]
    assert fit.effects(at={"u": [0, 1]})["mean"].tolist() == pytest.approx(natural)
    assert fit.effects()["mean"].tolist() == pytest.approx([0.325, 0.425, 0.425, total])


def test_the_regions_of_an_indirect_effect_end_where_its_interval_meets_zero():
    quantiles = np.random.default_rng(1).permutation(norm.ppf((np.arange(1000) + 0.5) / 1000)).reshape(4, 250)
    fit = made_up(FIRST_STAGE, DATA, VALUES | {"a": 0.1 * quantiles}, draws=250)
    regions = fit.effect_regions("y", "x", effect="indirect", between=(-2, 2))
    assert regions.sign.tolist() == ["negative", "uncertain", "positive"]
    assert regions.end.tolist() == pytest.approx([-0.196 / 0.3, 0.196 / 0.3, 2], abs=0.01)
    assert [axes.get_title() for axes in fit.plot_effects("y", "x").axes] == ["Indirect, via m", "Total"]


def test_random_slopes_add_their_covariance():
    text = """
    level: within
      m ~ rv("sa")*x; y ~ rv("sb")*m + cp*x
    level: between
      m ~ x; y ~ m + x; sa ~ a*1 + d*t; sb ~ b*1; sa ~~ v*sb
    """
    fit = made_up(text, DATA, VALUES | {"v": 0.15}, cluster="c")
    found = means(fit.effects("y", "x", at={"t": 2}), "level", "effect")
    assert found[1, "indirect"] == pytest.approx(1.1 * 0.7 + 0.15) and found[1, "index"] == pytest.approx(0.21)
    assert found[1, "total"] == pytest.approx(1.1 * 0.7 + 0.25) and found[2, "indirect"] == pytest.approx(0.16)
    assert set(fit.effects().predictor) == {"x"}


@pytest.mark.parametrize(
    ("within", "between", "via"),
    [("y ~ m", "m ~ a*t; y ~ b*m + cp*t", "m"), ("y ~ x", "k ~ a*t; y ~ b*k + cp*t", "k")],
    ids=["2-1-1", "2-2-1"],
)
def test_a_predictor_of_clusters_acts_between_them(within, between, via):
    text, values = f"level: 1\n{within}\nlevel: 2\n{between}\nab := a*b", {"a": 0.5, "b": 0.7, "cp": 0.1}
    fit = made_up(text, DATA.assign(k=DATA.c % 7), values, cluster="c")
    assert fit.effects()["mean"].tolist() == pytest.approx([0.1, 0.35, 0.35, 0.45])
    assert means(fit.effects(standardized=True))["indirect", via] == pytest.approx(fit.draws("ab", True).mean())


def test_a_feedback_loop_has_the_totals_of_the_reduced_form():
    text = "m ~ a*x + d*y; y ~ b*m + z"
    fit = made_up(text, DATA, {"a": 0.5, "b": 0.7, "d": 0.3})
    found = means(fit.effects(predictor="x"), "outcome", "effect")
    assert found["y", "total"] == pytest.approx(0.35 / 0.79) and found["m", "total"] == pytest.approx(0.5 / 0.79)
    assert found["y", "indirect"] + found["y", "feedback"] == pytest.approx(found["y", "total"])
    assert means(fit.effects("y", "m"))["total", ""] == pytest.approx(0.7 / 0.79)
    with pytest.raises(SemstanError, match="loop of m, y is unstable in 100%"):
        made_up(text, DATA, {"b": 2.0, "d": -0.8}).effects()


def test_the_totals_of_a_long_panel_need_no_list_of_its_paths():
    text = "; ".join(f"p{k + 1} + q{k + 1} ~ p{k} + q{k}" for k in range(11))
    fit = made_up(text, noise([f"{name}{k}" for name in "pq" for k in range(12)]))
    assert means(fit.effects("p11", "p0", specific=False))["total", ""] == pytest.approx(0.8**11 / 2)
    with pytest.raises(SemstanError, match="specific=False"):
        fit.effects("p11", "p0")


@pytest.mark.parametrize(
    ("text", "options", "scale"),
    [
        ("u ~ x; y ~ u", {"ordered": ["u"]}, "y, through the latent response of u"),
        ("m ~ x; u ~ m", {"families": {"u": "logit"}}, "log odds of u"),
        ("m ~ x; t ~ m", {"families": {"t": "poisson"}}, "log mean of t"),
    ],
)
def test_an_effect_that_is_not_on_the_observed_scale_says_so(text, options, scale):
    assert set(made_up(text, DATA, **options).effects().scale) == {scale}


@pytest.mark.parametrize(
    ("text", "options", "call", "message"),
    [
        ("u ~ x; y ~ u", {"families": {"u": "logit"}}, lambda fit: fit.effects(), "u is a logit outcome"),
        ("m ~ x; y ~ s(m)", {}, lambda fit: fit.effects(), "y has a smooth of m"),
        ("f =~ x + m + y", {}, lambda fit: fit.effects(), "No regression"),
        (FIRST_STAGE, {}, lambda fit: fit.effects("x", "y"), "y is not a predictor"),
        (FIRST_STAGE, {}, lambda fit: fit.effects("m", "m"), "No path leads from m to m"),
        (FIRST_STAGE, {}, lambda fit: fit.effects(at=[1]), "at takes a mapping"),
        (FIRST_STAGE, {}, lambda fit: fit.effects(at={"z": 1}), "z is not a variable that these effects depend on"),
        (FIRST_STAGE, {}, lambda fit: fit.effect_regions("y", "m"), "Nothing moderates the effect of m on y"),
        (FIRST_STAGE, {}, lambda fit: fit.effect_regions("y", "x", effect="direct"), "not a kind of effect that w"),
        (FIRST_STAGE + "; y ~ m:z", {}, lambda fit: fit.effect_regions("y", "x"), "Choose one with moderator=: w, z"),
    ],
)
def test_what_has_no_answer_is_refused(text, options, call, message):
    with pytest.raises(SemstanError, match=message):
        call(made_up(text, DATA, **options))
