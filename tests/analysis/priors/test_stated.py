"""Flat, Wishart and multivariate normal priors: Stan's density and NumPy's draws, each against SciPy."""

import numpy as np
import pytest
from made_up_fits import noise
from scipy import stats
from spec_helpers import CFA, refusal

import semstan
from semstan.analysis.priors.density import log_prior
from semstan.inference.target import Target
from semstan.ir.shared import shared
from semstan.language.names import Names
from semstan.numerics.prior_draws import prior_draws

S = [[2, 0.5], [0.5, 1]]
NORMAL = f"multi_normal([0, 1], {S})"
DATA = noise("y z x1 x2 x3 x4 x5 x6")


def value(model, values, name):
    (index,) = Names(model.spec).select(name)
    return values[..., index]


def assert_stan_density(model, stated, log_density):
    """`stated` takes the table's values to all that has a prior; the Jacobian from Stan's coordinates is numerical."""
    problem = model._problem
    for plain in (False, True):
        target, gaps = Target(problem.prior_program(plain=plain), None, problem.typical), []
        for point in 0.5 * np.random.default_rng(0).normal(size=(3, target.engine.dimension)):
            steps = 1e-5 * np.eye(len(point))
            jacobian = (stated(target.values(point + steps)) - stated(target.values(point - steps))) / 2e-5
            values = target.values(point)
            expected = log_density(stated(values))
            stan = target.density(point[None])[0] - np.linalg.slogdet(jacobian)[1]
            gaps.append([stan - expected, log_prior(shared(model.spec), values) - expected])
        assert np.ptp(gaps, axis=0) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(("scale", "power"), [("sd", 0.5), ("var", 1), ("prec", -1)])
def test_a_flat_prior_is_flat_on_its_scale(scale, power):
    text = 'y ~ prior("flat()")*x1; z ~ 1; y ~~ z'
    priors = {"intercepts": "flat", "residual_sd": f"flat[{scale}]", "correlations": "flat"}
    model = semstan.Model(text, DATA, priors=priors)

    def stated(values):
        b, a, c, yy, zz, yz = (value(model, values, n) for n in ("y~x1", "y~1", "z~1", "y~~y", "z~~z", "y~~z"))
        return np.stack([b, a, c, yy**power, zz**power, yz / np.sqrt(yy * zz)], axis=-1)

    assert_stan_density(model, stated, lambda _: 0.0)


@pytest.mark.parametrize(
    ("family", "scale", "law"),
    [("inv_wishart", "", stats.invwishart), ("wishart", "", stats.wishart), ("wishart", "[prec]", stats.wishart)],
)
def test_a_wishart_prior_has_scipys_density_and_draws(family, scale, law):
    model = semstan.Model("y ~ 0*1; z ~ 0*1; y ~~ z", DATA, priors={"y ~~ z": f"{family}(6, {S}){scale}"})
    assert all(note.startswith("on the whole") and "matrix of (y, z)" in note for note in model.priors.note)

    def stated(values):
        cov = np.stack([value(model, values, name) for name in ("y~~y", "y~~z", "y~~z", "z~~z")], axis=-1)
        cov = cov.reshape(*cov.shape[:-1], 2, 2)
        return (np.linalg.inv(cov) if scale else cov)[..., [0, 0, 1], [0, 1, 1]]

    assert_stan_density(model, stated, lambda x: law(6, S).logpdf(x[[[0, 1], [1, 2]]]))
    ours, theirs = stated(prior_draws(model.spec, np.random.default_rng(0), 2000)), law(6, S).rvs(2000, 1)
    assert stats.ks_2samp(ours, theirs[:, [0, 0, 1], [0, 1, 1]]).pvalue.min() > 1e-4


def test_a_multivariate_normal_is_on_the_raw_values_in_the_keys_order_in_each_group():
    priors = {("y ~ x2", "y ~1"): NORMAL, "regressions": "flat"}
    model = semstan.Model("y ~ x1 + x2; y ~~ 1*y", DATA.assign(x2=DATA.x1 + DATA.x2 + 5), group="g", priors=priors)
    names = [f"{name} [{group}]" for group in "ab" for name in ("y ~ x2", "y ~1", "y ~ x1")]
    assert model.priors.set_index("parameter").note["y ~1 [b]"] == "number 2 of (y ~ x2 [b], y ~1 [b])"
    assert_stan_density(
        model,
        lambda values: np.stack([value(model, values, name) for name in names], axis=-1),
        lambda x: stats.multivariate_normal([0, 1], S).logpdf([x[:2], x[3:5]]).sum(),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"form": "conditional", "latent_covariance": "covariance"}, {"form": "conditional", "group": "g"}],
)
def test_stans_prior_draws_follow_the_stated_priors(options):
    priors = {"f =~ x2, h =~ x5": NORMAL, "f ~~ h": f"wishart(6, {S})[prec]", "x1 ~~ x4": f"wishart(6, {S})"}
    priors["x2 ~~ x2"] = "flat[var]"
    text = "f =~ x1 + x2 + x3; h =~ x4 + x5 + x6; x1 ~~ x4; x2 ~~ upper(2)*x2"
    fit = semstan.fit(text, DATA, priors=priors, prior_only=True, seed=1, progress=False, **options)
    place = " [b]" if "group" in options else ""
    laws = {
        "h =~ x5": stats.norm(1, 1),
        "f =~ x2": stats.norm(0, 2**0.5),
        "f ~~ f": stats.invgamma(2.5, scale=np.linalg.inv(S)[0, 0] / 2),
        "x1 ~~ x1": stats.gamma(3, scale=4),
        "x2 ~~ x2": stats.uniform(0, 2),
    }
    for name, law in laws.items():
        assert stats.kstest(fit.draws(name + place)[::8], law.cdf).pvalue > 1e-5, name


def test_draws_follow_a_multivariate_normal_and_a_bounded_flat_prior():
    priors = {"b2, b1": NORMAL, "y ~ x3": "flat"}
    model = semstan.Model("y ~ b1*x1 + b2*x2 + lower(1)*upper(3)*x3", priors=priors)
    values = prior_draws(model.spec, np.random.default_rng(0), 8000)
    drawn = np.array([value(model, values, name) for name in ("b2", "b1")])
    assert drawn.mean(axis=1) == pytest.approx([0, 1], abs=0.07)
    assert np.cov(drawn) == pytest.approx(np.array(S), abs=0.12)
    assert stats.kstest(value(model, values, "y ~ x3"), stats.uniform(1, 2).cdf).pvalue > 1e-4


def test_a_stated_scale_matrix_is_on_the_raw_growth_factors():
    text = "i =~ 1*x1 + 1*x2 + 1*x3 + 1*x4; s =~ 0*x1 + 1*x2 + 2*x3 + 3*x4"
    model = semstan.Model(text, DATA, kind="growth", priors={"i ~~ s": f"inv_wishart(4, {S})"})
    assert set(model.priors.set_index("parameter").prior[["i ~~ i", "s ~~ s", "i ~~ s"]]) == {f"inv_wishart(4, {S})"}


@pytest.mark.parametrize(
    ("key", "prior", "turns"),
    [
        ("a, b", f"multi_normal([0, 0], {S})", 1),
        ("a, b", NORMAL, 0),
        ("a, x1 ~1", f"multi_normal([0, 0], {S})", 0),  # the loading turns, and the intercept does not
        ("a, x1 ~1", "multi_normal([0, 3], [[1, 0], [0, 1]])", 1),
        ("loadings", "flat", 1),
    ],
)
def test_draws_are_turned_only_under_a_symmetric_prior(key, prior, turns):
    model = semstan.Model("f =~ a*x1 + b*x2 + x3", identification="standardized", priors={key: prior})
    assert len(model._problem.reflections) == turns


def test_what_needs_a_proper_prior_names_the_flat_one():
    model = semstan.Model("y ~ x1", DATA, priors={"regressions": "flat"})
    assert model.priors.iloc[0].tolist() == ["y ~ x1", "flat", "improper"]
    with pytest.raises(semstan.SemstanError, match="flat prior of y ~ x1"):
        model.sample(prior_only=True)
    with pytest.raises(semstan.SemstanError, match="flat prior of y ~ x1"):
        semstan.simulate("y ~ x1", 10, from_priors=True, priors={"regressions": "flat"})


@pytest.mark.parametrize(
    ("priors", "words"),
    [
        ({"loadings": "flat(1)"}, "written flat()"),
        ({"x1 ~~ x1": "flat"}, "flat[sd]"),
        ({"f ~~ g": "wishart(4, [[1, 2], [2, 1]])"}, "positive definite"),
        ({"f ~~ g": "wishart(4, [[1, 0.2], [0.3, 1]])"}, "0.2 in row 1, column 2"),
        ({"f ~~ g": "inv_wishart(4, [[1, 0], [0]])"}, "square"),
        ({"f ~~ g": "inv_wishart(4, 2)"}, "square"),
        ({"f ~~ g": f"wishart(4, {S})[sd]"}, "takes no [sd]"),
        ({"loadings": "normal([0, 1], 1)"}, "normal(mean, sd)"),
        ({"loadings": NORMAL}, "has 2 means, but is on 4 free parameters"),
        ({"f =~ x1, f =~ x2": NORMAL}, "is on 1 free parameter: f =~ x2"),
        ({"f =~ x2, f =~ x3": f"multi_normal([0], {S})"}, "needs 2 means"),
        ({"f =~ x2, f ~~ f": NORMAL}, "which is for loadings"),
        ({"f =~ x2, f =~ x3": NORMAL, "f =~ x2": "normal(0, 1)"}, "two priors"),
        ({"f =~ x2, f =~ x3": NORMAL, "f =~ x2, x1 ~1": NORMAL}, "two priors"),
    ],
)
def test_refused(priors, words):
    assert words in refusal(CFA, priors=priors)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("y ~~ z", {"priors": {"y ~~ z": f"wishart(1, {S})"}}, "more than 1 degree of"),
        ("y ~~ z + x1; z ~~ x1", {"priors": {"y ~~ z": f"wishart(4, {S})"}}, "y, z, x1 needs a 3 × 3"),
        ("y ~ b*x1 + x2", {"priors": {"b, y ~ x2": NORMAL}, "group": "g"}, "shared by groups"),
        (f'y ~ prior("{NORMAL}")*x1', {}, "Name its parameters"),
    ],
)
def test_refused_for_the_model(text, options, words):
    with pytest.raises(semstan.SemstanError, match=words):
        semstan.Model(text, DATA, **options)
