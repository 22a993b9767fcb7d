"""Integrands that are far from normal, or of many dimensions."""

import numpy as np
import pandas as pd
import pytest
from brute_force import by_grid, prepared, replicate, set_values, some_data, some_values
from made_up_fits import made_up, noise
from scipy import special, stats
from zoo import levels

from semstan.ir.table import Node
from semstan.numerics.latents import latent_posterior, plausible_values
from semstan.numerics.likelihood import log_likelihood, pointwise
from semstan.numerics.propagation import choice

LINE = np.linspace(-16, 16, 16001)[:, None]


def on_line(log_density):
    """The log integral, mean and variance of each column."""
    total = special.logsumexp(log_density, axis=0)
    weights = np.exp(log_density - total)
    mean = (weights * LINE).sum(axis=0)
    return total + np.log(LINE[1] - LINE[0]), mean, (weights * (LINE - mean) ** 2).sum(axis=0)


def assert_agrees(spec, values, dataset, node, log_density):
    log_integral, mean, variance = on_line(log_density)
    np.testing.assert_allclose(pointwise(spec, values, dataset, tolerance=1e-6).value, log_integral, atol=2e-5)
    posterior = latent_posterior(spec, values, dataset, [node])[1]
    np.testing.assert_array_less(np.abs(posterior.mean[:, 0] - mean), 2e-3 * np.sqrt(variance))
    np.testing.assert_allclose(posterior.variance[:, 0], variance, rtol=5e-3)


def square(x, y, noise):
    spec, dataset = prepared("X =~ x\nx ~~ 4*x\ny ~ X:X", pd.DataFrame({"x": x, "y": y}))
    values = set_values(spec, {"x ~1": 0, "y ~1": 0, "X ~~ X": 1, "y ~ X:X": 1, "y ~~ y": noise**2})
    density = stats.norm.logpdf(LINE) + stats.norm.logpdf(x, LINE, 2) + stats.norm.logpdf(y, LINE**2, noise)
    return spec, values, dataset, density


@pytest.mark.parametrize("noise", [1.0, 0.3])
def test_two_modes_and_outliers_of_a_square(noise):
    x, y = (axis.ravel() for axis in np.meshgrid([-9, -3, 0, 0.4, 1.5, 6], [-4, 0, 0.5, 1, 2, 4, 9, 25.0]))
    spec, values, dataset, density = square(x, y, noise)
    assert_agrees(spec, values, dataset, Node("X"), density)


def test_plausible_values_visit_both_modes_in_proportion():
    x, y = np.array([1.0, -0.5, 0.2]), np.array([4.0, 2.0, 0.3])
    spec, values, dataset, density = square(x, y, 0.5)
    drawn = plausible_values(spec, np.tile(values, (3000, 1)), dataset, None, np.random.default_rng(1))[Node("X")]
    below = np.exp(density - special.logsumexp(density, axis=0)).cumsum(axis=0)
    for row in range(3):
        assert stats.kstest(np.interp(drawn[:, row], LINE[:, 0], below[:, row]), "uniform").pvalue > 0.001


def test_huge_and_zero_counts():
    counts = np.array([[0, 0, 0], [1, 0, 2], [900, 2500, 1200], [0, 400, 0], [30000, 20000, 25000]])
    frame = pd.DataFrame(counts, columns=list("abc"))
    spec, dataset = prepared("f =~ a + 1*b + 1*c", frame, families=dict.fromkeys("abc", "poisson"))
    values = set_values(spec, {"a ~1": 2, "b ~1": 2, "c ~1": 2, "f ~~ f": 9})
    density = stats.norm.logpdf(LINE, 0, 3) + sum(stats.poisson.logpmf(n, np.exp(2 + LINE)) for n in counts.T)
    assert_agrees(spec, values, dataset, Node("f"), density)


def test_heavy_tailed_indicators_that_contradict_each_other():
    table = np.array([[0, 0.2, -0.1], [3, -3, 0], [4, 4.2, -1], [40, 0, 0.5], [6, 6, 6.5]])
    frame = pd.DataFrame(table, columns=list("abc"))
    spec, dataset = prepared("f =~ a + 1*b + 1*c", frame, families=dict.fromkeys("abc", "student_t"))
    stated = {t.format(n): v for n in "abc" for t, v in {"{} ~1": 0, "{0} ~~ {0}": 0.09, "{} | df": 3}.items()}
    density = stats.norm.logpdf(LINE) + sum(stats.t.logpdf(y, 3, LINE, 0.3) for y in table.T)
    assert_agrees(spec, set_values(spec, stated | {"f ~~ f": 1}), dataset, Node("f"), density)


def test_two_hundred_items_neither_underflow_nor_lose_accuracy():
    rng = np.random.default_rng(3)
    slopes, cuts, ability = rng.uniform(1, 2.5, 200), rng.normal(size=200), np.r_[-9, 9, rng.normal(size=18)]
    answers = rng.logistic(size=(20, 200)) + ability[:, None] * slopes > cuts
    answers[2:4] = np.arange(200) % 2 == [[0], [1]]
    names = [f"q{k}" for k in range(200)]
    options = {"ordered": True, "link": "logit", "identification": "standardized"}
    spec, dataset = prepared("f =~ " + " + ".join(names), pd.DataFrame(answers * 1, columns=names), **options)
    stated = {f"f =~ q{k}": slopes[k] for k in range(200)} | {f"q{k} | t1": cuts[k] for k in range(200)}
    predictor = LINE * slopes - cuts
    density = special.log_expit(-predictor).sum(axis=1, keepdims=True) + predictor @ answers.T + stats.norm.logpdf(LINE)
    assert_agrees(spec, set_values(spec, stated), dataset, Node("f"), density)


def test_a_negative_binomial_mixed_model_with_large_clusters():
    frame = some_data(600, normal="x", counts="n", clusters=3)
    frame["n"] = frame.n * 10**frame.cluster
    options = {"cluster": "cluster", "families": {"n": "negative_binomial"}}
    spec, dataset = prepared(levels("n ~ 0*x", "n ~~ n"), frame, **options)
    values = set_values(spec, {"n ~1 [between]": 0, "n ~~ n [between]": 4, "n | shape [within]": 2})
    counts = [frame.n[frame.cluster == name].value_counts() for name in dataset.unit_ids(2)]
    rows = [stats.nbinom.logpmf(own.index, 2, 2 / (2 + np.exp(LINE))) @ own.to_numpy() for own in counts]
    expected = on_line(np.transpose(rows) + stats.norm.logpdf(LINE, 0, 2))[0]
    np.testing.assert_allclose(pointwise(spec, values, dataset).value, expected, atol=1e-4)


def test_importance_sampling_is_within_its_stated_error(monkeypatch):
    """Five factors that correlate through one more, so that the answer takes only two dimensions."""
    items = {f"f{k}": [f"u{k}{j}" for j in "abc"] for k in range(5)}
    text = "".join(f"{factor} =~ {' + '.join(names)}\n" for factor, names in items.items())
    frame = some_data(60, ordinal=" ".join(name for names in items.values() for name in names))
    spec, dataset = prepared(text, frame, ordered=True)
    stated = {f"f{j} ~~ f{k}": 0.5 + 0.6 * (j == k) for k in range(5) for j in range(k + 1)}
    values = set_values(spec, stated)
    layered, same = prepared(text + "g =~ 1*f0 + 1*f1 + 1*f2 + 1*f3 + 1*f4", frame, ordered=True)
    named = {spec.row_name(row): v for row, v in zip(spec.rows, values, strict=True) if row.op in ("=~", "|")}
    layers = set_values(layered, named | {f"f{k} ~~ f{k}": 0.6 for k in range(5)} | {"g ~~ g": 0.5})
    exact, series = pointwise(layered, layers, same, tolerance=1e-8), pointwise(spec, values, dataset)
    np.testing.assert_array_less(np.abs(series.value - exact.value), np.minimum(series.error + 1e-8, 1e-5))
    monkeypatch.setattr(choice, "faster_sites", lambda *_: ())
    found = pointwise(spec, values, dataset)
    assert exact.error.max() < 1e-8 < found.error.min() <= found.error.max() <= 0.01
    assert 0.5 < np.sqrt(np.mean((found.value - exact.value) ** 2) / np.mean(found.error**2)) < 2
    np.testing.assert_array_equal(pointwise(spec, values, dataset).value, found.value)
    total = log_likelihood(spec, values, dataset, tolerance=1e-5)
    assert abs(total.value - exact.value.sum()) < 4 * total.error < 0.12
    nodes = [Node(factor) for factor in items]
    sampled, summed = latent_posterior(spec, values, dataset)[1], latent_posterior(layered, layers, same, nodes)[1]
    np.testing.assert_allclose(sampled.mean, summed.mean, atol=0.03)
    np.testing.assert_allclose(sampled.cov, summed.cov, atol=0.03)


GRIDS = {
    "three factors": "f =~ a + b\ng =~ c + d\nh =~ e + i",
    "cross-loading": "f =~ a + b\ng =~ c + d + b\nh =~ e + i",
    "bifactor": "g =~ a + b + c + d + e + i\nf =~ a + b + c\nh =~ d + e + i\ng ~~ 0*f + 0*h\nf ~~ 0*h",
    "independent factors": "f =~ a + b + c\ng =~ d + e + i\nf ~~ 0*g",
    "covariates": "f =~ a + b + c\ng =~ d + e + i + y\nf + g ~ x\na ~ dummy",
}


@pytest.mark.parametrize("text", GRIDS.values(), ids=GRIDS)
def test_a_grid_that_rows_share_agrees_with_a_plain_one(text):
    frame = some_data(24, ordinal="a b c d e i", normal="x y", missing="b e").assign(dummy=np.arange(24) % 2)
    spec, dataset = prepared(text, frame, ordered=list("abcdei"), link="logit")
    values = some_values(spec, coefficient=(0.8, 1.6))
    expected, moments = by_grid(spec, values, dataset)
    np.testing.assert_allclose(pointwise(spec, values, dataset).value, expected, atol=1e-4)
    posterior = latent_posterior(spec, values, dataset)[1]
    found = np.array([posterior.mean.T, posterior.variance.T]).swapaxes(0, 1)
    np.testing.assert_allclose(found, [moments[node] for node in posterior.nodes], atol=1e-3)


def test_factors_that_are_nearly_one_are_not_lost_between_the_nodes_of_a_grid():
    frame = some_data(30, ordinal="a b c d")
    spec, dataset = prepared("f =~ a + b\ng =~ c + d", frame, ordered=True)
    one, rows = prepared("f =~ a + b + 1*c + d", frame, ordered=True)
    cuts = {f"{name} | t{k}": k - 1.5 for name in "abcd" for k in (1, 2)} | {"f =~ b": 1, "f ~~ f": 1}
    values = set_values(spec, cuts | {"g =~ d": 1, "g ~~ g": 1, "f ~~ g": 0.99999})
    expected = pointwise(one, set_values(one, cuts | {"f =~ d": 1}), rows).value
    np.testing.assert_allclose(pointwise(spec, values, dataset).value, expected, atol=2e-4)


def test_random_loadings_are_sampled_within_their_stated_error():
    """Given its loadings a cluster's rows are normal, so a large plain sample of loadings is an answer."""
    within = 'f =~ a + rv("lb")*b + rv("lc")*c + rv("ld")*d + rv("le")*e'
    between = "\n".join(f"{name} ~~ 0*{name}" for name in "abcde")
    spec, design = prepared(levels(within, between), some_data(12, normal="a b c d e"), cluster="cluster")
    stated = {"f ~~ f [within]": 1} | {f"{n} ~~ {n} [within]": 0.5 for n in "abcde"}
    stated |= {spec.row_name(row): 0 for row in spec.rows if row.level == 2}
    stated |= {f"l{n} {op} [between]": v for n in "bcde" for op, v in (("~1", 0.8), (f"~~ l{n}", 0.1))}
    values = set_values(spec, stated)
    dataset = replicate(spec, values, design, np.random.default_rng(0))
    loadings = np.c_[np.ones(2**16), 0.8 + 0.1**0.5 * special.ndtri(stats.qmc.Sobol(4, seed=1).random(2**16))]
    y, size = dataset.columns(list("abcde")), 0.5 + (loadings**2).sum(axis=1, keepdims=True)
    rows = stats.norm.logpdf(y, 0, 0.5**0.5).sum(axis=1) + (loadings @ y.T) ** 2 / size - np.log(size / 0.5) / 2
    expected = [special.logsumexp(rows[:, dataset.cluster == k].sum(axis=1)) - 16 * np.log(2) for k in range(3)]
    found = pointwise(spec, values, dataset, tolerance=1e-5)
    np.testing.assert_array_less(np.abs(found.value - expected), 5 * found.error + 1e-3)


@pytest.mark.parametrize("options", [{"families": {"y": "poisson"}}, {"ordered": ["y"], "link": "logit"}])
def test_the_nodes_of_clusters_with_discrete_rows_follow_draws_that_are_far_apart(options):
    frame = noise("x y", rows=240)
    frame["y"] = (frame.y > 1 - frame.c / 4) * (1 + 9 * ("families" in options))
    fit = made_up('level: 1\ny ~ rv("s")*x\nlevel: 2\ns ~~ 0*y', frame, sd=0.3, draws=2, cluster="c", **options)
    spec, values, dataset = fit.model.spec, np.abs(fit.posterior.values[:, 0]), fit.model.datasets[0]
    alone = [pointwise(spec, own, dataset, 1e-8).value for own in values]
    assert pointwise(spec, values, dataset, 1e-3).value == pytest.approx(np.array(alone), abs=1e-3)
