import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from made_up_fits import SCHOOLS, made_up, noise
from three_factors import quick_fit, schools_fit
from zoo import survey

import semstan

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def test_replicates_have_the_datas_missingness_index_and_categories():
    frame = noise("a x").assign(u=np.arange(120) % 3 * 5).rename(index="p{}".format)
    frame.loc[["p3", "p8"], "a"] = frame.loc[["p9"], "x"] = np.nan
    table = made_up("a + u ~ x", frame, {"a ~ x": 3}, draws=25, ordered=["u"]).predictive()
    assert list(table) == ["a", "u"] and table.index.levshape == (100, 120) and set(table.u) == {0, 5, 10}
    assert table.loc[17].a.isna().equals(frame.a.isna())
    means = table.a.groupby(level=1).mean()
    assert (means - 0.5 - 3 * frame.x).abs().max() < 0.4


def test_dropout_does_not_shift_the_plotted_data():
    frame = noise("a b", rows=2400).assign(b=lambda f: (f.a + f.b).where(f.a > 0))
    values = {"a ~1": 0, "b ~1": 0, "a ~~ b": 1, "b ~~ b": 2}
    (axes,) = made_up("a ~~ b", frame, values).plot_predictive("b").axes
    middles, heights = np.transpose([(bar.get_center()[0], bar.get_height()) for bar in axes.containers[0]])
    assert frame.b.mean() > 0.7 and np.average(middles, weights=heights) == pytest.approx(0, abs=0.1)


def test_prior_replicates_follow_the_priors():
    priors = {"intercepts": "normal(50, 3)", "residual_sd": "uniform(3.99, 4.01)"}
    table = quick_fit("x1 ~~ x1", SCHOOLS.iloc[:30], priors=priors).predictive(prior=True, draws=1000)
    assert (table.x1.mean(), table.x1.std()) == pytest.approx((50, 5), abs=0.4)


def test_weak_priors_on_a_log_scale_can_be_drawn_from():
    fit = made_up("n ~ x", noise("x").assign(n=np.arange(120) % 4), {"n ~ x": 30}, families={"n": "poisson"})
    assert fit.predictive().n.max() == pytest.approx(1e18)


def test_the_bars_are_the_datas_shares_and_the_crosses_its_correlations():
    frame = survey()
    fit = made_up("f =~ ox1 + x2 + x3", frame, sd=0.01, ordered=["ox1"], group="site")
    figure = fit.plot_predictive(group="west", draws=20)
    shares = frame.ox1[frame.site == "west"].value_counts(normalize=True).sort_index()
    assert [axes.get_title() for axes in figure.axes] == ["ox1", "x2", "x3"]
    assert [bar.get_height() for bar in figure.axes[0].patches] == pytest.approx(shares.tolist())
    assert sum(bar.get_height() for bar in figure.axes[1].patches) == pytest.approx(1)
    (axes,) = fit.plot_predictive("x3", kind="correlations", group="west", draws=20).axes
    observed = frame[frame.site == "west"][["ox1", "x2"]].corrwith(frame.x3)
    assert sorted(axes.lines[1].get_xdata()) == pytest.approx(sorted(observed))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "correlation"}, "Did you mean correlations"),
        ({"names": "x10"}, "x10 is not"),
        ({"group": "a"}, "no group"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(options, message):
    with pytest.raises(semstan.SemstanError, match=message):
        schools_fit().plot_predictive(**options)


def test_default_priors_do_not_matter_and_a_strong_one_is_named():
    table = schools_fit().sensitivity()
    assert len(table) == 30 and (table.diagnosis == "").all() and table.prior.max() < 0.03
    table = quick_fit("x1 ~ b*x2 + x3\ntwice := 2*b", SCHOOLS, priors={"b": "normal(0.5, 0.05)"}).sensitivity()
    assert table.diagnosis["x1 ~ x2"] == table.diagnosis["twice"] == "prior and data may conflict"
    assert table.diagnosis["x1 ~1"] != "the prior says more than the data"


def test_the_shift_is_that_of_the_conjugate_normal():
    frame = pd.DataFrame({"y": np.random.default_rng(0).normal(1, 1, 100)})
    table = quick_fit("y ~~ 1*y", frame, priors={"intercepts": "normal(0, 0.2)"}, draws=2000).sensitivity(draws=4000)
    mean = 100 * frame.y.mean() / 125
    assert table["shift"]["y ~1"] == pytest.approx(-25 * mean / 125 * 125**0.5, rel=0.1)


def test_a_prior_that_outweighs_the_data_is_told_from_a_conflict():
    frame = pd.DataFrame({"y": [-1.0, 0.2, 0.8]})
    table = quick_fit("y ~~ 1*y", frame, priors={"intercepts": "normal(0, 0.05)"}).sensitivity()
    assert table.diagnosis.tolist() == ["the prior says more than the data"]


def test_the_prior_is_drawn_at_its_own_density():
    fit = quick_fit("x1 ~ b*x2", SCHOOLS, priors={"b": "normal(0.3, 0.1)"})
    (axes,) = fit.plot_prior_posterior("b").axes
    x, density = axes.lines[0].get_data()
    assert axes.get_title() == "x1 ~ x2" and np.interp(0.3, x, density) == pytest.approx(3.99, rel=0.12)


def test_a_loaded_fit_gives_the_same_answers(tmp_path):
    fit = quick_fit("f =~ x1 + x2 + x3 + x9", SCHOOLS.iloc[:100], draws=100)
    fit.save(tmp_path / "fit.nc")
    loaded = semstan.load(tmp_path / "fit.nc")
    assert (loaded.ppp(), loaded.loo().elpd) == (fit.ppp(), fit.loo().elpd)
    for check in (semstan.Fit.fit_indices, semstan.Fit.scores, semstan.Fit.sensitivity, semstan.Fit.predictive):
        pd.testing.assert_frame_equal(check(loaded), check(fit))
    assert loaded.predictive(prior=True).x1.std() == pytest.approx(fit.predictive(prior=True).x1.std(), rel=0.5)
