"""Weighted likelihoods, against repeated rows and against integrals written out by hand."""

import densities
import numpy as np
import pytest
from incomplete_categories import KINDS, with_categories
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm, poisson
from zoo import survey, zoo_arguments

import semstan
from semstan.numerics.likelihood import log_likelihood, pointwise

CLUSTERS = 10
BY_LEVEL = {"cluster": "school", "weights": {"within": "of_row", "between": "of_school"}}
MODERATED = {
    "moderated": ("f =~ x1 + l*x2 + x3\nx3 ~~ v*x3\nl + v :~ z", survey(["x2"], CLUSTERS), {}),
    "moderated_variance": ("y1 ~ z\ny1 ~~ v*y1\nv :~ z", survey((), CLUSTERS), {}),
}
QUICK = ("missing", "count_beside_missing", "product_observed", "moderated_variance", "regression categories")
SLOW = (
    *("cfa", "groups_covariates", "product", "graded", "graded_two_factors", "graded_covariates", "ordinal_twins"),
    *("item_bias", "probit_mediator", "moderated", "counts categories", "latent_square categories"),
)


def arguments(name):
    if name.endswith(" categories"):
        _, text, others, options = KINDS[name.split()[0]]
        return text, with_categories(others, CLUSTERS), options
    return MODERATED.get(name) or zoo_arguments(name, CLUSTERS)


def with_weights(frame):
    rng = np.random.default_rng(0)
    return frame.assign(of_row=rng.integers(1, 6, len(frame)), of_school=rng.lognormal(3, 0.7, CLUSTERS)[frame.school])


def nearby_values(model):
    return densities.nearby_values(model, densities.target_of(model, program=model._problem.program))


def assert_programs_give(model, values, expected):
    """Stan leaves out constants. The values must matter more than the error that passes."""
    programs = [one for one in (*densities.programs_of(model), model._problem.plain) if not one.plan.ignores_weights]
    assert programs[-1].is_plain
    for program in programs:
        orders = program.plan.orders
        target = densities.target_of(model, orders[min(5, len(orders) - 1)] if orders else None, program)
        limit = 1e-2 if program.plan.sites else 1e-3 if orders or program.plan.method == "pair" else 1e-7
        assert np.ptp(densities.stan_log_likelihood(model, target, values) - expected) < limit < np.ptp(expected) / 10


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_whole_weights_are_repeated_rows(name):
    text, frame, options = arguments(name)
    frame = with_weights(frame)
    model = semstan.Model(text, frame, weights="of_row", **options)
    values, dataset, copies = nearby_values(model), model.dataset, frame.of_row[model.dataset.index].to_numpy()
    repeated = dataset.unweighted.take(np.repeat(np.arange(len(dataset)), copies))
    expected = densities.numpy_log_likelihood(model, values, repeated, 1e-4) / copies.mean()
    assert densities.numpy_log_likelihood(model, values, dataset, 1e-4) == pytest.approx(expected, abs=1e-3)
    assert_programs_give(model, values, expected)


def test_sufficient_statistics_keep_the_weights():
    text, frame, _ = arguments("cfa")
    model = semstan.Model(text, with_weights(frame), weights="of_row")
    values = np.tile(model._problem.starts, (8, 1))
    expected = pointwise(model.spec, values, model.dataset).value @ model.dataset.weights
    assert log_likelihood(model.spec, values, model.dataset).value == pytest.approx(expected)


def by_hand(model, frame, values, log_density):
    """Of `y ~ z` with a random intercept and any random slope `s`, on a grid of those two."""
    named = {(row.lhs, row.op, row.rhs, row.level): value for row, value in zip(model.spec.rows, values, strict=True)}
    y, frame = model.spec.outcomes[0], frame.dropna(subset=model.spec.outcomes[0])
    effects = [y, "s"] if ("s", "~~", "s", 2) in named else [y]
    mean = [named[one, "~1", "", 2] for one in effects]
    cov = np.array([[named.get((a, "~~", b, 2), named.get((b, "~~", a, 2))) for a in effects] for b in effects])
    axis, step = np.linspace(-7, 7, 141, retstep=True)
    standard = np.stack(np.meshgrid(*[axis] * len(effects)), axis=-1).reshape(-1, len(effects))
    u = mean + standard @ np.linalg.cholesky(cov).T
    log_mass = multivariate_normal(np.zeros(len(effects))).logpdf(standard) + len(effects) * np.log(step)
    slope, total = u[:, 1:] if "s" in effects else named[y, "~", "z", 1], 0.0
    for _, rows in frame.groupby("school"):
        given = log_density(rows[y].to_numpy(), u[:, :1] + slope * rows.z.to_numpy(), named.get((y, "~~", y, 1)))
        total += rows.of_school.iloc[0] * logsumexp(log_mass + given @ (rows.of_row / rows.of_row.mean()).to_numpy())
    return total / frame.groupby("school").of_school.first().mean()


@pytest.mark.parametrize("within", ["y1 ~ z", 'y1 ~ rv("s")*z'])
def test_rows_are_weighted_inside_their_clusters_integral(within):
    frame = with_weights(survey(["y1"], CLUSTERS))
    model = semstan.Model(f"level: 1\n{within}\nlevel: 2\ny1 ~~ {'s' if 'rv' in within else 'y1'}", frame, **BY_LEVEL)
    values = nearby_values(model)
    expected = np.array([by_hand(model, frame, one, lambda y, mu, v: norm.logpdf(y, mu, v**0.5)) for one in values])
    assert log_likelihood(model.spec, values, model.dataset).value == pytest.approx(expected, abs=1e-6)
    assert_programs_give(model, values, expected)


def test_counts_in_clusters_have_the_weighted_likelihood_in_numpy():
    frame = with_weights(survey((), CLUSTERS))
    model = semstan.Model("level: 1\ncy1 ~ z\nlevel: 2\ncy1 ~~ cy1", frame, families={"cy1": "poisson"}, **BY_LEVEL)
    values = model._problem.starts
    expected = by_hand(model, frame, values, lambda y, mu, _: poisson.logpmf(y, np.exp(mu)))
    assert log_likelihood(model.spec, values, model.dataset).value == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["two_level_factors", "random_slopes_missing", "latent_slope_missing", "between categories"]
)
def test_two_level_programs_agree_with_numpy(name):
    text, frame, options = arguments(name)
    model = semstan.Model(text, with_weights(frame), **options | BY_LEVEL)
    values = nearby_values(model)
    assert_programs_give(model, values, densities.numpy_log_likelihood(model, values))


def test_the_scale_of_the_weights_changes_nothing():
    frame = with_weights(survey((), CLUSTERS))
    small, large = (semstan.Model("y1 ~ z", frame.assign(w=frame.of_row * by), weights="w") for by in (1e-3, 1e4))
    assert small.stan_code == large.stan_code
    assert small.stan_data["sampling_weight"] == pytest.approx(large.stan_data["sampling_weight"])
    assert "Sampling weights" in small.equations()


def test_a_program_that_samples_latents_has_no_weights_and_says_so():
    frame = with_weights(survey((), CLUSTERS))
    assert "WEIGHTS ARE NOT IN" in semstan.stan_code("f =~ x1 + x2 + x3", frame, weights="of_row", form="conditional")
    assert "sampling_weight" in semstan.stan_code("y1 ~ z", frame, weights="of_row", form="conditional")


def test_a_subsample_has_the_weighted_moments():
    from semstan.data.subsample import Population

    frame = survey((), 400)
    model = semstan.Model("y1 ~ z", frame.assign(w=np.exp(0.6 * frame.y1)), weights="w")
    part = Population(model.spec, model.dataset, 1).subsample(300, np.random.default_rng(0))
    weights = part.dataset.weights * np.array([one.weight for one in part.strata])[part.stratum]
    assert weights.sum() == pytest.approx(len(frame), rel=0.02)
    assert weights @ part.dataset.values / weights.sum() == pytest.approx(model.dataset.sample.mean, abs=0.03)
