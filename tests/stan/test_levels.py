"""The programs for three or more levels, against one multivariate normal density of all the data."""

import numpy as np
import pytest
from dense_levels import Dense
from densities import nearby_values, stan_log_likelihood, target_of
from level_zoo import ALONE, CROSSED, FACTORS, LEVEL_ZOO, NESTED, blocks, level_model, pupils

import semstan
from semstan.inference.mode import hessian_at
from semstan.stan.levels import sparse

QUICK = ("three_factors", "outcomes_above", "level_groups", "crossed_slopes")


def cases(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


def assert_exact(model, program=None):
    """Stan leaves out constants, so only differences between points can be compared."""
    target = target_of(model, program=program)
    values = nearby_values(model, target, distance=0.1, added_variance=0.1)
    expected = np.array([Dense(model.spec, one, model.dataset).log_density() for one in values])
    assert np.ptp(expected) > 0.01
    assert np.ptp(stan_log_likelihood(model, target, values) - expected) < 1e-5
    return target


@pytest.mark.parametrize("name", cases(LEVEL_ZOO, QUICK))
def test_the_tuned_program_computes_the_likelihood(name):
    model = level_model(name)
    assert model.plan.method == "levels" and bool(model.plan.sampled) == model.spec.is_crossed
    assert_exact(model)


@pytest.mark.parametrize("of_a_piece", [0, 100])
@pytest.mark.parametrize("name", cases(["nested_and_crossed", "level_groups", "three_factors"], ["nested_and_crossed"]))
def test_sums_that_are_stored_as_sparse_matrices(name, of_a_piece, monkeypatch):
    """Without a cost for pieces a row is cut into many, and with a high one it stays whole."""
    for constant, value in {"OF_A_PRODUCT": -1e6, "OF_A_PIECE": of_a_piece}.items():
        monkeypatch.setattr(sparse, constant, value)
    data = assert_exact(level_model(name)).data
    assert all(np.all(value) for name, value in data.items() if "_stored" in name)


@pytest.mark.parametrize(
    "name", cases(["three_levels", "slope_of_slope", "skipped_level", "four_level_slopes"], ["four_level_slopes"])
)
def test_one_outcome_in_nested_levels_prints_as_a_multivariate_normal(name):
    model = level_model(name)
    assert "y1[first:last] ~ multi_normal(mu[first:last], Sigma);" in model.stan_code
    assert_exact(model, model._problem.plain)


@pytest.mark.slow
def test_twelve_outcomes_whose_patterns_are_inverted_one_at_a_time():
    frame, rng = pupils(schools=4), np.random.default_rng(0)
    items = {
        f"i{item}": (frame.y1 + rng.normal(size=len(frame))).mask(rng.random(len(frame)) < 0.1) for item in range(12)
    }
    text = blocks(*(f"{factor} =~ {' + '.join(items)}" for factor in "fgh"))
    assert_exact(semstan.Model(text, frame.assign(**items), cluster=NESTED))


def test_the_levels_with_the_most_effects_are_integrated_out():
    for cluster in (CROSSED, CROSSED[::-1]):
        model = semstan.Model(blocks("y1 ~ x", ALONE, ALONE), pupils(), cluster=cluster)
        assert [model.spec.level_name(node.level) for node in model.plan.sampled] == ["rater"]
        assert "none, since levels are crossed" in repr(model.plan)


@pytest.mark.parametrize(
    "texts",
    [
        (FACTORS[0] + '\nz ~ rv("s")*f', "z ~~ z", "z ~~ s"),  # a slope of a latent
        ('y1 ~ rv("s")*y2', "y1 ~ y2", "y1 ~~ s"),  # and of a within part
    ],
)
def test_a_product_of_unknowns_gets_the_conditional_plan(texts):
    assert semstan.Model(blocks(*texts), pupils(), cluster=NESTED).plan.method == "conditional"


def test_a_quadratic_in_calendar_years_keeps_its_digits():
    """Around the starts, a smooth density has second differences that agree with the Hessian's."""
    effects = "y1 ~~ s + t\ns ~~ t"
    text = blocks('y1 ~ rv("s")*year + rv("t")*year:year', effects, effects)
    model = semstan.Model(text, pupils(), cluster=NESTED)
    target = target_of(model)
    point, step = target.point(model._problem.starts), 1e-3 * np.random.default_rng(0).normal(size=len(target.units))
    heights = target.density(point + np.outer([-1, 0, 1], step * target.units))
    assert -np.diff(heights, 2)[0] == pytest.approx(step @ hessian_at(target, point) @ step, rel=0.02)


def test_sampled_effects_are_near_standard_normal_and_follow_the_intercept():
    """Effects that stood still would be about 3 SDs off once the intercept has moved by 1."""
    model = semstan.Model(blocks("y1 ~ x", ALONE, ALONE), pupils(schools=40), cluster=CROSSED)
    target, means = target_of(model), []
    for shift in (0, 1):
        point = target.point(
            model._problem.starts + shift * np.array([r.op == "~1" and r.free for r in model.spec.rows])
        )
        own, gradient = len(target.units), lambda at: target.engine.log_density_gradient(at)[1]
        precision = np.array([gradient(point) - gradient(point + step) for step in np.eye(len(point))[own:]])[:, own:]
        assert np.diag(precision) == pytest.approx(1, abs=0.3)
        means.append(np.linalg.solve(precision, gradient(point)[own:]))
    assert np.abs(means[0]).max() < 0.7 and np.abs(means[1] - means[0]).max() < 0.7
