"""The rescaling of made-up draws, against the sandwich of a linear regression worked out by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up, noise
from scipy import stats

import semstan
from semstan.data.design import Design
from semstan.data.design_variance import MOST_PSUS, Deviations
from semstan.inference.survey.coordinates import Coordinates
from semstan.inference.survey.rescaling import MOST_EXTRA, rescaled
from semstan.ir.values import complete
from semstan.language.names import Names

DESIGN = {"weights": "w", "strata": "h", "psu": "c"}


def clustered(psus=200, size=4, seed=0):
    rng = np.random.default_rng(seed)
    c = np.repeat(np.arange(psus), size)
    x, z = rng.normal(size=psus)[c], rng.normal(size=len(c))
    y = 1 + 0.5 * x + 0.3 * z + rng.normal(size=psus)[c] + rng.normal(size=len(c)) * (0.5 + np.abs(z) / 2)
    return pd.DataFrame({"y": y, "x": x + 2000, "z": z, "c": c, "h": c % 2, "w": rng.uniform(1, 3, len(c))})


def by_hand(data, prior_sd=np.inf):
    """Draws of the weighted posterior, and the sandwich's SDs, with a normal prior on the slope of z."""
    w, x = (data.w / data.w.mean()).to_numpy(), np.column_stack([np.ones(len(data)), data.x, data.z])
    residual = data.y.to_numpy() - x @ np.linalg.solve(x.T * w @ x, x.T * w @ data.y)
    variance, prior = w @ residual**2 / len(w), np.diag([0, 0, prior_sd**-2])
    cov = np.linalg.inv(x.T * w @ x / variance + prior)
    mean = cov @ (x.T * w @ data.y) / variance
    totals = pd.DataFrame(x * (w * (data.y.to_numpy() - x @ mean) / variance)[:, None]).groupby([data.h, data.c]).sum()
    meat = sum(len(own) * own.cov().to_numpy() for _, own in totals.groupby(level=0))
    rng = np.random.default_rng(1)
    draws = mean + rng.normal(size=(2, 2000, 3)) @ np.linalg.cholesky(cov).T
    draws = np.dstack([draws, variance * len(w) / rng.chisquare(len(w), (2, 2000))])
    return dict(zip(["y ~1", "y ~ x", "y ~ z", "y ~~ y"], draws.transpose(2, 0, 1), strict=True)), np.sqrt(
        np.diag(cov @ (meat + prior) @ cov)
    )


def stretched(text, data, draws, **options):
    model = semstan.Model(text, data, **options)
    rows = [Names(model.spec).select(name)[0] for name in draws]
    values = complete(
        model.spec, {model.spec.rows[at].parameter: own for at, own in zip(rows, draws.values(), strict=True)}
    )
    return rescaled(model.spec, model.dataset, values)[..., rows].reshape(-1, len(rows))


def test_the_draws_get_the_sandwich_whatever_the_scale_of_the_weights_or_the_order_and_units_of_parameters():
    draws, errors = by_hand(data := clustered())
    found = stretched("y ~ x + z", data, draws, **DESIGN)
    assert found.std(axis=0)[:3] == pytest.approx(errors * 1.01, rel=0.03)
    assert found[:, 1].std() > 1.5 * draws["y ~ x"].std()
    assert np.median(found[:, 1]) == pytest.approx(np.median(draws["y ~ x"]), abs=0.05 * errors[1])
    other = data.assign(w=5000 * data.w, z=data.z / 1000)
    again = stretched("y ~ z + x", other, draws | {"y ~ z": 1000 * draws["y ~ z"]}, **DESIGN) / [1, 1, 1000, 1]
    assert again.std(axis=0) == pytest.approx(found.std(axis=0), rel=0.005)


@pytest.mark.parametrize("sd", [0.05, 0.001])
def test_an_informative_prior_keeps_its_effect(sd):
    draws, errors = by_hand(data := clustered(), sd)
    found = stretched(f'y ~ x + prior("normal(0, {sd})")*z', data, draws, **DESIGN)
    assert found.std(axis=0)[:3] == pytest.approx(errors, rel=0.04)
    assert found[:, 2].mean() == pytest.approx(draws["y ~ z"].mean(), abs=0.1 * errors[2])


def test_a_subpopulation_keeps_the_psus_that_it_lacks():
    data = clustered()
    data.loc[(data.c > 120) | (data.z > 1), "w"] = 0.0
    draws, errors = by_hand(data)
    share = (data.w > 0).mean()  # by hand, the weights add up to all rows
    draws = {name: own.mean() + (own - own.mean()) / np.sqrt(share) for name, own in draws.items()}
    assert stretched("y ~ x + z", data, draws, **DESIGN).std(axis=0)[:3] == pytest.approx(errors * 1.02, rel=0.04)


def test_few_psus_widen_the_intervals_to_those_of_t():
    draws, errors = by_hand(data := clustered(psus=12, size=40))
    ratios = stretched("y ~ x + z", data, draws, **DESIGN).std(axis=0)[:3] / errors
    t = stats.t(10).ppf(0.975) / 1.96
    assert (ratios > 0.97 * t).all()
    assert (ratios < 1.1 * MOST_EXTRA * t).all()


def test_fewer_psus_than_parameters_leave_every_direction_some_variance():
    draws, _ = by_hand(data := clustered(psus=3, size=100).assign(h=0))
    before = np.column_stack([own.ravel() for own in draws.values()])
    found = stretched("y ~ x + z", data, draws, weights="w", psu="c")
    assert np.linalg.eigvals(np.linalg.solve(np.cov(before.T), np.cov(found.T))).real.min() > 1


def test_very_many_psus_are_added_up_without_bias():
    size = 2 * MOST_PSUS
    design = Design(np.arange(size), np.arange(size) % 2)
    table = np.random.default_rng(0).normal(size=(size, 2)) + 50 * design.stratum[:, None]
    assert np.square(Deviations(design)(table, design.psu)).sum(axis=0) == pytest.approx([size, size], rel=0.05)


def test_moved_draws_stay_valid_and_only_what_is_at_fault_moves_less():
    data = noise("x1 x2 x3 x4 u age")
    data["u"] = np.digitize(data.u, [-0.5, 0, 0.5])
    text = "x1 ~~ x2 + x3; x2 ~~ x3; x4 ~ a*x1 + b*x2 + d*x3\n"
    text += "u ~ age; u | t1 + k*t2 + t3; k :~ age; a > b; d == a*b"
    fit = made_up(text, data, {"a": 0.7, "k": 0.0}, sd=0.02, chains=1, ordered=["u"], link="logit", psu="c")
    spec, space = fit.model.spec, Coordinates(fit.model.spec, fit.model.dataset)
    points = space.of_table(fit.posterior.values[0])
    assert space.table_values(points) == pytest.approx(fit.posterior.values[0])
    moves = np.random.default_rng(0).normal(size=points.shape)
    moved = space.moved(points, moves)
    new = type(fit)(fit.model, replace(fit.posterior, values=space.table_values(moved)[None]), "").draws
    cov = np.array([[new(f"x{min(i, j)} ~~ x{max(i, j)}") for i in (1, 2, 3)] for j in (1, 2, 3)]).T
    assert np.linalg.eigvalsh(cov).min() > 0
    assert (new("a") > new("b")).all()
    assert new("d") == pytest.approx(new("a") * new("b"))
    middle = new("k") + data.age.to_numpy()[:, None] * new("k :~ age")
    assert ((new("u | t1") < middle) & (middle < new("u | t3"))).all()
    free = space.columns([spec.rows[Names(spec).select("x4 ~1")[0]].parameter])
    assert (moved - points)[:, free] == pytest.approx(moves[:, free])


def test_an_edited_program_is_refused():
    model = semstan.Model("y ~ x", clustered(), psu="c")
    with pytest.raises(semstan.SemstanError, match="psu= can't run an edited program"):
        model.sample(code=str(model.stan_code))
