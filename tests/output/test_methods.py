"""The methods paragraph says what holds for each kind of fit, and nothing that doesn't."""

import numpy as np
import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise

import semstan

DATA = noise("x1 x2 x3 x y w")
FACTOR = "f =~ x1 + x2 + x3"
INCOMPLETE = DATA.assign(x=DATA.x.mask(DATA.index < 3), x1=DATA.x1.mask(DATA.index < 9))
ITEMS = DATA.assign(**{name: np.digitize(DATA[name], [-0.5, 0.5]) for name in ("x1", "x2", "x3")})
MOMENTS = semstan.Moments(SCHOOLS[["x1", "x2", "x3"]].cov(), 301)
RAN = {"thin": 1, "integration": ("exact",)}

CASES = {
    "plain": ((FACTOR, DATA), {}, ["factor model with 1 factor (f)", "9 free", "120 cases", "analytically"], "edited"),
    "incomplete": (
        (FACTOR + "; f ~ x", INCOMPLETE),
        {},
        ["12 missing values (2.5%, in 9 cases)", "Incomplete covariates (x)"],
        "No values were missing",
    ),
    "listwise": ((FACTOR, INCOMPLETE), {"missing": "listwise"}, ["111 cases, after excluding 9"], "at random"),
    "imputed": ((FACTOR, [DATA, DATA]), {}, ["2 imputed data sets", "2 chains of 10"], "No values were missing"),
    "moments": ((FACTOR, MOMENTS), {}, ["summary statistics of 301 cases"], "missing"),
    "prior": ((FACTOR, DATA), {"posterior": {"prior_only": True}}, ["describe the priors", "prior medians"], "fitted"),
    "edited priors": ((FACTOR, DATA), {"posterior": {"edited": "priors"}}, ["change its priors"], "defaults"),
    "edited likelihood": ((FACTOR, DATA), {"posterior": {"edited": "likelihood"}}, ["its code defines"], "integrated"),
    "old file": ((FACTOR, DATA), {"posterior": {"integration": None}}, ["does not record"], "analytically"),
    "approximate": (
        (FACTOR, ITEMS),
        {"ordered": True, "posterior": {"integration": ("exact", "propagation", "corrected"), "thin": 3}},
        ["all 3 indicators as ordinal", "expectation propagation", "corrected to match", "thinned by 3"],
        "quadrature",
    ),
    "free time scores": (
        ("i =~ 1*x1 + 1*x2 + 1*x3 + 1*y; s =~ 0*x1 + x2 + x3 + 1*y; x1 ~~ x2", DATA),
        {"kind": "growth"},
        ["set by fixed loadings.", "uniform for correlations", "LKJ(1) for correlation matrices"],
        "one loading",
    ),
    "own priors": (
        (FACTOR, DATA),
        {"priors": {"loadings": "normal(1, 0.5)", "f ~~ f": "gamma(1, 2)[prec]"}},
        ["normal(1, 0.5) for the loadings", "gamma(1, 2) on the precision", "other priors", "normal for intercepts"],
        "latent standard deviations",
    ),
    "groups": (
        (FACTOR, DATA),
        {"group": "g", "group_equal": ["loadings"], "identification": "standardized"},
        ["2 groups (a and b)", "loadings equal", "variance at 1 in the first group"],
        "equality constraint",
    ),
    "levels": (
        ("level: 1\ny ~ rv('s')*x\nlevel: 2\ny ~~ s", DATA),
        {"cluster": "c"},
        ["two-level", "in 12 clusters", "random coefficients (x → y)"],
        "factor",
    ),
    "shrinkage": (
        (TWO_FACTORS, SCHOOLS),
        {"cross_loadings": 0.1},
        ["6 cross-loadings, with normal(0, 0.1) priors on their standardized values"],
        "We specified",
    ),
}


@pytest.mark.parametrize(("arguments", "options", "said", "unsaid"), CASES.values(), ids=CASES)
def test_what_is_said_of_each_kind_of_fit(arguments, options, said, unsaid):
    text = made_up(*arguments, **options | {"posterior": RAN | options.get("posterior", {})}).methods()
    assert [words for words in said if words not in text] == [] and unsaid not in text


def test_only_a_run_that_converged_is_said_to():
    assert "met the criteria" in made_up(FACTOR, DATA, sd=0.01).methods()
    apart = made_up(FACTOR, DATA, {"f =~ x2": np.linspace(0.5, 1, 1000).reshape(4, 250)}, sd=0.01).methods()
    assert "not to be relied on" in apart and "met the criteria" not in apart


@pytest.mark.slow
def test_a_loaded_fit_has_the_same_paragraph_with_its_own_versions(tmp_path):
    fit = semstan.fit(FACTOR, SCHOOLS, chains=1, draws=20, thin=2, seed=1, priors={"f =~ x2": "normal(1, 1)"})
    fit.versions = fit.versions | {"semstan": "0.0.1"}
    fit.save(tmp_path / "fit.nc")
    text = semstan.load(tmp_path / "fit.nc").methods()
    assert text == fit.methods()
    assert all(words in text for words in ("semstan 0.0.1", "analytically", "thinned by 2", "normal(1, 1) for f → x2"))


def test_the_incomplete_covariate_is_named_wherever_it_stands():
    frame = noise("y first second")
    fit = made_up("y ~ first + second", frame.assign(second=frame.second.mask(frame.index < 5)), sd=0.1)
    assert "Incomplete covariates (second)" in str(fit.methods())
