"""Smooth terms from their text to their curves."""

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up, noise

import semstan
from semstan import SemstanError
from semstan.numerics.generation import generate

DATA = noise("x z y a b d").assign(two=lambda d: 1.0 * (d.z > 0))
FACTOR = "f =~ a + b + d\n"


def curved(text, data=DATA, **options):
    """A fit of a few equal draws, whose weights differ from knot to knot."""
    fit = made_up(text, data, chains=1, draws=4, **options)
    for index, row in enumerate(fit.model.spec.rows):
        if row.knot:
            fit.posterior.values[..., index] = 3 * np.sin(row.knot + row.group)
    return fit


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ s(x)*z", "can't be multiplied"),
        ("y ~ z*s(x) + z", "can't be multiplied"),
        ("y ~ s(x):z", "can't be multiplied"),
        ("y ~ s(x, z)", "of one variable"),
        ("y ~ s(x, k=1.5)", "k counts knots"),
        ("y ~ s(x) + s(x, k=4)", "different numbers of knots"),
        ("f =~ s(x) + a + b", "only be a predictor"),
        ("y ~ s(g)", "is categorical"),
        ("y ~ s(two)", "only 2 distinct values"),
        ("y ~ s(x) + a; x ~ y + b", "smooth s.x. is in a feedback loop"),
        ('level: 1\ny ~ rv("r")*s(x)\nlevel: 2\ny ~~ y', "can't be random"),
    ],
)
def test_what_a_smooth_cannot_be_is_named(text, message):
    with pytest.raises(SemstanError, match=message):
        semstan.Model(text, DATA, **({"cluster": "c"} if "level" in text else {}))


def test_the_echo_reads_back_and_s_and_k_are_still_names():
    model = semstan.Model("s ~ k*x + bend*s(x, k = 4) + s(k1)\nk == 1", DATA.assign(s=DATA.y, k1=DATA.z))
    assert model.spec.equations[0] == "s ~ k*x + bend*s(x, k=4) + k1 + s(k1)"
    assert model.parameters.rhs.tolist() == ["x", "s(x)", "k1", "s(k1)", "s", ""]
    assert semstan.Model("\n".join(model.spec.equations), DATA.assign(s=DATA.y, k1=DATA.z)).spec == model.spec


def test_the_bends_have_no_trend_and_straighten_beyond_the_knots():
    fit = curved("y ~ s(x)")
    assert np.polyfit(DATA.x, fit.smooth(at=DATA.x)["mean"], 1) == pytest.approx([0.4, 0.5])
    near, far = (np.diff(fit.smooth(at=start + np.arange(3))["mean"], 2) for start in (-1, 20))
    assert abs(far) < 1e-3 * abs(near)


def test_the_curve_follows_the_units_and_origin_of_its_predictor():
    first, second = (curved("y ~ s(x)", data) for data in (DATA, DATA.assign(x=2000 + 50 * DATA.x)))
    second.posterior.values[..., :2] /= 50
    assert np.ptp(first.smooth()["mean"] - second.smooth()["mean"]) < 1e-8
    widths = [fit.model.spec.rows[1].prior.arguments[1] for fit in (first, second)]
    assert widths[0] == pytest.approx(50 * widths[1], rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("text", ["y ~ s(x) + z", FACTOR + "y ~ s(f)", "z ~ s(x)\ny ~ s(z)"])
def test_the_implied_moments_are_those_of_simulated_data(text):
    fit = curved(text)
    spec, values = fit.model.spec, np.tile(fit.posterior.values[0, 0], (1500, 1))
    y = generate(spec, values, fit.model.dataset, np.random.default_rng(1)).columns["y"]
    assert fit.implied().mean["y"] == pytest.approx(y.mean(), abs=0.02)
    assert fit.implied().cov.loc["y", "y"] == pytest.approx(y.var(), rel=0.015)


@pytest.mark.slow
def test_new_rows_are_predicted_on_the_fitted_knots_of_a_saved_fit(tmp_path):
    fit, new = curved("y ~ s(x)"), pd.DataFrame({"x": [-5.0, 0.3, 1.0]})
    fit.save(tmp_path / "fit.nc")
    loaded = semstan.load(tmp_path / "fit.nc")
    assert loaded.model.spec == fit.model.spec
    assert loaded.predict(new)["y"].tolist() == pytest.approx(fit.smooth(at=new.x)["mean"].tolist())


def test_groups_have_their_own_curves_unless_regressions_are_equal():
    for equal, count in (([], 20), (["regressions"], 10)):
        spec = semstan.Model("y ~ s(x)", DATA, group="g", group_equal=equal).spec
        assert len({row.parameter for row in spec.rows if row.knot}) == count


def test_results_that_would_ignore_the_curve_refuse():
    fit = curved("y ~ s(x) + x:z")
    for asked in (
        lambda: fit.simple_slopes("y", "x"),
        lambda: fit.model.log_likelihood(fit.estimates().rename(columns={"mean": "est"})),
        lambda: semstan.Model("y ~ s(x)", semstan.Moments(DATA[["x", "y"]].cov(), n=120)),
        lambda: semstan.simulate("y ~ 0.5*x + 1*s(x)", 10),
        made_up("y ~ s(x)", DATA).fit_indices,
    ):
        with pytest.raises(SemstanError, match=r"smooth|curve"):
            asked()


def test_the_plot_has_a_panel_for_each_smooth_and_a_curve_for_each_group():
    figure = curved("y ~ s(x) + s(z)", group="g").plot_smooth()
    assert [(axes.get_xlabel(), len(axes.lines)) for axes in figure.axes] == [("x", 2), ("z", 2)]


@pytest.mark.slow
@pytest.mark.parametrize("latent", [False, True])
@pytest.mark.parametrize("truth", [lambda x: np.sin(1.5 * x), lambda x: 0.5 * x], ids=["sine", "line"])
def test_a_known_curve_is_recovered(truth, latent):
    x, *errors = np.random.default_rng(1).normal(size=(5, 200))
    data = pd.DataFrame({"x": x, "y": truth(x) + 0.4 * errors[3]} | {f"x{k}": x + 0.3 * errors[k] for k in range(3)})
    text = "f =~ x0 + x1 + x2; x0 ~ 0; f ~ 1; y ~ s(f, k=6)" if latent else "y ~ s(x)"
    fit = semstan.fit(text, data, chains=2, draws=200 if latent else 1000, seed=1, progress=False)
    curve = fit.smooth(at=np.linspace(-1.5, 1.5, 7))
    assert np.abs(curve["mean"] - truth(curve["at"])).max() < 0.3
    assert fit.diagnostics.divergences < 5
