"""A fit that was really sampled, from its summary to its saved file."""

import pandas as pd
import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS

import semstan


@pytest.fixture(scope="module")
def fit():
    return semstan.fit(TWO_FACTORS + "\nspeed =~ x7 + x8 + x9", SCHOOLS, seed=1, draws=500, progress=False)


def test_the_standardized_solution_is_near_maximum_likelihoods(fit):
    loadings = fit.estimates(standardized=True).query("op == '=~'")["median"]
    lavaan = [0.772, 0.424, 0.581, 0.852, 0.855, 0.838, 0.570, 0.723, 0.665]
    assert list(loadings) == pytest.approx(lavaan, abs=0.03)


def test_a_loaded_fit_gives_the_same_answers(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    again = semstan.load(tmp_path / "fit.nc")
    new = SCHOOLS.head(3).drop(columns="x1")
    for question in (
        lambda fit: fit.scores(draws=40),
        lambda fit: fit.predict(new, draws=40),
        lambda fit: fit.fit_indices(draws=40),
        lambda fit: fit.sensitivity(draws=400),
    ):
        pd.testing.assert_frame_equal(question(again), question(fit))
    assert repr(again.loo(draws=400)) == repr(fit.loo(draws=400))


def test_the_report_shows_the_fit_of_the_model(fit, tmp_path):
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "p = 0.00" in page and "BRMSEA" in page and f"{fit.fit_indices().loc['BCFI', 'median']:.3f}" in page
