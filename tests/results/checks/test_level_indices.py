"""Fit indices of random-intercept models and of products of observed variables, and SRMR, against lavaan 0.7-2."""

import numpy as np
import pytest
from dense_levels import Dense, at_random, schools, with_holes
from index_models import MODERATED, NORMAL, TWO_LEVELS, levels, pupils
from made_up_fits import SCHOOLS, made_up
from three_factors import quick_fit

import semstan
from semstan.results.checks.nested.group import NestedGroup
from semstan.results.checks.nested.likelihood import Level

# rmsea, cfi, tli, srmr
ONE_LEVEL = {
    "continuous": (0.0921, 0.9306, 0.8958, 0.0652),
    "scalar invariance": (0.1074, 0.8825, 0.8590, 0.0824),
    "covariates and missing values": (0.0674, 0.9359, 0.9039, 0.0524),
    "product": (0.1656, np.nan, np.nan, 0.0737),  # with the product as a variable that covaries with its factor
}
# rmsea, cfi, srmr_within, srmr_between; then the chi-square and df of each level with the other saturated
BY_LEVEL = {
    "wrong within": ((0.0777, 0.9429, 0.0479, 0.0498), (83.37, 9), (16.43, 8)),
    "wrong between": ((0.0689, 0.9551, 0.0195, 0.1272), (14.96, 8), (67.89, 9)),
    "with covariates": ((0.0800, 0.9078, 0.0428, 0.1165), (87.52, 14), (71.88, 14)),
    "with missing values": ((0.0801, 0.9065, 0.0494, 0.1256), (65.11, 9), (66.61, 14)),
}


def made_up_levels(within, between, data, **options):
    return made_up(levels(within, between), data, sd=0.01, draws=5, cluster="school", **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", NORMAL)
def test_one_level_has_lavaans_indices(name):
    (text, data, options), given = NORMAL[name], ~np.isnan(ONE_LEVEL[name])
    found = quick_fit(text, data, **options).fit_indices()["mean"].to_numpy()
    assert found[given] == pytest.approx(np.array(ONE_LEVEL[name])[given], abs=0.012)


@pytest.mark.slow
@pytest.mark.parametrize("name", TWO_LEVELS)
def test_each_level_has_the_chi_square_of_lavaans_partially_saturated_model(name):
    (within, between, missing), (whole, *each) = TWO_LEVELS[name], BY_LEVEL[name]
    table = quick_fit(levels(within, between), pupils(missing), cluster="school").fit_indices()
    assert table["mean"][["BRMSEA", "BCFI", "SRMR within", "SRMR between"]].to_list() == pytest.approx(whole, abs=0.01)
    for (level, figures), (chi_square, df), n in zip(table.attrs["levels"].items(), each, (804, 100), strict=True):
        assert figures["chi_square"] == pytest.approx(chi_square, abs=4) and abs(figures["df"] - df) < 1.5
        assert table.loc[f"BRMSEA {level}", "mean"] == pytest.approx(np.sqrt((chi_square / df - 1) / n), abs=0.025)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("with covariates", (1606.091, 1228.592, 272.045)), ("with missing values", (1304.707, 910.833, 281.835))],
)
def test_the_baselines_of_two_levels_are_lavaans(name, expected):
    within, between, missing = TWO_LEVELS[name]
    figures = made_up_levels(within, between, pupils(missing).assign(x=pupils().x - 10)).fit_indices().attrs
    found = [each["baseline_chi_square"] for each in (figures, *figures["levels"].values())]
    assert found == pytest.approx(expected, abs=0.02)


def test_the_two_level_likelihood_is_the_models_own():
    fit = made_up_levels("f =~ y1 + y2 + y3 + y4\nf ~ x + x:w", "h =~ y1 + y2 + y3 + z\nh ~ w", pupils(True))
    group, values = NestedGroup(fit.fitted.spec, 0, fit.fitted.datasets), fit.posterior.values[0, :2]
    implied = group.implied(values)
    ours = [group.data.evaluate(tuple(Level(own.slopes[k], own.cov[k]) for own in implied))[0] for k in (0, 1)]
    theirs = [fit.model.log_likelihood(fit.model.parameters.assign(est=own)) for own in values]
    assert ours[0] - ours[1] == pytest.approx(theirs[0] - theirs[1], rel=1e-6)


def test_the_likelihood_of_three_levels_is_the_models_own_and_has_its_gradient():
    text = "level: 1\n f =~ y1 + y2 + y3; y ~ f + x\nlevel: 2\n g =~ y1 + y2 + c1; g ~ z\nlevel: 3\n h =~ y1 + c1 + s1"
    spec, values, dataset = at_random(text, with_holes(schools(count=6), "y1", "c1", "y"), "school/class")
    group, rng = NestedGroup(spec, 0, [dataset]), np.random.default_rng(0)
    first, second = ([Level(own.slopes[k], own.cov[k]) for own in group.implied(values)] for k in (0, 1))
    (value, gradient), theirs = (
        group.data.evaluate(first, True),
        [Dense(spec, own, dataset).log_density() for own in values],
    )
    assert value - group.data.evaluate(second)[0] == pytest.approx(theirs[0] - theirs[1])
    for k, (slopes, cov) in enumerate(first):
        step = Level(1e-7 * rng.normal(size=slopes.shape), 1e-7 * np.cov(rng.normal(size=(len(cov), 3))))
        moved = [*first[:k], Level(slopes + step.slopes, cov + step.cov), *first[k + 1 :]]
        slope = sum(np.sum(one * other) for one, other in zip(step, gradient[k], strict=True))
        assert group.data.evaluate(moved)[0] - value == pytest.approx(slope, rel=1e-3)


@pytest.mark.slow
def test_misfit_shows_at_its_own_level_of_three():
    block, sizes = "level: {0}\n f{0} =~ {1}*y1 + {1}*y2 + {1}*y3 + {1}*y4\n", {"school": 4, "class": 6}
    residuals = "".join(f" y{k} ~~ 0.3*y{k}\n" for k in range(1, 5))
    population = "".join(block.format(k, 1) + residuals + " y1 ~~ 0.2*y2\n" * (k == 2) for k in (1, 2, 3))
    data = semstan.simulate(population, 100, cluster="school/class", cluster_size=sizes, seed=1)
    fit = quick_fit(
        "".join(f"level: {k}\n f{k} =~ y1 + y2 + y3 + y4\n" for k in (1, 2, 3)), data, cluster="school/class"
    )
    found = {level: own["chi_square"] for level, own in fit.fit_indices().attrs["levels"].items()}
    assert found["class"] > 20 > max(found["within"], found["school"])
    best = fit.modifications().iloc[0]
    assert best.level == 2 and {best.lhs, best.rhs} in ({"y1", "y2"}, {"y3", "y4"})


def test_a_saturated_level_has_only_an_srmr():
    table = made_up_levels("f =~ y1 + y2 + y3", "h =~ y1 + y2 + y3 + z", pupils()).fit_indices()
    assert "BRMSEA within" not in table.index and {"SRMR within", "BRMSEA between"} < set(table.index)
    assert "within level is saturated" in table.attrs["notes"][0]
    with pytest.raises(semstan.SemstanError, match="5 parameters for 5 means"):
        made_up_levels("y1 ~ x", "y1 ~ w", pupils()).fit_indices()


def test_a_product_is_saturated_by_predicting_only_what_comes_after_it():
    def log_variance(outcome, *predictors):
        design = np.column_stack([np.ones(301), *(SCHOOLS.eval(name) for name in predictors)])
        return np.log(np.linalg.lstsq(design, SCHOOLS[outcome])[1][0])

    given = ["x1", "x2", "x4", "x4 * x2", "x5"]
    stages = {"x4": given[:2], "x5": given[:4], "x6": given}
    expected = 301 * sum(log_variance(name) - log_variance(name, *own) for name, own in stages.items())
    figures = made_up(MODERATED, SCHOOLS, sd=0.001, draws=5).fit_indices().attrs
    assert (figures["baseline_chi_square"], figures["baseline_df"]) == pytest.approx((expected, 11))
