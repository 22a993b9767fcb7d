"""Checks of a mixture that is right and of one that is wrong, and a comparison in which a class collapses."""

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up

import semstan

NAMES, GAPS, SHARE, ROWS = ["a", "b", "c", "d"], np.array([3.0, 3.0, -3.0, 2.0]), 0.3, 500
PROFILES = "class =~ a + b + c + d"


def profiles(correlation=0.0, seed=0):
    """`correlation` is that of a and d within a class, which the model leaves out."""
    rng, within = np.random.default_rng(seed), np.eye(4)
    within[0, 3] = within[3, 0] = correlation
    table = rng.multivariate_normal(np.zeros(4), within, ROWS) + np.outer(rng.random(ROWS) < SHARE, GAPS)
    return pd.DataFrame(table, columns=NAMES)


def test_residuals_are_against_the_mixture_s_own_correlations():
    values = {"class ~ 1": np.log(SHARE / (1 - SHARE))}
    values |= {f"{name} ~ 1 [class {k + 1}]": k * gap for name, gap in zip(NAMES, GAPS, strict=True) for k in (0, 1)}
    data, cov = profiles(-0.7), np.eye(4) + SHARE * (1 - SHARE) * np.outer(GAPS, GAPS)
    fit = made_up(PROFILES, data, values, sd=0.03, draws=25, classes=2)
    table, implied = fit.residuals(), cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    places = tuple(table[side].map(NAMES.index) for side in ("lhs", "rhs"))
    np.testing.assert_allclose(table["observed"], data.corr().to_numpy()[places])
    np.testing.assert_allclose(table["expected"], implied[places], atol=0.015)
    assert table.loc[0, ["lhs", "rhs"]].tolist() == ["a", "d"] and float(fit.ppp()) < 0.02


@pytest.mark.slow
def test_checks_pass_a_true_mixture_and_fail_a_wrong_one():
    options = {"classes": 2, "chains": 2, "draws": 300, "seed": 1}
    true, wrong = (semstan.fit(PROFILES, profiles(correlation), **options) for correlation in (0.0, -0.7))
    assert 0.1 < float(true.ppp()) < 0.9 and true.residuals()["residual"].abs().max() < 0.06
    assert true.residuals()["z"].abs().max() < 3
    worst = wrong.residuals().iloc[0]
    assert float(wrong.ppp()) < 0.02 and (worst["lhs"], worst["rhs"]) == ("a", "d") and worst["z"] < -5


@pytest.mark.slow
def test_a_number_of_classes_that_collapses_leaves_the_others_standing(tmp_path):
    data = pd.DataFrame(np.random.default_rng(0).normal(0, 1.5, (200, 2)).round(), columns=["a", "b"])
    data.loc[:79, "b"] = data["a"]
    options = {"class_varying": ["residuals", "residual.covariances"], "chains": 2, "draws": 300, "seed": 1}
    found = semstan.compare_classes("a ~~ b", data, classes=[1, 2], **options)
    assert list(found.fits) == [1] and found.table["parameters"].to_dict() == {1: 5, 2: 11}
    assert found.table["ppp"].isna().tolist() == [False, True] and not found.table["converged"][2]
    assert "With classes=2, a class shrinks" in str(found)
    semstan.write_table(found.table, tmp_path / "classes.csv")
    with pytest.raises(semstan.SemstanError, match="there is no posterior"):
        semstan.compare_classes("a ~~ b", data, classes=2, **options)
