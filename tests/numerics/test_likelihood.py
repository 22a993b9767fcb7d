from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from brute_force import by_grid, prepared, set_values, some_data, some_values
from model_kinds import KINDS, example
from scipy import stats
from zoo import levels

from semstan.errors import SemstanError
from semstan.numerics.covariates import covariate_model
from semstan.numerics.likelihood import log_likelihood, pointwise
from semstan.numerics.total import fill_hidden


@pytest.mark.parametrize("kind", KINDS)
def test_each_unit_agrees_with_a_plain_grid(kind):
    spec, values, dataset = example(kind)
    found = pointwise(spec, values, dataset, tolerance=1e-6)
    np.testing.assert_allclose(found.value, by_grid(spec, values, dataset)[0], atol=3e-6)
    assert (found.error < 1e-5).all()


@pytest.mark.parametrize("kind", ["product", "square", "two factors", "latent slope", "two-level items", "groups"])
def test_unlike_draws_get_the_answers_that_they_get_alone(kind):
    spec, _, dataset = example(kind, rows=40)
    wild = {"coefficient": (-1.5, 1.5), "variance": (0.2, 2.0), "other": (-0.15, 0.15)}
    draws = np.array([some_values(spec, seed, **wild) for seed in range(10)])
    alone = np.array([pointwise(spec, values, dataset, tolerance=1e-7).value for values in draws])
    together = pointwise(spec, draws.reshape(2, 5, -1), dataset, tolerance=1e-5)
    np.testing.assert_allclose(together.value, alone.reshape(2, 5, -1), atol=5e-5)
    np.testing.assert_allclose(log_likelihood(spec, draws, dataset).value, alone.sum(axis=1), atol=1e-4)


@pytest.mark.parametrize("share_missing", [0.0, 0.15, 0.7])
def test_rows_with_few_or_many_missing_values_have_their_normal_density(share_missing):
    names = [f"y{k}" for k in range(8)]
    frame = some_data(150, normal=" ".join(names))
    frame[names] = frame[names].mask(np.random.default_rng(1).random((150, 8)) < share_missing)
    spec, dataset = prepared("f =~ " + " + ".join(names), frame)
    draws = np.array([some_values(spec, seed) for seed in range(8)])
    value = {spec.row_name(row): number for row, number in zip(spec.rows, draws[3], strict=True)}
    loadings, mean, residual = (
        np.array([value[t.format(n)] for n in names]) for t in ("f =~ {}", "{} ~1", "{0} ~~ {0}")
    )
    cov = value["f ~~ f"] * np.outer(loadings, loadings) + np.diag(residual)
    rows = [(y[~np.isnan(y)], ~np.isnan(y)) for y in dataset.columns(names)]
    expected = [stats.multivariate_normal.logpdf(y, mean[seen], cov[seen][:, seen]) for y, seen in rows]
    found = pointwise(spec, draws, dataset)
    np.testing.assert_allclose(found.value[3], expected)
    assert not found.error.any()
    assert log_likelihood(spec, draws, dataset).value[3] == pytest.approx(sum(expected), abs=1e-8)


@pytest.mark.parametrize("between", [0.4, 0.0, -0.03])
def test_clusters_have_their_normal_density_whatever_the_sign_of_a_between_variance(between):
    frame = some_data(60, normal="x y", clusters=5)
    spec, dataset = prepared(levels('y ~ rv("s")*x', "y ~~ 0*s"), frame, cluster="cluster")
    stated = {"y ~~ y [between]": between, "y ~~ y [within]": 0.8, "s ~~ s [between]": 0.3, "s ~1 [between]": 0.5}
    values = set_values(spec, stated | {"y ~1 [between]": -0.2})
    expected = [
        stats.multivariate_normal.logpdf(y, 0.5 * x - 0.2, between + 0.3 * np.outer(x, x) + 0.8 * np.eye(len(x)))
        for x, y in (frame.loc[frame.cluster == name, ["x", "y"]].to_numpy().T for name in dataset.unit_ids(2))
    ]
    np.testing.assert_allclose(pointwise(spec, values, dataset).value, expected, atol=1e-7)
    np.testing.assert_allclose(pointwise(spec, np.tile(values, (8, 1)), dataset).value[5], expected, atol=1e-7)


def test_variances_that_no_distribution_has_give_no_likelihood():
    spec, dataset = prepared(levels("y ~ x", "y ~~ y"), some_data(60, normal="x y"), cluster="cluster")
    assert np.isnan(log_likelihood(spec, set_values(spec, {"y ~~ y [between]": -0.5}), dataset).value)
    with pytest.raises(SemstanError, match="not positive definite"):
        log_likelihood(spec, set_values(spec, {"y ~~ y [within]": -0.5}), dataset)


def test_a_single_indicator_in_a_product_is_its_observed_variable():
    frame = some_data(20, normal="x z1 z2 y")
    spec, dataset = prepared("X =~ x\nZ =~ z1 + z2\ny ~ X:Z + X:X", frame)
    stated = {"X ~~ X": 0.7, "X ~~ Z": 0.0, "Z ~~ Z": 0.6, "y ~ X:Z": 0.5, "y ~ X:X": 0.3, "x ~1": 0.0}
    shared = {name: 0.4 for name in ("Z =~ z2", "z1 ~1", "z2 ~1", "y ~1", "z1 ~~ z1", "z2 ~~ z2", "y ~~ y")}
    plain, columns = prepared("Z =~ z1 + z2\ny ~ x:Z + x:x", frame)
    expected = pointwise(plain, set_values(plain, shared | {"Z ~~ Z": 0.6, "y ~ x:Z": 0.5, "y ~ x:x": 0.3}), columns)
    found = pointwise(spec, set_values(spec, shared | stated), dataset)
    np.testing.assert_allclose(found.value, expected.value + stats.norm.logpdf(frame.x, 0, 0.7**0.5), atol=1e-6)


def test_a_column_in_other_units_changes_only_the_jacobian():
    spec, values, dataset = example("product")
    table = dataset.values.copy()
    table[:, dataset.names.index("y")] = 1e4 * dataset.column("y") + 5e6
    scaled = values * [1e4 ** (2 if row.is_variance else 1) if row.lhs == "y" else 1 for row in spec.rows]
    scaled += [5e6 * (row.lhs == "y" and row.op == "~1") for row in spec.rows]
    found = pointwise(spec, scaled, replace(dataset, values=table)).value
    np.testing.assert_allclose(found + np.log(1e4), pointwise(spec, values, dataset).value, atol=1e-8)


def test_an_outcome_that_a_group_leaves_out_does_not_count():
    frame = some_data(30, normal="a b c d")
    spec, dataset = prepared("group: even\nf =~ a + b + c + d\ngroup: odd\nf =~ a + b + c", frame, group="group")
    values = some_values(spec)
    odd = (frame.group == "odd").to_numpy()
    short, rows = prepared("f =~ a + b + c", frame[odd])
    named = {spec.row_name(row).removesuffix(" [odd]"): v for row, v in zip(spec.rows, values, strict=True)}
    own = np.array([named[short.row_name(row)] for row in short.rows])
    np.testing.assert_allclose(pointwise(spec, values, dataset).value[odd], pointwise(short, own, rows).value)


def test_the_likelihood_is_conditional_on_the_covariates_that_were_observed():
    frame = some_data(25, normal="x z y", missing="x")
    spec, dataset = prepared("y ~ x + z", frame)
    stated = {"y ~1": 0.1, "y ~ x": 0.5, "y ~ z": 0.3, "y ~~ y": 0.6, "x ~1": 0.2, "x ~ z": -0.4, "x ~~ x": 0.9}
    mean = 0.1 + 0.5 * frame.x.fillna(0.2 - 0.4 * frame.z) + 0.3 * frame.z
    expected = stats.norm.logpdf(frame.y, mean, np.sqrt(0.6 + 0.25 * 0.9 * frame.x.isna()))
    np.testing.assert_allclose(pointwise(spec, set_values(spec, stated), dataset).value, expected)


@pytest.mark.parametrize("missing", ["", "x w"])
def test_hidden_rows_are_filled_with_the_maximum_of_the_covariates_likelihood(missing):
    frame = some_data(120, normal="x z v y", between="w", missing=missing, clusters=15)
    frame[["x", "z"]] += 2 * np.random.default_rng(2).normal(size=(15, 2))[frame.cluster] + [2000, 0]
    frame["v"] = frame.v.mask(frame.index % 7 == 0) + np.random.default_rng(3).normal(size=15)[frame.cluster]
    spec, dataset = prepared(levels("y ~ x + z + v", "y ~ x + z + w"), frame, cluster="cluster")
    values = some_values(spec)
    filled, hidden = fill_hidden(spec, values, dataset), covariate_model(spec)
    np.testing.assert_array_equal(np.delete(filled, hidden.rows), np.delete(values, hidden.rows))
    plain = replace(hidden.spec, rows=tuple(replace(row, hidden=False) for row in hidden.spec.rows))
    steps = 5e-4 * np.eye(len(plain.rows))[[row.free for row in plain.rows]]
    best = filled[hidden.rows]
    assert (
        log_likelihood(plain, best + np.array([steps, -steps]), dataset).value
        < log_likelihood(plain, best, dataset).value
    ).all()


def test_new_rows_cannot_lack_a_count_that_predicts():
    frame = pd.DataFrame({"x": [0.1, 0.5, -1, 2], "n": [0, 3, 1, 2], "y": [1.0, 0, 2, 0.5]})
    spec, dataset = prepared("n ~ x\ny ~ n", frame, families={"n": "poisson"})
    table = dataset.values.copy()
    table[0, dataset.names.index("n")] = np.nan
    with pytest.raises(SemstanError, match="n predicts"):
        pointwise(spec, some_values(spec), replace(dataset, values=table))
