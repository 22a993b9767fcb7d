"""Bayes factors within one fit, against the ratios of closed forms."""

import numpy as np
import pytest
from exact_posteriors import Regression
from made_up_fits import made_up, noise

import semstan

NEAR, FAR = Regression(0.3, 0.2), Regression(0.3, 3.0, sd=2.0)
ROOT = np.sqrt(0.5)


@pytest.fixture(scope="module")
def near():
    return NEAR.fit("gap := a - b; ab := a*b")


def assert_matches(found, exact):
    print(f"{found.hypothesis}: {found.log_bf:.4f} ± {found.error:.4f}, exact {exact:.4f}")
    assert not found.bound and found.error < 0.1
    assert found.log_bf == pytest.approx(exact, abs=5 * found.error)


@pytest.mark.parametrize(("text", "span"), [("gap == 0", [(ROOT, ROOT)]), ("a == b & `y ~ w` == 0", [])])
def test_equalities_match_closed_forms(near, text, span):
    assert_matches(near.bayes_factor(text), NEAR.log_marginal(span) - NEAR.log_marginal())


def test_other_widths_of_the_prior_match_closed_forms(near):
    found = near.bayes_factor("b == 0")
    assert_matches(found, NEAR.log_marginal([(1, 0)]) - NEAR.log_marginal())
    exact = [NEAR.log_marginal([(1, 0)]) - NEAR.log_marginal(width=[1, width]) for width in (0.25, 0.5, 1, 2, 4)]
    assert found.table["log_bf"].to_numpy() == pytest.approx(exact, abs=0.05)
    assert ("evidence for b == 0" if exact[2] > 0 else "evidence against b == 0") in str(found)


def test_a_null_far_in_the_tail_is_still_accurate():
    exact = FAR.log_marginal([(1, 0)]) - FAR.log_marginal()
    assert exact < -60
    assert_matches(found := FAR.fit().bayes_factor("b == 0"), exact)
    assert "extreme evidence against b == 0" in str(found)


def test_a_one_sided_prior_can_be_tested_at_its_bound():
    share = (NEAR.draws(50_000)[:, 2] > 0).mean()
    exact = NEAR.log_marginal([(1, 0)]) - NEAR.log_marginal() - np.log(2 * share)
    assert_matches(NEAR.fit("b > 0", lambda a, b: b > 0).bayes_factor("b == 0"), exact)


def test_inequalities_are_held_against_the_model_and_their_complement(near):
    _, a, b, _ = NEAR.draws(50_000).T
    share, found = ((a > b) & (b > 0)).mean(), near.bayes_factor("a > b & b > 0")
    assert_matches(found, np.log(share * 8))
    assert_matches(found.against_complement, np.log(share / (1 - share) * 7))


def test_an_inequality_that_no_draw_obeys_gets_a_bound(near):
    found = near.bayes_factor("a < -1")
    assert found.bound == "at most" and "at least" in str(found) and found.bf < 0.01


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ab == 0", "not linear"),
        ("`y ~~ y` == 0", "on the boundary"),
        ("`y ~~ y` == 1", "depend on the scale"),
        ("a == 0 | b == 0", "Only inequalities can be joined"),
        ("a + b", "made of equalities"),
        ("a == 0 & a == 1", "contradicts itself"),
        ("a == a", "already settles"),
        ("`y ~~ y` > 0", "always holds"),
        ("c == 0", "no parameter or label called c"),
        (["a == 0"], "takes text"),
    ],
)
def test_what_cannot_be_tested_is_refused_by_name(near, text, message):
    with pytest.raises(semstan.SemstanError, match=message):
        near.bayes_factor(text)


@pytest.mark.parametrize(
    ("priors", "message"),
    [({}, r'priors=\{"b": "normal\(0, 0.\d\)"\}'), ({"b": "flat"}, "improper"), ({"b": "gamma(2, 1)"}, "density of 0")],
)
def test_the_tested_prior_must_be_stated_and_proper(priors, message):
    with pytest.raises(semstan.SemstanError, match=message):
        made_up("y ~ b*x", noise("x y"), sd=0.01, priors=priors).bayes_factor("b == 0")


def test_edited_priors_and_shrinkage_priors_are_refused():
    edited = made_up("y ~ b*x", noise("x y"), sd=0.01, priors={"b": "normal(0, 1)"}, posterior={"edited": "priors"})
    plain = made_up("y ~ b*x", noise("x y"), sd=0.01)
    for call in (edited.marginal_likelihood, lambda: edited.bayes_factor("b == 0"), lambda: plain.bayes_factor(edited)):
        with pytest.raises(semstan.SemstanError, match="edited program"):
            call()
    shrunk = made_up("f =~ a + b + c; g =~ x + y + z", noise("a b c x y z"), sd=0.01, cross_loadings=True)
    with pytest.raises(semstan.SemstanError, match="has a shrinkage prior"):
        shrunk.bayes_factor("`f =~ x` == 0")
