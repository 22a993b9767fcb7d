import pytest
from spec_helpers import CFA, build, refusal, row, rows


def priors(spec, name):
    return [str(one.prior) for one in rows(spec, name)]


def test_the_most_specific_prior_wins():
    text = 'f =~ x1 + x2 + a*x3 + b*x4 + prior("normal(5, 1)")*x5'
    given = {"f =~ x4 [South]": 4, "f=~x4": 3, "f =~ x5": 3, "a": 2, "b": 2, "loadings": 1}
    spec = build(text.replace("b*", "c(b, d)*"), group="site", priors={k: f"normal({v}, 1)" for k, v in given.items()})
    means = [one.prior and one.prior.arguments[0] for one in spec.rows if one.op == "=~"]
    assert means == [None, 1, 2, 3, 5, None, 1, 2, 4, 5]
    assert all(one.prior is None for one in spec.rows if one.op != "=~")


def test_every_holder_of_a_parameter_carries_its_prior():
    spec = build('y ~ prior("cauchy(0, 2.5)")*a*x1 + a*x2')
    assert priors(spec, "a") == ["cauchy(0, 2.5)"] * 2


def test_the_sd_classes_mean_sd_unless_they_say_otherwise():
    spec = build(
        CFA, priors={"residual_sd": "exponential(1)", "latent_sd": "gamma(1, .5)[prec]", "correlations": "lkj(2)"}
    )
    expected = ["exponential(1)[sd]", "gamma(1, 0.5)[prec]", "lkj(2)"]
    assert [str(row(spec, name).prior) for name in ("x1 ~~ x1", "f ~~ f", "f ~~ g")] == expected


def test_a_prior_need_be_free_in_one_group_only():
    text = CFA + 'f ~~ prior("gamma(2, 2)[sd]")*f'
    spec = build(text, group="site", group_equal=["loadings"], identification="standardized")
    assert priors(spec, "f ~~ f") == ["None", "gamma(2, 2)[sd]"]


def test_hidden_rows_take_no_prior():
    spec = build("level: 1\ny ~ x + m\nlevel: 2\ny ~ x", cluster="id", priors={"regressions": "normal(0, 1)"})
    assert {(one.hidden, one.prior is None) for one in spec.rows if one.op == "~"} == {(True, True), (False, False)}


@pytest.mark.parametrize(
    ("key", "prior", "words"),
    [
        ("loadngs", "normal(0, 1)", "Did you mean loadings?"),
        ("f =~ x4", "normal(0, 1)", "no parameter or label"),
        ("f =~ x1", "normal(0, 1)", "matches no free parameter"),
        ("regressions", "normal(0, 1)", "matches no free parameter"),
        ("x1 ~~ x1", "gamma(1, 1)", "[sd]"),
        ("loadings", "gamma(1, 1)[sd]", "not a variance"),
        ("latent_sd", "inv_wishart(4)", "block of covariances"),
        ("loadings", "dnorm(0, 1)", "no distribution called dnorm"),
        ("loadings", "normal(0)", "normal(mean, sd)"),
        ("loadings", "normal(0, -1)", "sd must be positive"),
        ("loadings", "normal(0, 1e999)", "finite"),
        ("loadings", "normal(0, s)", "finite numbers"),
        ("loadings", "normal(0, 1); target += 1", "not valid"),
        ("loadings", "uniform(1, 1)", "lower end"),
        ("residual_sd", "gamma(1, 1)[variance]", "[sd], [var] or [prec]"),
        ("residual_sd", "uniform(-2, -1)", "allows none"),
        ("correlations", "uniform(1, 2)", "allows none"),
    ],
)
def test_refused_priors(key, prior, words):
    assert words in refusal(CFA, priors={key: prior})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('y ~ prior("normal(0, 1)")*a*x1 + prior("normal(0, 2)")*a*x2', "two priors"),
        ('f =~ prior("normal(1, 1)")*x1 + x2', "NA*"),
        ('y ~ prior("gamma(1, 1)")*upper(0)*x', "allows none"),
        ('y ~ prior("beta(2, 2)")*start(2)*x', "starts at 2"),
        ('y ~~ prior("uniform(0, 2)[sd]")*lower(4)*y', "allows none"),
        ('y ~~ prior("uniform(1, 2)[prec]")*start(1.5)*y', "between 0.5 and 1"),
        ("y ~ prior(normal(0, 1))*x", "in quotes"),
        ('y ~ prior("normal(0, 1)")*a*x1 + prior("normal(0, 1)")*b*x2; a == 2*b', "without a prior"),
    ],
)
def test_refused_inline_priors(text, words):
    assert words in refusal(text)
