"""The filter, the smoother and new series, against dense multivariate normals."""

import numpy as np
import pytest
from dense_series import RUN_IN, Dense, diary, read
from scipy.linalg import solve_discrete_lyapunov
from scipy.special import logsumexp
from scipy.stats import norm

from semstan.errors import SemstanError
from semstan.ir.table import Node
from semstan.numerics.equations import lookup
from semstan.numerics.generation import generate
from semstan.numerics.latents import latent_posterior
from semstan.numerics.likelihood import log_likelihood, pointwise
from semstan.numerics.series.likelihood import Series
from semstan.numerics.series.stationary import stationary

SINGLE = {
    "second order": "y ~ lag(y) + lag(y, 2)",
    "vector": "y + z ~ lag(y) + lag(z); y ~~ z",
    "concurrent": "y ~ lag(y); z ~ y + lag(z, 2); u ~ z + x",
    "factor": "f =~ y + z + u; f ~ lag(f); z ~~ u; y ~ lag(f)",
    "residual": "y ~ x + day; residual(y) ~ lag(residual(y))",
    "trend": "y ~ lag(y) + day + day:day; z ~ lag(y) + lag(day)",
}
RANDOM = {
    "nine effects": """level: 1
        y ~ rv("a")*lag(y) + rv("b")*lag(z); z ~ rv("c")*lag(y) + rv("d")*lag(z)
        y ~~ rv("vy")*y; z ~~ rv("vz")*z; f =~ 1*y + 1*z; f ~~ rv("vf")*f
        level: 2
        y ~~ z""",
    "loading and slope": 'level: 1\n f =~ y + rv("a")*z + u; f ~ rv("b")*lag(f) + w; u ~ rv("c")*x\n level: 2\n y ~ w',
    "without lags": 'level: 1\n y ~ rv("a")*x; y ~~ rv("v")*y + z\n level: 2\n y ~~ z',
}


@pytest.mark.parametrize("name", SINGLE)
def test_a_single_series_is_one_multivariate_normal(name):
    spec, dataset, values = read(SINGLE[name], diary("y z u", 1, 60), time="day")
    dense = Dense(spec, values, dataset, np.arange(len(dataset)))
    assert log_likelihood(spec, values, dataset).value == pytest.approx(dense.log_density(), rel=1e-7)

    each = pointwise(spec, values, dataset).value
    for row in (0, 7):
        others = dense.seen[dense.seen % dense.length != dense.at[row]]
        assert each[row] == pytest.approx(dense.log_density() - dense.log_density(others), rel=1e-5)

    nodes = [Node(name) for name in dense.names]
    found = latent_posterior(spec, values, dataset, nodes)[1]
    for place, node in enumerate(nodes):
        mean, cov = dense.smoothed(node.name)
        np.testing.assert_allclose(found.mean[:, place], mean[dense.at - RUN_IN], rtol=1e-6, atol=1e-6)
        np.testing.assert_allclose(found.variance[:, place], np.diag(cov)[dense.at - RUN_IN], atol=1e-7)


@pytest.mark.parametrize("name", RANDOM)
def test_the_density_given_a_persons_effects(name):
    time = {} if name == "without lags" else {"time": "day"}
    spec, dataset, values = read(RANDOM[name], diary("y z u", 3, 50, missing=0.06), cluster="id", **time)
    series, rng = Series(spec, dataset), np.random.default_rng(0)
    persons = np.array([2, 0, 2])
    effects = {node: rng.uniform(-0.3, 0.4, 3) for node in (*series.dynamic, *series.linear)}
    constant, score, precision = series.quadratic(lookup(values), {n: effects[n] for n in series.dynamic}, persons)
    for k, person in enumerate(persons[:2]):
        above, linear = {n.name: own[k] for n, own in effects.items()}, np.array([effects[n][k] for n in series.linear])
        dense = Dense(spec, values, dataset, np.flatnonzero(dataset.cluster == person), above)
        found = constant[k] + score[:, k] @ linear - linear @ precision[..., k] @ linear / 2
        assert found == pytest.approx(dense.log_density(), rel=1e-8)


def test_the_likelihood_is_given_a_covariate_that_is_unknown_at_skipped_occasions():
    text = "level: 1\n y ~ lag(y) + x + lag(x)\n level: 2\n y ~~ 0*y"
    spec, dataset, values = read(text, diary("y", 3, 20), {"y ~1 [between]": 0.3}, cluster="id", time="day")
    dense = Dense(spec, values, dataset, np.flatnonzero(dataset.cluster == 1), {"y": 0.3})
    expected = dense.log_density() - dense.log_density(np.intersect1d(dense.seen, dense.cells("x")))
    assert pointwise(spec, values, dataset).value[1] == pytest.approx(expected)


def test_the_cost_of_observed_series_is_free_of_their_length():
    text = "level: 1\n y ~ lag(y)\n level: 2\n y ~~ y"
    for days in (30, 600):
        spec, dataset, _ = read(text, diary("y", 3, days, missing=0), cluster="id", time="day")
        assert Series(spec, dataset).stretches.lengths.sum() == 3 * 7


def test_a_random_lag_and_a_mean_are_integrated():
    text = 'level: 1\n y ~ rv("phi")*lag(y)\n level: 2\n y ~~ 0*phi'
    given = {"phi ~~ phi": 0.01, "phi ~1": 0.2, "y ~1 [between]": 0.3, "y ~~ y [between]": 0.5}
    spec, dataset, values = read(text, diary("y", 4, 12), given, cluster="id", time="day")
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    terms = []
    for node in nodes:
        dense = Dense(spec, values, dataset, np.flatnonzero(dataset.cluster == 1), {"phi": 0.2 + 0.1 * node, "y": 0.3})
        dense.cov = dense.cov + 0.5
        terms.append(dense.log_density())
    expected = logsumexp(terms, b=weights / weights.sum())
    assert pointwise(spec, values, dataset, 1e-6).value[1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_a_tabulated_likelihood_agrees_with_quadrature():
    text = 'level: 1\n y ~ rv("a")*lag(y); y ~~ rv("v")*y + z; z ~~ rv("u")*z\n level: 2\n y ~~ a'
    given = {"a ~~ a": 0.03, "y ~~ a": 0.02, "v ~~ v": 0.2, "u ~~ u": 0.2}
    spec, dataset, values = read(text, diary("y z", 40, 20), given, cluster="id", time="day")
    many = values * np.exp(0.15 * np.random.default_rng(0).normal(size=(20, len(values))) * [r.free for r in spec.rows])
    found, exact = pointwise(spec, many, dataset, 1e-3), pointwise(spec, many[:2], dataset, 1e-4)
    assert found.error.mean() > 10 * exact.error.mean()
    np.testing.assert_allclose(found.value[:2], exact.value, atol=0.05)


@pytest.mark.slow
def test_a_tabulated_likelihood_owns_up_to_what_fixed_coefficients_cost_it():
    text = 'level: 1\n y ~ rv("a")*lag(y) + lag(z); y ~~ rv("v")*y + z; z ~~ rv("u")*z\n level: 2\n y ~~ a'
    given = {"a ~~ a": 0.03, "y ~~ a": 0.02, "v ~~ v": 0.2, "u ~~ u": 0.2}
    spec, dataset, values = read(text, diary("y z", 40, 20), given, cluster="id", time="day")
    moves = [row.free and row.level == 1 for row in spec.rows]
    many = values + 0.3 * np.random.default_rng(0).uniform(-1, 1, (20, len(values))) * moves
    found, exact = pointwise(spec, many, dataset, 1e-3), pointwise(spec, many[:4], dataset, 1e-4)
    assert np.std(found.value[:4] - exact.value) < 2.5 * found.error.mean()


def test_draws_of_states_have_the_posterior_covariances():
    spec, dataset, values = read(
        "f =~ y + z + u; f ~ lag(f)", diary("y z u", 1, 14, 0.4), {"f ~ lag(f)": 0.7}, time="day"
    )
    dense = Dense(spec, values, dataset, np.arange(len(dataset)))
    rng, many = np.random.default_rng(0), np.tile(values, (8000, 1))
    drawn = latent_posterior(spec, many, dataset, [Node("f")], rng)[1].draw[..., 0]
    mean, cov = dense.smoothed("f")
    rows = dense.at - RUN_IN
    np.testing.assert_allclose(drawn.mean(axis=0), mean[rows], atol=0.04)
    np.testing.assert_allclose(np.cov(drawn.T), cov[np.ix_(rows, rows)], atol=0.04)


@pytest.mark.parametrize("more", ["", "; u ~ y:z"])
def test_new_series_are_stationary_from_their_first_occasion(more):
    text = "y ~ lag(y) + lag(z, 2) + day; z ~ lag(z) + y" + more
    spec, dataset, values = read(
        text, diary("y z u", 1, 12), {"y ~ lag(y)": 0.5, "u ~ y:z": 0.0} if more else {"y ~ lag(y)": 0.5}, time="day"
    )
    linear, _, own = read(text.removesuffix(more), diary("y z u", 1, 12), time="day")
    own = [values[list(map(str, spec.rows)).index(str(row))] for row in linear.rows]
    dense = Dense(linear, own, dataset, np.arange(len(dataset)))
    columns = generate(spec, np.tile(values, (8000, 1)), dataset, np.random.default_rng(0)).columns
    drawn, cells = (
        np.hstack([columns["y"], columns["z"]]),
        np.r_[dense.cells("y")[dense.at], dense.cells("z")[dense.at]],
    )
    np.testing.assert_allclose(drawn.mean(axis=0), dense.mean[cells], atol=0.08)
    np.testing.assert_allclose(np.cov(drawn.T), dense.cov[np.ix_(cells, cells)], atol=0.15)


def test_new_ordinal_series_and_random_variances():
    frame = diary("z", 4, 10).assign(y=lambda own: np.arange(len(own)) % 3)
    text = 'level: 1\n y ~ lag(y); z ~~ rv("v")*z; z ~~ 0*y\n level: 2\n y ~~ z'
    given = {"y ~ lag(y)": 0.6, "y ~~ y [between]": 0.4, "v ~1": 1.0, "v ~~ v": 0.5}
    spec, dataset, values = read(text, frame, given, cluster="id", time="day", ordered=["y"])
    found = generate(spec, np.tile(values, (3000, 1)), dataset, np.random.default_rng(0))
    assert (found.columns["y"] == 1).mean() == pytest.approx(norm.cdf(-1 / np.sqrt(1 / 0.64 + 0.4)), abs=0.01)
    assert found.nodes[Node("z")].var() == pytest.approx(np.exp(1.25), rel=0.05)
    with pytest.raises(SemstanError, match="lags and the ordinal outcome y"):
        log_likelihood(spec, values, dataset)


def test_the_start_is_stationary_or_wide():
    rng = np.random.default_rng(0)
    for size in (1, 2, 3):
        transitions = rng.normal(size=(size, size, 40)) * 0.8 / np.sqrt(size)
        found = stationary(transitions, np.eye(size)[..., None])
        for k, own in enumerate(np.moveaxis(transitions, -1, 0)):
            r = np.abs(np.linalg.eigvals(own)).max() ** 2
            own = own * (np.sqrt((1 - 0.02**2 / (0.04 - (1 - r))) / r) if 1 - r < 0.02 else 1)
            np.testing.assert_allclose(found.cov[..., k], solve_discrete_lyapunov(own, np.eye(size)), rtol=1e-7)
            np.testing.assert_allclose(found.reach[..., k], np.linalg.inv(np.eye(size) - own), rtol=1e-6, atol=1e-8)
