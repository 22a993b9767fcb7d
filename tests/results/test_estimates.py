import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise

from semstan import SemstanError

MEDIATION = "x2 ~ a*x1\nx3 ~ b*x2 + c*x1\nab := a*b"


@pytest.fixture(scope="module")
def mediation():
    return made_up(MEDIATION, SCHOOLS, {"a": 0.15, "b": 0.15}, sd=0.1, draws=1000)


def test_estimates_are_the_parameter_table_with_a_posterior(mediation):
    table, parameters = mediation.estimates(prob=0.8), mediation.model.parameters
    assert list(table) == [*parameters, "mean", "median", "sd", "lower", "upper", "r_hat", "ess_bulk", "ess_tail"]
    assert table[list(parameters)].equals(parameters)
    a, row = mediation.draws("a"), table.set_index("label").loc["a"]
    expected = [a.mean(), np.median(a), a.std(ddof=1), *np.quantile(a, [0.1, 0.9])]
    assert list(row[["mean", "median", "sd", "lower", "upper"]]) == pytest.approx(expected)


def test_a_defined_parameter_is_computed_per_draw_with_diagnostics(mediation):
    np.testing.assert_array_equal(mediation.draws("ab"), mediation.draws("a") * mediation.draws("b"))
    row = mediation.estimates().iloc[-1]
    assert row.upper - row["median"] > 1.5 * (row["median"] - row.lower)
    assert row.r_hat < 1.01 and row.ess_bulk > 3000


def test_a_fixed_row_has_its_value_and_no_diagnostics():
    row = made_up("f =~ 0.1*x1 + x2 + x3", SCHOOLS, sd=0.01).estimates().iloc[0]
    assert list(row[["mean", "median", "sd", "lower", "upper"]]) == [0.1, 0.1, 0, 0.1, 0.1]
    assert row[["r_hat", "ess_bulk", "ess_tail"]].isna().all()


def test_the_mode_comes_on_request(mediation):
    assert mediation.estimates(mode=True)["mode"].iloc[-1] == pytest.approx(0.15**2)
    standardized = mediation.estimates(standardized=True, mode=True).set_index("label")
    variance = SCHOOLS.x1.var(ddof=0)
    assert standardized["mode"]["a"] == pytest.approx(0.15 * np.sqrt(variance / (0.15**2 * variance + 1)))
    with pytest.raises(SemstanError, match="no posterior mode"):
        made_up(MEDIATION, SCHOOLS, posterior={"mode": None}).estimates(mode=True)


@pytest.mark.parametrize("prob", [95, 0, 1, "0.9", None, float("nan")])
def test_a_probability_outside_0_and_1_is_refused(mediation, prob):
    with pytest.raises(SemstanError, match="between 0 and 1"):
        mediation.summary(prob=prob)


def test_the_model_of_an_incomplete_covariate_is_never_shown():
    data = noise("x y")
    data.loc[:9, "x"] = np.nan
    fit = made_up("y ~ x", data, sd=0.01)
    assert any(row.hidden for row in fit.model.spec.rows)
    assert set(fit.estimates().lhs) == set(fit.estimates(standardized=True).lhs) == set(fit.r_squared().name) == {"y"}
    assert "x ~~ x" not in fit.summary().split("Priors:")[0]
    assert "x ~~ x" not in fit.idata["posterior"].coords["variance"]
    with pytest.raises(SemstanError, match="no parameter"):
        fit.draws("x ~~ x")


def test_draws_are_found_by_any_spelling_and_are_the_callers_own(mediation):
    np.testing.assert_array_equal(mediation.draws("x2~x1"), mediation.draws("a"))
    mediation.draws("a")[:] = 0
    assert mediation.draws("a").any()
    with pytest.raises(SemstanError, match="Did you mean ab"):
        mediation.draws("abb")


def test_a_name_that_differs_by_group_needs_its_group():
    fit = made_up(TWO_FACTORS, SCHOOLS, {"x1 ~1 [Pasteur]": 9.0}, sd=0.01, group="school", group_equal=["loadings"])
    assert fit.draws("x1 ~1 [Pasteur]").mean() == pytest.approx(9, abs=0.01)
    assert fit.draws("visual =~ x2").shape == (1000,)
    with pytest.raises(SemstanError, match=r"x1 ~1 \[Grant-White\]"):
        fit.draws("x1 ~1")


def test_probability_is_the_share_of_draws(mediation):
    a, b, c = map(mediation.draws, "abc")
    assert mediation.probability("ab > 0") == np.mean(a * b > 0)
    assert mediation.probability("a > b & abs(`x3 ~ x1`) < 0.4") == np.mean((a > b) & (abs(c) < 0.4))
    assert mediation.probability("0.1 < a < 0.2") == np.mean((a > 0.1) & (a < 0.2))
    assert mediation.probability("c > 0.35", standardized=True) == np.mean(mediation.draws("c", True) > 0.35)


@pytest.mark.parametrize("statement", ["ab", "a == b", "a & b", "d > 0", "sqrt(a) > 0", "print('a') > 0", "", 3])
def test_what_is_no_inequality_about_the_parameters_is_refused(mediation, statement):
    with pytest.raises(SemstanError):
        mediation.probability(statement)


@pytest.mark.slow
def test_a_plain_fit_from_the_command_line_imports_nothing_slow():
    code = """if True:
        import sys, semstan.cli
        semstan.cli.main(["fit", "f =~ x4 + x5 + x6", sys.argv[1], "--seed", "1"])
        sys.exit(sorted({"arviz_base", "xarray", "scipy", "matplotlib"} & set(sys.modules)) or 0)
    """
    scores = Path(__file__).parents[2] / "examples" / "data" / "holzinger_swineford.csv"
    done = subprocess.run([sys.executable, "-c", code, scores], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_results_import_nothing_slow_and_leave_the_process_able_to_sample():
    code = """if True:
        import sys, numpy, semstan.api.fit
        draws = numpy.random.default_rng(0).normal(size=(4, 500, 20))
        semstan.results.fitted.convergence(draws)
        print({"arviz_base", "xarray", "scipy", "matplotlib"} & set(sys.modules))
        semstan.fit("f =~ a + b + c", dict(zip("abc", draws[0].T + draws[1, :, 0])), draws=10, seed=1)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "set()\n")
