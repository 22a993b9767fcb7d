import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up, noise

import semstan
from semstan import SemstanError

BASE = noise("x w m y", rows=60)
DATA = BASE.assign(
    x=BASE.x + 50 + BASE.c, w=BASE.w + 9, m=BASE.m + 4, t=BASE.c**2.0, u=BASE.index % 2, town=np.resize([*"abc"], 60)
).iloc[3:]
TWO_LEVELS = "level: 1\ny ~ x*w + u\nlevel: 2\ny ~ t"


def by_hand(data):
    x = data.x - data.groupby("c").x.transform("mean")
    return data.assign(x=x, w=data.w - data.w.mean(), t=data.t - data.groupby("c").t.first().mean())


@pytest.fixture(scope="module")
def fits():
    centre = {"x": "cluster", "w": "grand", "t": "grand"}
    return made_up(TWO_LEVELS, DATA, cluster="c", centre=centre), made_up(TWO_LEVELS, by_hand(DATA), cluster="c")


def test_a_model_is_that_of_data_centred_by_hand_and_says_so(fits):
    assert np.allclose(*(fit.model.dataset.values for fit in fits))
    summary = " ".join(str(fits[0].summary()).split())
    assert f"grand mean: w ({DATA.w.mean():.6g}), t (42.1667)." in summary and "cluster's mean: x." in summary
    assert "We centered w and t on the grand mean. We centered x on cluster means." in str(fits[0].methods())


@pytest.mark.slow
def test_new_rows_are_centred_on_the_fitted_means_also_after_saving(fits, tmp_path):
    fits[0].save(tmp_path / "fit.nc")
    ours, rows = semstan.load(tmp_path / "fit.nc"), [58, 7, 20, 21]
    new, theirs = DATA.loc[rows], by_hand(DATA).loc[rows]
    assert np.allclose(ours.predict(new, "y", draws=20), fits[1].predict(theirs, "y", draws=20))
    assert np.allclose(ours.scores(new, "between", 0), fits[1].scores(theirs, "between", 0))
    own = theirs.assign(c=99, x=new.x - new.x.mean(), t=-253 / 6)
    assert np.allclose(ours.predict(new.assign(c=99, t=0), "y", draws=20), fits[1].predict(own, "y", draws=20))
    with pytest.warns(UserWarning, match="one row"):
        ours.predict(new, "y", clusters="new", draws=20)


def test_the_short_forms_leave_outcomes_and_two_valued_predictors_alone():
    dataset = semstan.Model("m ~ x*u + town; y ~ m*w", DATA, centre="grand").dataset
    assert set(dataset.centres) == {"x", "w"}
    dataset = semstan.Model("y ~ b*x + data(t)*m; b :~ w", DATA, centre="grand").dataset
    assert set(dataset.centres) == {"x", "m", "w"}
    dataset = semstan.Model(TWO_LEVELS, DATA, cluster="c", centre="cluster").dataset
    assert (set(dataset.cluster_centres), set(dataset.centres)) == ({"x", "w"}, {"t"})


def test_missing_values_stay_missing_and_imputed_frames_share_their_mean():
    column = semstan.Model("y ~ x*w", DATA.assign(x=DATA.x.mask(DATA.c < 2)), centre=["x"]).dataset.column("x")
    assert np.isnan(column).sum() == 7 and np.nanmean(column) == pytest.approx(0, abs=1e-9)
    frames = semstan.Model("y ~ x", [DATA, DATA.assign(x=DATA.x + 1)], centre=["x"]).datasets
    assert [each.column("x").mean() for each in frames] == pytest.approx([-0.5, 0.5])


def test_a_centred_mediator_is_predicted_on_its_own_scale():
    fit = made_up("m ~ w; y ~ m", DATA, {"m ~ w": 0.0}, centre=["m"])
    predicted = fit.predict(pd.DataFrame({"w": [9.0]})).iloc[0]
    assert [predicted.m, predicted.m_sd, predicted.y] == pytest.approx([DATA.m.mean() + 0.5, 1, 0.7], abs=0.01)
    assert fit.predictive(draws=20).m.mean() == pytest.approx(DATA.m.mean() + 0.5, abs=0.2)


def test_a_population_s_values_are_for_centred_covariates():
    data = semstan.simulate("y ~ 2*x:w; y ~~ 1e-12*y", covariates=DATA[["x", "w"]], centre="grand", seed=1)
    assert np.allclose(data.x, DATA.x)
    assert np.allclose(data.y, 2 * (data.x - data.x.mean()) * (data.w - data.w.mean()), atol=1e-4)
    with pytest.raises(SemstanError, match="m is generated"):
        semstan.simulate("m ~ 1*x; y ~ 1*m", 20, centre=["m"])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("y ~ x", {"centre": True}, "while centred= says"),
        ("y ~ x", {"centred": "grand"}, "Predictors are centred by centre="),
        ("y ~ x", {"centred": True}, 'write centre="grand"'),
        ("y ~ x", {"center": "grand"}, "Write centre="),
        ("y ~ x", {"centre": {"x": "group"}}, "The choices are grand, cluster"),
        ("y ~ x", {"centre": "cluster"}, "needs a model of two levels"),
        ("y ~ x", {"centre": ["y"]}, "y is not an observed predictor"),
        ("y ~ town", {"centre": ["town"]}, "town is categorical"),
        ("y ~ u", {"centre": "grand"}, "finds no observed variable"),
        ("f =~ x + w + m; y ~ f", {"centre": ["f"]}, "f is latent"),
        ("u ~ x; y ~ u", {"centre": ["u"], "ordered": ["u"]}, "u is a probit outcome"),
        (TWO_LEVELS, {"centre": {"t": "cluster"}, "cluster": "c"}, "never varies inside"),
        (TWO_LEVELS + " + x", {"centre": {"x": "cluster"}, "cluster": "c"}, "named at both levels"),
    ],
)
def test_what_cannot_be_centred_is_refused(text, options, message):
    with pytest.raises(SemstanError, match=message):
        semstan.Model(text, DATA, **options)
