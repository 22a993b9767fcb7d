"""Fit indices of ordinal items. They are centred on a least squares fit, so made-up draws will do."""

import numpy as np
import pandas as pd
import pytest
from index_models import ORDINAL
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up
from three_factors import quick_fit

from semstan.results.checks.chi_square import frames_of
from semstan.results.checks.polychoric.discrepancy import Discrepancy
from semstan.results.checks.polychoric.moments import sample_moments

# lavaan 0.7-2, with pairwise missing values: df, rmsea.robust, cfi.robust, tli.robust, srmr
LAVAAN = {
    "four categories": (24, 0.1088, 0.9130, 0.8694, 0.0670),
    "binary": (24, 0.1047, 0.9208, 0.8811, 0.0696),
    "one factor too few": (9, 0.1861, 0.8712, 0.7854, 0.1026),
    "logit": (24, 0.1088, 0.9130, 0.8694, 0.0670),  # of the probit model
    "groups": (48, 0.1081, 0.9058, 0.8588, 0.0743),
    "missing answers": (24, 0.1007, 0.9286, 0.8929, 0.0654),
    "structural": (24, 0.1158, 0.9014, 0.8521, 0.0820),
    "equal loadings": (26, 0.1053, 0.9116, 0.8776, 0.0678),
    "exploratory": (8, 0.0512, 0.9914, 0.9775, 0.0287),
    "mixed": (24, np.nan, np.nan, np.nan, 0.0625),
    "covariates": (36, np.nan, np.nan, np.nan, 0.0642),
}
SCALAR = {"group": "g", "group_equal": ["thresholds", "loadings", "intercepts"]}


def indices(text, data, **options):
    return made_up(text, data, **{"sd": 0.002, "draws": 6, "ordered": True} | options).fit_indices()


def one_factor(rows, items, cuts, loading=0.7, noise="standard_normal"):
    rng = np.random.default_rng(1)
    errors = getattr(rng, noise)(size=(rows, items))
    responses = loading * rng.normal(size=(rows, 1)) + np.sqrt(1 - loading**2) * errors / errors.std()
    frame = pd.DataFrame(np.digitize(responses + np.linspace(-1, 1, items), cuts)).add_prefix("y")
    return "f =~ " + " + ".join(frame.columns), frame.assign(g=np.arange(rows) % 2)


@pytest.mark.parametrize("name", ORDINAL)
def test_the_indices_are_lavaans_robust_ones(name):
    (text, data, options), (df, *expected) = ORDINAL[name], LAVAAN[name]
    table, given = indices(text, data, **options), ~np.isnan(expected)
    # With groups, lavaan takes the baseline's sampling error off once for each.
    margins = np.array([0.002, 0.012, 0.012, 0.001] if name == "groups" else [0.002] * 4)
    assert table.attrs["df"] == df and (np.abs(table["mean"] - expected) < margins)[given].all()


def test_of_continuous_outcomes_the_discrepancy_is_the_likelihood_ratio():
    fitted = made_up(TWO_FACTORS + "\nvisual ~ sex + x9", SCHOOLS, sd=0.01, draws=5).fitted
    frame = frames_of(fitted, None, 20)[0]
    sample = sample_moments(fitted.spec, frame.dataset, 0)
    implied, matrices = sample.layout.implied_with_correlations(frame.values[:1])
    discrepancy = Discrepancy(sample, implied[0], matrices[0])
    assert 301 * discrepancy.exact(implied) == pytest.approx(frame.chi_squares()[0, 0], rel=1e-4)
    assert 301 * discrepancy.baseline(sample.estimates)[0] == pytest.approx(frame.baseline_chi_square()[0], rel=1e-4)

    own = np.eye(6)
    own[*sample.layout.pairs] = sample.estimates[-15:]
    near = sample.estimates + 1e-3 * np.random.default_rng(0).normal(size=(3, len(sample.estimates)))
    discrepancy = Discrepancy(sample, sample.estimates, own + own.T - np.eye(6))
    assert discrepancy.quadratic(near) == pytest.approx(discrepancy.exact(near), rel=0.02)


@pytest.mark.parametrize(("link", "noise"), [("probit", "standard_normal"), ("logit", "logistic")])
def test_a_true_model_fits(link, noise):
    means = indices(*one_factor(3000, 6, [-1, 0, 1], noise=noise), link=link)["mean"]
    assert means["BRMSEA"] < 0.035 and means["BCFI"] > 0.99 and means["SRMR"] < 0.02


def test_a_polychoric_matrix_that_is_not_positive_definite_is_not_taken_for_misfit():
    text, frame = one_factor(150, 16, [0], loading=0.8)
    fitted = made_up(text, frame, ordered=True).fitted
    sample, matrix = sample_moments(fitted.spec, fitted.datasets[0], 0), np.eye(16)
    matrix[*sample.layout.pairs] = sample.estimates[16:]
    assert np.linalg.eigvalsh(matrix, "U").min() < 0
    table = indices(text, frame)
    assert table.attrs["chi_square"] < 1.4 * table.attrs["df"] and table.loc["BCFI", "mean"] > 0.9
    assert "not positive definite" in table.attrs["notes"][0] and "a true model" in table.attrs["notes"][1]


def test_unequal_thresholds_count_as_misfit():
    text, frame = one_factor(1200, 4, [-1, 0, 1])
    biased = frame.assign(y2=(frame.y2 + (frame.index % 4 == 1)).clip(0, 3))
    assert indices(text, frame, **SCALAR).loc["BRMSEA", "mean"] < 0.05
    assert indices(text, biased, **SCALAR).loc["BRMSEA", "mean"] > 0.08


def test_imputed_frames_may_differ_in_the_categories_that_a_group_has():
    text, frame = one_factor(400, 4, [-1, 0, 1])
    frame.loc[frame.g == 0, "y1"] = frame.y1.clip(0, 2)
    frames = [frame, frame.assign(y1=frame.y1.mask(frame.index == 0, 3))]
    pooled, alone = (indices(text, data, group="g", draws=10) for data in (frames, frame))
    assert pooled.attrs["df"] == alone.attrs["df"] == 4
    assert pooled.attrs["chi_square"] == pytest.approx(alone.attrs["chi_square"], abs=0.5)


@pytest.mark.slow
def test_answers_that_are_missing_because_of_others_are_not_taken_for_misfit():
    text, frame = one_factor(1500, 5, [-1, 0, 1])
    frame[["y0", "y1"]] = frame[["y0", "y1"]].mask(frame.y2 + frame.y3 > 3)
    table = quick_fit(text, frame, ordered=True, draws=200).fit_indices()
    assert table.attrs["chi_square"] < 4 * table.attrs["df"] and "filled in" in table.attrs["notes"][0]


@pytest.mark.slow
def test_a_prior_that_holds_parameters_gives_degrees_of_freedom_and_keeps_its_misfit():
    text, frame = one_factor(600, 5, [-1, 0, 1])
    table = quick_fit(text, frame, ordered=True, draws=200, priors={"loadings": "normal(0.3, 0.01)"}).fit_indices()
    assert table.attrs["df"] == pytest.approx(5 + 4, abs=0.5) and table.loc["BRMSEA", "mean"] > 0.1
