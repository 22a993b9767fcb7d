"""Wrong modes and open signs."""

import numpy as np
import pytest
from fitting import DEMOCRACY, HOLZINGER, assert_same_posterior, by_row, democracy, fitted
from prepared import holzinger
from zoo import F, G, H, survey

import semstan
from semstan.analysis.signs import reflected, reflections
from semstan.numerics.likelihood import log_likelihood

STANDARDIZED = {"identification": "standardized"}
SCALAR = {"group": "site", "group_equal": ["loadings", "intercepts"]}


@pytest.mark.parametrize("identification", ["marker", "standardized"])
@pytest.mark.parametrize(("model", "data"), [(HOLZINGER, holzinger), (DEMOCRACY, democracy)])
def test_no_chain_settles_in_a_wrong_mode_under_any_seed(model, data, identification):
    model = semstan.Model(model, data(), identification=identification)
    loadings = [row.op == "=~" for row in model.spec.rows]
    for seed in range(5):
        values = model.sample(draws=60, seed=seed, progress=False).posterior.values[..., loadings]
        assert (np.median(values, axis=1) > 0.3).all() and (np.median(values, axis=1) < 4).all()


def test_reverse_keyed_items_keep_their_sign_in_every_chain():
    fit = fitted(HOLZINGER, holzinger().assign(x2=lambda d: -d.x2, x4=lambda d: -d.x4), **STANDARDIZED)
    signs = {"visual =~ x1": 1, "visual =~ x2": -1, "textual =~ x4": 1, "textual =~ x5": -1, "visual ~~ textual": -1}
    assert all((sign * np.asarray(fit.draws(name)) > 0).all() for name, sign in signs.items())


@pytest.mark.parametrize(
    ("model", "options", "count"),
    [
        (F + G + H + "h ~ f*g + age", {}, 3),
        (F + G + H + "all =~ f + g + h", {}, 4),
        (F + G + "g ~ f", SCALAR, 2),
        (F + G, {"group": "site"}, 6),
        ("f =~ a*x1 + x2 + x3\ng =~ a*m1 + m2 + m3", {}, 1),
        (F + G + "f ~~ 0.3*g", {}, 1),
        ("level: 1\n" + F + H + 'h ~ rv("s")*f\nlevel: 2\ns ~ w1', {"cluster": "school"}, 2),
    ],
)
def test_a_turn_takes_along_all_that_is_attached(model, options, count):
    model = semstan.Model(model, survey(), **STANDARDIZED, **options)
    turns, values = reflections(model.spec), model._problem.starts
    values = values + 0.03 * np.array([row.free and row.op != "~~" for row in model.spec.rows])
    assert len(turns) == count
    each = np.array([values, *(reflected(values, [turn], [-1.0]) for turn in turns)])
    assert np.ptp(log_likelihood(model.spec, each, model.dataset).value) < 1e-3
    assert all(each[place, turn.anchor] == -values[turn.anchor] for place, turn in enumerate(turns, 1))


@pytest.mark.parametrize("form", ["marginal", "conditional"])
def test_chains_that_start_in_the_mirror_image_are_turned_back(form):
    model = F + "y1 ~ b*f\nf ~ a*z\nab := a*b\njust_b := b"
    mirror = {"f =~ x1": -1.0, "f =~ x2": -0.8, "f =~ x3": -1.2, "b": -0.4}
    options = {"form": form, "draws": 400, **STANDARDIZED}
    plain, mixed = (
        fitted(model, survey(clusters=20), **options),
        fitted(model, survey(clusters=20), inits=[{}, mirror] * 2, **options),
    )
    assert_same_posterior(plain, mixed)
    for scores in mixed.posterior.latents.values():
        assert all(np.corrcoef(chain.mean(axis=0), survey(clusters=20).x1)[0, 1] > 0.7 for chain in scores)


def test_a_weak_first_loading_keeps_its_negative_part():
    frame = survey().assign(noise=np.random.default_rng(3).normal(size=len(survey())))
    fit = fitted("f =~ noise + x1 + x2 + x3", frame, **STANDARDIZED)
    assert 0.02 < (np.asarray(fit.draws("f =~ noise")) < 0).mean() < 0.55
    assert len(np.unique(np.sign(fit.draws("f =~ x1")))) == 1


def test_a_prior_that_is_not_symmetric_bounds_the_sign_instead():
    model = semstan.Model(F, survey(), priors={"loadings": "normal(1, 0.5)"}, **STANDARDIZED)
    assert not reflections(model.spec)
    assert "truncated to (0, inf)" in model.priors.set_index("parameter").note["f =~ x1"]


def test_a_bound_on_a_path_decides_the_sign():
    table = by_row(fitted(F + "y1 ~ b*f\nb < 0", survey(), **STANDARDIZED))
    assert table["mean"]["f =~ x1"] < -0.5 and table["mean"]["y1 ~ f"] < -0.3


def test_orientation_can_be_switched_off_to_show_the_problem():
    fit = fitted(F, survey(), orient=False, **STANDARDIZED)
    assert by_row(fit).r_hat["f =~ x1"] > 1.5 and not fit.diagnostics.converged


@pytest.mark.parametrize(("marker", "flip"), [("-1*x1", 1), ("x1", -1)])
def test_starts_respect_a_negative_or_reverse_keyed_marker(marker, flip):
    fit = fitted(f"f =~ {marker} + x2 + x3", survey().assign(x1=lambda d: flip * d.x1))
    assert by_row(fit)["mean"][["f =~ x2", "f =~ x3"]].between(-1.4, -0.6).all() and fit.diagnostics.converged


def test_a_marker_that_barely_loads_is_named():
    frame = survey().assign(noise=np.random.default_rng(3).normal(size=len(survey())))
    summary = str(fitted("f =~ noise + x1 + x2 + x3", frame, draws=300).summary())
    assert "noise" in summary.split("Model:")[0] and "standardized" in summary.split("Model:")[0]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (F + G, SCALAR),
        (F + G, {"group": "site", "group_equal": ["loadings"], "group_partial": ["f =~ x2"]}),
        ("f =~ a*x1 + b*x2 + c*x3\ng =~ a*m1 + b*m2 + c*m3\ng ~~ NA*g", {}),
    ],
)
def test_equal_loadings_fit_as_well_standardized_as_with_a_marker(model, options):
    fits = [fitted(model, survey(), identification=way, draws=200, **options) for way in ("marker", "standardized")]
    heights = [log_likelihood(fit.model.spec, fit.posterior.mode, fit.model.dataset).value for fit in fits]
    assert fits[0].model.n_parameters == fits[1].model.n_parameters
    assert heights[0] == pytest.approx(heights[1], abs=0.3)
