"""The conditional programs of time series and random variances."""

import numpy as np
import pytest
from conditional_zoo import (
    MANY,
    ONE,
    PROBIT,
    SERIES,
    agrees_with_the_oracle,
    blocks,
    conditional_programs,
    departure,
    diary,
    series_model,
)
from densities import nearby_values, stan_log_likelihood, stan_log_prior, target_of

import semstan
from semstan.ir.table import Node
from semstan.numerics.likelihood import log_likelihood

QUICK = ("one", "centred")
ALONE = diary((14,), (1, 6, 7))


@pytest.mark.parametrize("name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in SERIES])
def test_both_programs_have_the_density_of_the_oracle(name):
    agrees_with_the_oracle(series_model(name), rows=2)


@pytest.mark.slow
@pytest.mark.parametrize("text", ["y ~ lag(y) + day + day:day", "y ~ lag(y) + lag(y, 2) + day; z ~ lag(z) + lag(day)"])
def test_trends_and_the_edge_of_stationarity_agree_with_the_marginal_likelihood(text):
    model = semstan.Model(text, ALONE, **ONE)
    values = np.tile(model._problem.starts, (4, 1))
    values[:, [str(row) for row in model.spec.rows].index("y ~ lag(y)")] = 0.4, 0.995, 1.1, -1.3
    expected = log_likelihood(model.spec, values, model.dataset).value
    for program in conditional_programs(model):
        assert np.ptp(stan_log_likelihood(model, target_of(model, program=program), values) - expected) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("more", ["lag(y, 2) + lag(z) + day; z ~ lag(z)", "x + lag(y):x + lag(y):day"])
def test_the_start_in_vectors_over_series_is_that_of_the_printed_loop(more):
    model = semstan.Model(blocks(f'y ~ rv("phi")*lag(y) + {more}', "y ~~ y"), diary(), **MANY, form="conditional")
    targets = [target_of(model, program=program) for program in conditional_programs(model)]
    values = nearby_values(model, targets[0], distance=0.1)
    tuned, plain = (
        target.density([target.point(one, 0.7) for one in values]) - stan_log_prior(model, values, target.program)
        for target in targets
    )
    assert np.ptp(tuned - plain) < 1e-6


def test_the_states_of_an_autoregressive_factor_are_standard_normal_given_the_value_before():
    model = semstan.Model("f =~ y + z + gaps; f ~ 0.7*lag(f)", ALONE, **ONE)
    assert departure(model, conditional_programs(model)[0], slice(-14 - 1, -1)) < 1e-8


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("f =~ y + u; f ~ lag(f) + day", PROBIT),
        pytest.param("f =~ y + z; f ~ lag(f) + x", {"form": "conditional"}, marks=pytest.mark.slow),
        pytest.param("u ~ lag(u) + x", PROBIT, marks=pytest.mark.slow),
        pytest.param(
            "f =~ y + u; g =~ z + m; f ~ lag(f) + lag(f, 2) + day; g ~ lag(g) + lag(f)", PROBIT, marks=pytest.mark.slow
        ),
    ],
)
def test_the_sampled_coordinates_do_not_depend_on_where_the_covariates_have_their_zero(text, options):
    def gradient(frame):
        model = semstan.Model(blocks(text, "y ~~ y" if "y" in text else "u ~~ u"), frame, **MANY, **options)
        target = target_of(model, program=conditional_programs(model)[0])
        point = target.point(model._problem.starts)
        return target.engine.log_density_gradient(point + 0.1 * np.cos(np.arange(len(point))))[1]

    frame = diary((7, 6, 6, 7))
    far = frame.assign(day=frame.day + 2000, x=frame.x + 500, y=frame.y + 500)
    np.testing.assert_allclose(gradient(far), gradient(frame), rtol=0.01, atol=0.01)


@pytest.mark.parametrize(("name", "is_easy"), [("ordinal_factor", True), ("latent_response", False)])
def test_only_standardized_states_may_take_longer_steps(name, is_easy):
    assert conditional_programs(series_model(name))[0].likelihood.standardizes_states == is_easy


@pytest.mark.parametrize(
    ("text", "words"),
    [("c ~ lag(c)", "state =~ c; state ~ lag"), ("y ~ lag(y) + c; c ~ x", "Leave out its own equation")],
)
def test_counts_inside_the_dynamics_are_refused(text, words):
    with pytest.raises(semstan.SemstanError, match=words):
        semstan.Model(text, ALONE, **ONE, families={"c": "poisson"})


def test_a_latent_that_only_a_recursion_gives_is_refused():
    with pytest.raises(semstan.SemstanError, match="computed from its own past"):
        semstan.Model("e =~ 1*y; y ~~ 0*y; y ~ lag(e)", ALONE, **ONE, form="conditional")


@pytest.mark.slow
@pytest.mark.parametrize(("form", "tuned"), [("marginal", True), ("conditional", False)])
@pytest.mark.filterwarnings("ignore")
def test_a_fit_keeps_the_states_at_the_rows_of_the_data(form, tuned):
    frame = diary((6, 5, 7, 6), (1, 8))
    text = blocks("f =~ 1*y + 1*c; y ~~ 0.01*y; f ~ lag(f)", "c ~~ 0.1*c")
    model = semstan.Model(text, frame, **MANY, group="site", families={"c": "poisson"}, form=form)
    fit = model.sample(chains=1, draws=30, warmup=100, seed=1, tuned=tuned, target_accept=0.8)
    states = fit.fitted.posterior.latents[Node("f")].mean(axis=(0, 1))
    assert (frame.y - states).groupby(frame.site).std().max() < 0.1
