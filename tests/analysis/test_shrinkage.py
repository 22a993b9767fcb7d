"""cross_loadings= and residual_covariances=: which rows they free, and which prior those get."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import semstan
from semstan.analysis.priors.shrinkage import CrossLoadings
from semstan.errors import SemstanError
from semstan.inference.target import Target
from semstan.ir.shared import shared
from semstan.numerics.prior_draws import prior_draws
from semstan.output.shrunk import Shrunk, shrunk_section

TWO = "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6"
BOTH = {"cross_loadings": True, "residual_covariances": True}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    factors = rng.normal(size=(120, 2)) + rng.normal(size=(120, 1))
    frame = pd.DataFrame(factors.repeat(3, axis=1) + rng.normal(size=(120, 6)), columns=[f"x{i}" for i in range(1, 7)])
    return frame.assign(age=2000 + 5 * factors[:, 0] + 9 * rng.normal(size=120), sex=[0, 1] * 60)


def freed(text, data=None, **options):
    return [str(row) for row in semstan.Model(text, data, **options).spec.rows if row.shrunk]


def test_only_what_is_omitted_is_freed():
    assert freed(TWO + "; f =~ x4 + 0*x5; x1 ~ g", cross_loadings=True) == ["f =~ x6", "g =~ x2", "g =~ x3"]
    pairs = freed("f =~ x1 + x2 + x3 + x4; x2 ~~ x1; x3 ~~ 0*x4", residual_covariances=0.05)
    assert pairs == ["x1 ~~ x3", "x1 ~~ x4", "x2 ~~ x3", "x2 ~~ x4"]


def test_a_class_of_priors_leaves_them_alone_and_each_set_has_one_line():
    priors = semstan.Model(
        TWO, priors={"loadings": "normal(1, 2)"}, cross_loadings=0.2, residual_covariances="student_t"
    )
    assert priors.priors.to_numpy()[:3, :2].tolist() == [
        ["6 cross-loadings", "normal(0, 0.2)[standardized]"],
        ["15 residual covariances", "student_t(3, 0, 0.05)[standardized]"],
        ["f =~ x2", "normal(1, 2)"],
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TWO, {"cross_loadings": "horseshoe"}, 'or "student_t"'),
        (TWO, {"cross_loadings": 2}, "from 0.001 to 0.35"),
        ("f =~ x1 + x2 + x3", {"cross_loadings": True}, "nothing to free"),
        (TWO, {"residual_covariances": True, "families": {"x1": "student_t"}}, "normal indicators, unlike x1"),
        (TWO + "; g ~ f + f:f", {"cross_loadings": True}, "SD of g, which has a product"),
        (TWO + "; x1 ~~ v*x1; v :~ sex", BOTH, "needs one standardized scale"),
        (TWO + "; f =~ NA*x1", BOTH, "f has no scale"),
        (TWO, {"cross_loadings": True, "group": "sex", "group_similar": {"loadings": 0.1}}, "in group_similar"),
    ],
)
def test_refusals(data, text, options, message):
    with pytest.raises(SemstanError, match=message):
        semstan.Model(text, data, **options)


def test_the_unit_is_the_items_sd_over_the_factors(data):
    model = semstan.Model(TWO + "; f ~ age; g ~ f", data, cross_loadings=True)
    names, values = [*map(str, model.spec.rows)], model._problem.starts
    at = dict(zip(names, values, strict=True))
    f = at["f ~~ f"] + at["f ~ age"] ** 2 * data.age.var(ddof=0)
    g = at["g ~~ g"] + at["g ~ f"] ** 2 * f
    unit = CrossLoadings(shared(model.spec)).units(values)[names.index("g =~ x2")]
    assert unit == pytest.approx(np.sqrt((at["f =~ x2"] ** 2 * f + at["x2 ~~ x2"]) / g), rel=0.005)


def test_prior_draws_have_the_stated_sd_on_the_standardized_scale(data):
    spec = semstan.Model(TWO, data.assign(x4=100 * data.x4 + 500), **BOTH).spec
    at = dict(zip(map(str, spec.rows), prior_draws(spec, np.random.default_rng(1), 3000).T, strict=True))
    loading = at["f =~ x4"] * np.sqrt(at["f ~~ f"] / (at["g ~~ g"] + at["x4 ~~ x4"]))
    correlation = at["x1 ~~ x4"] / np.sqrt(at["x1 ~~ x1"] * at["x4 ~~ x4"])
    assert [loading.std(), correlation.std()] == pytest.approx([0.1, 0.1], abs=0.007)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TWO + "; x1 ~~ prior('normal(0.2, 0.3)')*x4", BOTH),
        (TWO + "; x1 ~~ a*x4; x2 ~~ a*x5; x3 ~~ 0*x6", BOTH | {"form": "conditional"}),
        (TWO + "; g ~ f + age; x1 ~ age", {"cross_loadings": "student_t", "group": "sex"}),
        (TWO, {"cross_loadings": True, "group": "sex", "group_equal": ["loadings", "intercepts"]}),
    ],
)
def test_both_programs_take_the_units_that_numpy_does(data, text, options):
    problem = semstan.Model(text, data, **options)._problem
    small = np.array([0.01 * np.sin(row.parameter) if row.shrunk else 0 for row in problem.spec.rows])
    for program in (problem.program, problem.plain):
        target = Target(program, problem.datasets[0], problem.typical, None, 0)
        assert target.values(target.point(problem.starts + small)) == pytest.approx(problem.starts + small, rel=1e-6)


@pytest.mark.parametrize("written", ["", "; x1 ~~ 0*x4"])
def test_the_plain_programs_density_is_the_textbooks(data, written):
    """Along a line on which only the cross-loadings' and the residual correlations' own terms change."""
    items = data.filter(like="x").drop(columns="sex")
    problem = semstan.Model(TWO + written, data, identification="standardized", **BOTH)._problem
    rows, target = problem.spec.rows, Target(problem.plain, problem.datasets[0], problem.typical, None, 0)
    at = dict(zip(map(str, rows), problem.starts, strict=True))
    own = np.array([[at[f"{f} =~ {x}"] for f in "fg"] for x in items])
    psi, phi = np.sqrt([at[f"{x} ~~ {x}"] for x in items]), np.array([[1, at["f ~~ g"]], [at["f ~~ g"], 1]])
    place, found = [*map(str, rows)].index, []
    for z, r in ((0.02, 0.01), (0.25, -0.2)):
        loadings, theta, values = own.copy(), np.diag(psi**2), problem.starts.copy()
        values[place("g =~ x2")] = loadings[1, 1] = z * np.hypot(own[1, 0], psi[1])
        values[place("x1 ~~ x6")] = theta[0, 5] = theta[5, 0] = r * psi[0] * psi[5]
        normal = stats.multivariate_normal([at[f"{x} ~1"] for x in items], loadings @ phi @ loadings.T + theta)
        jacobian = np.log(1 - r**2) * (1 if written else 3)  # of a bounded number, or a corr_matrix[6]'s first column
        expected = normal.logpdf(items).sum() + stats.norm(0, 0.1).logpdf([z, r]).sum() + jacobian
        found.append(target.density(target.point(values)[None])[0] - expected)
    assert found[0] == pytest.approx(found[1], abs=1e-5)


def test_a_summary_lists_first_those_that_exclude_zero():
    rows = [Shrunk(["a"], False, 0.3), Shrunk(["b"], True, 0.1), Shrunk(["c"], True, -0.2)]
    assert shrunk_section("=~", [""], rows).blocks[1].rows == [["c"], ["b"], ["a"]]
    about, table = shrunk_section("=~", [""], rows + rows[:1] * 20).blocks
    assert table.rows == [["c"], ["b"]]
    assert "2 of the 23" in about.text
