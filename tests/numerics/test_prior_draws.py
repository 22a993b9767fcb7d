import numpy as np
import pytest
from scipy import stats

import semstan
from semstan.numerics.prior_draws import prior_draws
from semstan.simulation.population import Population

THREE = "f =~ x1 + x2 + x3"


def drawn(text, groups=(), count=4000, **options):
    spec = Population.read(text, options, groups, None, from_priors=True).spec
    values = prior_draws(spec, np.random.default_rng(1), count)
    return {spec.row_name(row): column for row, column in zip(spec.rows, values.T, strict=True)}


def follows(draws, law):
    return stats.kstest(draws, law.cdf).pvalue > 0.001


def correlation(values, one, other):
    return values[f"{one} ~~ {other}"] / np.sqrt(values[f"{one} ~~ {one}"] * values[f"{other} ~~ {other}"])


def test_each_prior_holds_on_its_stated_scale_and_within_its_bounds():
    priors = {"x1 ~~ x1": "gamma(3, 2)[prec]", "x2 ~~ x2": "lognormal(0, 1)[var]", "x3 ~~ x3": "normal(0, 2)[sd]"}
    priors |= {"loadings": "normal(0, 1)", "x1 ~~ x2": "beta(2, 5)"}
    values = drawn("f =~ x1 + lower(9)*x2 + upper(1)*x3; x1 ~~ x2; x2 ~~ upper(2)*x2", priors=priors)
    assert follows(1 / values["x1 ~~ x1"], stats.gamma(3, scale=0.5))
    assert follows(np.log(values["x2 ~~ x2"]), stats.truncnorm(-np.inf, np.log(2)))
    assert follows(np.sqrt(values["x3 ~~ x3"]), stats.halfnorm(scale=2))
    assert follows(values["f =~ x2"], stats.truncnorm(9, np.inf))
    assert follows(values["f =~ x3"], stats.truncnorm(-np.inf, 1))
    assert follows(correlation(values, "x1", "x2"), stats.beta(2, 5, loc=-1, scale=2))


def test_lkj_and_inverse_wishart_blocks_have_their_known_margins():
    text = "a ~~ b + c + d; b ~~ c + d; c ~~ d"
    values = drawn(text, priors={"correlations": "lkj(2)"})
    for pair in ("ab", "bc", "ad", "cd"):
        assert follows(correlation(values, *pair), stats.beta(3, 3, loc=-1, scale=2))
    values = drawn(text, priors={"correlations": "inv_wishart(5)"})
    assert follows(values["c ~~ c"], stats.invgamma(1, scale=0.5))
    assert follows(correlation(values, "b", "d"), stats.uniform(-1, 2))


def test_a_chain_of_covariances_is_truncated_to_what_is_possible():
    values = drawn("a ~~ b; b ~~ c")  # uniform on the unit disc
    assert follows(correlation(values, "a", "b") ** 2 + correlation(values, "b", "c") ** 2, stats.uniform())


def test_thresholds_are_in_order_under_one_prior_or_several():
    values = drawn("u | " + " + ".join(f"t{k}" for k in range(1, 16)), priors={"thresholds": "normal(0, 1)"})
    assert follows(stats.norm.cdf(values["u | t4"]), stats.beta(4, 12))
    values = drawn("u | t1 + t2", priors={"u | t1": "normal(0, 1)", "u | t2": "normal(1, 1)"})
    assert follows(values["u | t2"] - values["u | t1"], stats.truncnorm(-(0.5**0.5), np.inf, 1, 2**0.5))


def test_an_open_sign_makes_the_first_loading_positive():
    values = drawn(THREE, identification="standardized", priors={"loadings": "normal(0, 1)"})
    assert follows(values["f =~ x1"], stats.halfnorm()) and follows(values["f =~ x2"], stats.norm())
    values = drawn(THREE, identification="standardized", priors={"loadings": "normal(1, 1)"})
    assert follows(values["f =~ x1"], stats.truncnorm(-1, np.inf, 1)) and follows(values["f =~ x2"], stats.norm(1))


def test_constraints_condition_the_prior():
    values = drawn(THREE, identification="effects", priors={"loadings": "normal(1, 1)"})
    assert all(follows(values[f"f =~ x{k}"], stats.norm(1, (2 / 3) ** 0.5)) for k in (1, 2, 3))


def test_similar_parameters_differ_little():
    values = drawn("y ~ 1", ("a", "b"), group_similar={"intercepts": 0.5}, priors={"intercepts": "normal(0, 1)"})
    assert follows(values["y ~1 [a]"] - values["y ~1 [b]"], stats.norm(0, (4 + 0.5) ** -0.5))
    assert follows(values["y ~1 [a]"] + values["y ~1 [b]"], stats.norm(0, 2**0.5))


def test_priors_that_contradict_the_model_are_named():
    with pytest.raises(semstan.SemstanError, match=r"u \| t1, u \| t2 almost never"):
        drawn("u | t1 + t2", count=1, priors={"u | t1": "uniform(1, 2)", "u | t2": "uniform(-2, -1)"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a ~~ r*b; c ~~ r*d", {"priors": {"r": "beta(3, 2)", "residual_sd": "gamma(20, 20)"}}),
        ("f =~ u + v + w; u | t1 + t2 + t3; v ~~ w; g =~ a + b + c", {"priors": {"f ~~ g": "lkj(3)"}}),
        (THREE, {"identification": "effects", "priors": {"loadings": "gamma(4, 4)"}}),
    ],
)
def test_stan_draws_from_the_same_prior(text, options):
    options["priors"].setdefault("residual_sd", "gamma(20, 20)")
    ours = drawn(text, **options)
    model = semstan.Model(text, **options)
    fit = model.sample(prior_only=True, seed=1, chains=2, thin=5, target_accept=0.95)
    names = [name for name, column in ours.items() if np.ptp(column)]
    assert min(stats.ks_2samp(ours[name], fit.draws(name)).pvalue for name in names) > 0.001 / len(names)
