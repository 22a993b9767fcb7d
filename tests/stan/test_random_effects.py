"""The program for many series: its density integrated over the sampled effects, and how well it standardizes them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from dense_series import diary, some_values
from numpy.polynomial.hermite_e import hermegauss

import semstan
from semstan.inference.initialization import initialize
from semstan.inference.random_effects.marginal import departures
from semstan.inference.target import Target
from semstan.ir.table import Node
from semstan.numerics.likelihood import log_likelihood
from semstan.numerics.pseudo_observations import PseudoObservations

SERIES = {"cluster": "id", "time": "day"}
LAG, VARIANCE = 'y ~ rv("phi")*lag(y)', 'y ~~ rv("v")*y'
COVARYING = "y ~~ phi + v; phi ~~ v"
# The within and between levels, the effects that are sampled, and any options.
MODELS = {
    "covarying": (f"{LAG}; {VARIANCE}", COVARYING, "phi v"),
    "incomplete outcome": (f"{LAG}; y ~ x", "phi + y ~ w; z ~ phi + y", "phi"),
    "groups": (f'{VARIANCE}; y ~ lag(y) + rv("s")*day', "y ~~ s + v", "v", {"group": "site"}),
}
MORE = {
    "fixed lag": ("y ~ lag(y)", "y ~ w; z ~ y", ""),
    "complete outcome": (LAG, "w ~ phi; y ~~ phi", "phi"),
    "effect without a residual": (f"{LAG}; {VARIANCE}", "v ~ w + phi; v ~~ 0*v; y ~~ phi", "phi"),
    "nothing left to sample": (LAG, "phi + y ~ w; phi ~~ 0*phi", ""),
    "factors": ('f =~ y + u; f ~ rv("phi")*lag(f)', "b =~ 1*y + 1*u; u ~~ 0*u; b ~~ phi", "phi"),
    "no time": (f'{VARIANCE}; y ~ rv("s")*x', "y + s + v ~ w; y ~~ v", "v", {"time": None}),
    "groups with patterns": (LAG, "z ~ phi + y", "phi", {"group": "site"}),
}


def text(within, between):
    return f"level: within\n{within}\nlevel: between\n{between}"


def small_model(within, between, options=None):
    """Two of its persons have one row or two, and one has three that are alike."""
    frame = diary("y u", persons=10, days=12)
    frame = frame[(frame.id > 12) | (frame.groupby("id").cumcount() < frame.id - 9)].copy()
    frame.loc[frame.id < 13, "y"] = 0.5
    frame = frame.assign(y=frame.y + 50, site=frame.id % 2, z=np.where(frame.id % 3, np.cos(frame.id), np.nan))
    return semstan.Model(text(within, between), frame, **SERIES | (options or {}))


def integrated(target, values, nodes):
    """The program's log likelihood, by quadrature over one person's coordinates after another."""
    point, own, size = target.point(values), len(target.units), len(target.program.plan.sampled)
    prior = Target(target.program.prior_alone, None, target.typical)
    found = target.density(point[None])[0]
    total, (points, weights) = found - prior.density(point[None, :own])[0], hermegauss(nodes)
    places = np.array(list(product(range(nodes), repeat=size)), dtype=int)
    log_weights = (np.log(weights) + points**2 / 2)[places].sum(axis=1)
    for person in np.arange(own, len(point)).reshape(size, -1).T if size else ():
        moved = np.tile(point, (len(places), 1))
        moved[:, person] = points[places]
        total += np.logaddexp.reduce(target.density(moved) - found + log_weights)
    return total


@pytest.mark.parametrize("name", [*MODELS, *(pytest.param(name, marks=pytest.mark.slow) for name in MORE)])
def test_the_density_integrates_to_the_likelihood_whatever_the_pseudo_observations(name):
    within, between, sampled, *options = (MODELS | MORE)[name]
    model = small_model(within, between, *options)
    problem, program = model._problem, model._problem.program
    assert (program.plan.method, sorted(node.name for node in program.plan.sampled)) == ("series", sampled.split())

    rng, standardizing, made_up = np.random.default_rng(0), program.likelihood.standardizing, None
    if sampled:
        size = len(standardizing.effects)
        root, information = (
            rng.normal(0, 0.5, (10, size, size)),
            rng.normal(0, 0.2, (10, size, 1 + len(standardizing.followed))),
        )
        information[:, : len(standardizing.linear)] = 0
        root[:, : len(standardizing.linear)] *= 1e-2
        made_up = PseudoObservations(root @ root.mT, information)
    target, gaps = Target(program, model.dataset, problem.typical, made_up), []
    for spread in (0.02, 0.04):
        given = {f"{effect} ~~ {effect}": spread for effect in sampled.split()} | {"y ~1 [between]": 49 + 20 * spread}
        values = some_values(problem.spec, given)
        values[[row.is_covariance for row in problem.spec.rows]] *= 5 * spread
        exact = log_likelihood(problem.spec, values, model.dataset, 1e-7).value
        gaps.append(integrated(target, values, 9 if len(program.plan.sampled) > 1 else 31) - exact)
    assert gaps[0] == pytest.approx(gaps[1], abs=2e-3)


def autoregressions(persons, days, phi=0.4, sds=(0.15, 0.5, 1.0), seed=1):
    """Also gives each person's autoregression."""
    rng = np.random.default_rng(seed)
    lag, log_variance, mean = (np.array([phi, 0, 3]) + sds * rng.normal(size=(persons, 3))).T
    y = rng.normal(size=(days, persons)) * np.exp(log_variance / 2)
    y[0] /= np.sqrt(np.maximum(1 - lag**2, 0.02))
    for day in range(1, days):
        y[day] += lag * y[day - 1]
    day, person = np.indices(y.shape).reshape(2, -1)
    return pd.DataFrame({"id": person, "day": day, "y": (y + mean).ravel()}), lag


@pytest.mark.parametrize(
    ("design", "limit"),
    [
        pytest.param({"days": 300}, 0.15, id="long"),
        pytest.param({"days": 40, "sds": (0, 0, 1)}, 0.15, id="no variation", marks=pytest.mark.slow),
        pytest.param({"days": 50, "phi": 0.9, "sds": (0.1, 0.5, 1)}, 0.5, id="explosive", marks=pytest.mark.slow),
    ],
)
def test_the_effects_become_standard_normal(design, limit):
    frame, _ = autoregressions(40, **design)
    model, rng = semstan.Model(text(f"{LAG}; {VARIANCE}", COVARYING), frame, **SERIES), np.random.default_rng(0)
    initial = initialize(model._problem, model._problem.program, model.dataset, rng)
    assert departures(initial.target, initial.marginal, rng)[1] < limit


def test_a_long_constant_series_is_refused_only_with_a_random_variance():
    frame, _ = autoregressions(20, 10)
    frame.loc[frame.id == 7, "y"] = 2.0
    with pytest.raises(semstan.SemstanError, match=r"y never changes within 1 cluster \(7\), in up to 10 rows"):
        semstan.Model(text(f"{LAG}; {VARIANCE}", COVARYING), frame, **SERIES)
    assert semstan.Model(text(LAG, "y ~~ phi"), frame, **SERIES).plan.method == "series"


@pytest.mark.slow
def test_the_kept_effects_are_in_the_order_of_the_clusters():
    frame, lag = autoregressions(20, 400, sds=(0.2, 0, 1))
    frame = frame.assign(site=frame.id % 2, z=np.where(frame.id % 3, np.cos(frame.id), np.nan))
    settings = {"chains": 1, "draws": 50, "warmup": 60, "seed": 1, "progress": False}
    model = semstan.Model(text(LAG, "z ~ phi; y ~~ y"), frame, group="site", **SERIES)
    drawn = model.sample(**settings).posterior.latents[Node("phi", 2)].mean(axis=(0, 1))
    assert drawn == pytest.approx(lag[model.dataset.unit_ids(2).astype(int)], abs=0.15)


@pytest.mark.slow
def test_latent_centring_leaves_no_bias_in_short_series():
    """Centring on each person's observed mean would give about 0.4 - 1.4 / 10."""
    frame, lag = autoregressions(200, 10, sds=(0.1, 0, 1))
    fit = semstan.fit(text(LAG, "y ~~ phi"), frame, **SERIES, chains=2, draws=300, seed=1, progress=False)
    estimate = fit.estimates().set_index(["lhs", "op"]).loc[("phi", "~1")].squeeze()
    assert estimate["mean"] == pytest.approx(lag.mean(), abs=0.06)
