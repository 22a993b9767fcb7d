"""Nested and crossed levels, against one dense normal distribution and against brute force."""

from functools import cache

import numpy as np
import pytest
from dense_levels import Dense, at_random, schools, with_holes
from scipy import special, stats

from semstan.errors import SemstanError
from semstan.numerics import left_out
from semstan.numerics.covariates import covariate_model
from semstan.numerics.generation import generate
from semstan.numerics.latents import latent_posterior, plausible_values
from semstan.numerics.levels import crossed
from semstan.numerics.likelihood import log_likelihood, pointwise

NESTED, CROSSED, BOTH = "school/class", ["room", "rater"], ["school/class", "rater"]
FACTORS = """
level: 1
  f =~ y1 + y2 + y3
  f ~ x
level: 2
  fc =~ y1 + y2 + y3 + c1 + c2
  fc ~ rv("t")*z
  y1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3
level: 3
  fs =~ y1 + y2 + c1
  s1 ~ fs + t + w
"""
SLOPES = 'level: 1\n y ~ rv("s")*x + rv("t")*m\n m ~ x\nlevel: 2\n y + s ~ z\n y ~~ s\nlevel: 3\n y ~~ s + t'
SPLIT = "level: 1\n y ~ x + m\nlevel: 2\n y ~ x + z\nlevel: 3\n y ~ x"
INTERCEPTS = "level: 1\n y ~ x\nlevel: 2\n y ~~ y\nlevel: 3\n y ~~ y"
RATED = 'level: 1\n y ~ rv("s")*x\nlevel: class\n y + c1 ~ z\nlevel: school\n y ~~ s\nlevel: rater\n y ~ r\n y ~~ s'
LINEAR = {
    "factors": (FACTORS, NESTED, ["y1", "y3", "c1", "c2"], {}),
    "slopes": (SLOPES, NESTED, ["y"], {}),
    "covariates": (SPLIT, NESTED, ["z", "m", "x"], {}),
    "groups": (INTERCEPTS, NESTED, [], {"group": "g"}),
    "a level without variance": (INTERCEPTS.replace("2\n y ~~ y", "2\n y ~~ 0*y"), NESTED, [], {}),
    "two levels": ('level: 1\n y ~ rv("s")*m + x\nlevel: 2\n y ~ x\n y ~~ s', "room", ["y"], {}),
    "crossed": (SLOPES.replace("y + s ~ z", "y ~ z"), CROSSED, ["y"], {}),
    "crossed covariates": (SPLIT, CROSSED, ["m", "z"], {}),
    "nested and crossed": (RATED, BOTH, ["c1"], {}),
}


@cache
def linear(name):
    text, cluster, holes, options = LINEAR[name]
    spec, values, dataset = at_random(text, with_holes(schools(), *holes), cluster, 8, **options)
    covariates = covariate_model(spec)
    return spec, values, dataset, Dense(spec, values[1], dataset), covariates.spec.outcomes if covariates else ()


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_model_is_one_normal_distribution(name):
    spec, values, dataset, dense, covariates = linear(name)
    wanted = dense.log_density() - dense.log_density(lambda name, _: name in covariates)
    values = values[:2] if spec.is_crossed else values
    assert log_likelihood(spec, values, dataset).value[1] == pytest.approx(wanted, abs=1e-7)
    mean, cov = dense.posterior()
    for own in latent_posterior(spec, values[1], dataset, spec.modelled_nodes).values():
        places = np.array([dense.places(node) for node in own.nodes]).T
        assert own.mean == pytest.approx(mean[places], abs=1e-7)
        assert own.cov == pytest.approx(cov[places[..., None], places[:, None]], abs=1e-7)
    for level in spec.level_numbers:
        found = left_out.left_out(spec, values[:2], dataset, level, 1e-3).value[1]
        assert found == pytest.approx(dense.left_out(level, covariates), abs=1e-6)


def test_crossed_levels_are_the_same_by_sparse_products_and_by_refitting(monkeypatch):
    spec, values, dataset, dense, _ = linear("nested and crossed")
    monkeypatch.setattr(crossed, "SPARSE", 0)
    monkeypatch.setattr(left_out, "ROW_COST", -1e9)
    for level in (1, 3, 4):
        assert left_out.left_out(spec, values[1:2], dataset, level, 1e-3).value[0] == pytest.approx(
            dense.left_out(level)
        )
    with pytest.raises(SemstanError, match="no independent units"):
        pointwise(spec, values, dataset)


@pytest.mark.parametrize("cluster", [NESTED, CROSSED])
def test_a_negative_variance_is_allowed_while_the_outcomes_have_a_density(cluster):
    spec, values, dataset = at_random(INTERCEPTS, schools(), cluster, 1)
    place = next(k for k, row in enumerate(spec.rows) if row.is_variance and row.level == 3)
    values[0, place] = -0.01
    assert log_likelihood(spec, values[0], dataset).value == pytest.approx(
        Dense(spec, values[0], dataset).log_density()
    )
    values[0, place] = -5
    with pytest.raises(SemstanError, match="not positive definite"):
        log_likelihood(spec, values[0], dataset)


def _standardized(draws, mean, cov):
    sd = np.sqrt(np.diag(cov)) + 1e-4
    return np.abs((draws.mean(axis=0) - mean) / sd).max(), np.abs((np.cov(draws.T) - cov) / np.outer(sd, sd)).max()


@pytest.mark.parametrize("name", ["factors", "nested and crossed"])
def test_new_data_have_the_joint_distribution(name):
    spec, values, dataset, dense, _ = linear(name)
    columns = generate(spec, np.tile(values[1], (3000, 1)), dataset, np.random.default_rng(0)).columns
    draws = np.array([columns[name][:, row] for name, row in dense.cells]).T
    assert max(_standardized(draws, dense.sums @ dense.mean, dense.sums @ dense.cov @ dense.sums.T)) < 0.13


@pytest.mark.parametrize(("name", "count"), [("slopes", 3000), pytest.param("crossed", 300, marks=pytest.mark.slow)])
def test_plausible_values_are_joint_over_the_levels(name, count):
    spec, values, dataset, dense, _ = linear(name)
    drawn = plausible_values(
        spec, np.tile(values[1], (count, 1)), dataset, spec.modelled_nodes, np.random.default_rng(0)
    )
    (mean, cov), places = dense.posterior(), np.concatenate([dense.places(node) for node in drawn])
    assert (
        max(_standardized(np.hstack(list(drawn.values())), mean[places], cov[np.ix_(places, places)])) < 7 / count**0.5
    )


class BruteForce:
    """Many draws of all variables from the prior, and the log density of each observed value at each."""

    def __init__(self, spec, values, dataset, count):
        self.dense = dense = Dense(spec, values, dataset)
        sizes, axes = np.linalg.eigh(dense.cov)
        root = (axes * np.sqrt(sizes.clip(0)))[:, sizes > 1e-9]
        self.draws = dense.mean + special.ndtri(stats.qmc.Sobol(root.shape[1], seed=0).random(count)) @ root.T
        each = zip(dense.cells, dense.observed, dense.sums @ self.draws.T, strict=True)
        self.terms = np.array([self._density(spec, values, name, y, eta) for (name, _), y, eta in each])

    @staticmethod
    def _density(spec, values, name, y, eta):
        if spec.families[name] == "poisson":
            return y * eta - np.exp(eta) - special.gammaln(y + 1)
        cuts = [
            -np.inf,
            *(v for row, v in zip(spec.rows, values, strict=True) if row.is_threshold and row.lhs == name),
            np.inf,
        ]
        cdf = special.expit if spec.families[name] == "logit" else special.ndtr
        return np.log((cdf(cuts[int(y)] - eta) - cdf(cuts[int(y) - 1] - eta)).clip(1e-300))

    def log_integral(self, kept=slice(None)):
        return special.logsumexp(self.terms[kept].sum(axis=0)) - np.log(len(self.draws))


DISCRETE = {
    "counts": (INTERCEPTS.replace("y", "n"), NESTED, {"n": "poisson"}),
    "crossed": (INTERCEPTS.replace("y", "u"), CROSSED, {"u": "logit"}),
    "factors": (
        "level: 1\n f =~ u + 1*o\nlevel: 2\n g =~ u + 1*o + 1*b; u ~~ 0*u\nlevel: 3\n o ~~ o",
        NESTED,
        {"u": "logit", "o": "probit", "b": "logit"},
    ),
}


@pytest.mark.parametrize("name", ["counts", "crossed", pytest.param("factors", marks=pytest.mark.slow)])
def test_other_families_agree_with_brute_force(name):
    text, cluster, families = DISCRETE[name]
    spec, values, dataset = at_random(text, schools(), cluster, 1, families=families)
    dataset = dataset.take(np.flatnonzero(dataset.unit(2) < 3 if spec.is_crossed else dataset.unit(3) == 0))
    brute, found = (
        BruteForce(spec, values[0], dataset, 2 ** (19 if name == "factors" else 15)),
        log_likelihood(spec, values[0], dataset, 1e-5),
    )
    assert found.value == pytest.approx(brute.log_integral(), abs=0.02)
    assert 0 < found.error < 0.03
    weights = special.softmax(brute.terms.sum(axis=0))
    for own in latent_posterior(spec, values[0], dataset).values():
        draws = brute.draws[:, np.array([brute.dense.places(node) for node in own.nodes]).T]
        mean = np.tensordot(weights, draws, 1)
        assert own.mean == pytest.approx(mean, abs=0.04)
        assert np.sqrt(own.variance) == pytest.approx(np.sqrt(np.tensordot(weights, (draws - mean) ** 2, 1)), abs=0.04)
    for level in (1,) if spec.is_crossed else (1, 2):
        unit = np.array(
            [dataset.unit(level)[row] if spec.node(name).level <= level else -1 for name, row in brute.dense.cells]
        )
        wanted = [brute.log_integral() - brute.log_integral(unit != j) for j in range(unit.max() + 1)]
        assert left_out.left_out(spec, values, dataset, level, 1e-5).value[0] == pytest.approx(wanted, abs=0.04)


PRODUCTS = {
    "a random slope of a latent part": ('level: 1\n y ~ rv("s")*x\nlevel: 2\n y + s ~ x', "x"),
    "a latent part times a covariate": ("level: 1\n y ~ x\nlevel: 2\n y ~ x + z + x:z", "y"),
    "a square": ("level: 1\n y ~ x\nlevel: 2\n f =~ c1 + 1*c2; y + c1 ~ f:f", "c1"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_are_as_with_two_levels_if_schools_do_not_differ(name):
    text, frame = PRODUCTS[name][0], with_holes(schools(), PRODUCTS[name][1])
    spec, values, dataset = at_random(text, frame, "room", 1)
    deep, _, nested = at_random(text + "\nlevel: 3\n y ~~ 0*y", frame, NESTED, 1)
    known = {(str(row), min(row.level, 2)): value for row, value in zip(spec.rows, values[0], strict=True)}
    own = np.array([known[str(row), min(row.level, 2)] if row.free else row.value for row in deep.rows])
    found = log_likelihood(deep, own, nested, 9e-5)
    assert found.value == pytest.approx(log_likelihood(spec, values[0], dataset).value, abs=0.01 + 3 * found.error)
    assert found.error < 0.2
    nodes = [node for node in spec.modelled_nodes if node.level == 2 and node.name != "y"]
    two, three = (
        latent_posterior(*each, nodes, tolerance=9e-5)[2] for each in ((spec, values[0], dataset), (deep, own, nested))
    )
    assert three.mean == pytest.approx(two.mean, abs=0.03)
    assert three.variance == pytest.approx(two.variance, abs=0.03)


def test_a_product_without_a_residual_is_refused_by_name_above_the_rows():
    text = "level: 1\n y ~ x\nlevel: 2\n y ~ x + x:z; y ~~ 0*y\nlevel: 3\n y ~~ y"
    with pytest.raises(SemstanError, match="class level with no residual variance of y"):
        log_likelihood(*at_random(text, schools(), NESTED))
