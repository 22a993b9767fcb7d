"""The likelihood of mixtures, against sums of SciPy's densities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm

import semstan
from semstan.ir.values import complete
from semstan.numerics.classes import (
    class_log_joint,
    class_probabilities,
    class_sizes,
    log_membership,
)
from semstan.numerics.likelihood import log_likelihood, pointwise

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(24, 4)), columns=["a", "b", "c", "x"]).assign(
    u=np.arange(24) % 3, g=np.arange(24) // 12, school=np.arange(24) // 3
)


def model_at(text, data, **options):
    """A model, generic values, and a look-up of those by a row's text and cell."""
    model = semstan.Model(text, data, classes=2, **options)
    spec, rng = model.spec, np.random.default_rng(1)
    values = complete(spec, {p: rng.uniform(0.3, 0.9) + (spec.row_of(p).rhs == "t2") for p in spec.holders})
    found = {(str(row), row.group, row.level): value for row, value in zip(spec.rows, values, strict=True)}
    return model, values, lambda text, cell, level=1: found.get((text, cell, level), 0.0)


def agrees(model, values, densities, shares):
    """Both are classes × units."""
    joint, given = densities * shares, (model.spec, np.stack([values, values]), model.dataset)
    assert (class_log_joint(*given) - log_membership(*given))[1] == pytest.approx(np.log(densities))
    assert class_probabilities(*given)[1] == pytest.approx(joint / joint.sum(axis=0))
    assert class_sizes(*given)[1] == pytest.approx(shares.mean(axis=1))
    assert pointwise(*given).value[1] == pytest.approx(np.log(joint.sum(axis=0)))
    assert log_likelihood(*given).value[1] == pytest.approx(np.log(joint.sum(axis=0)).sum())


def test_profiles_and_items_with_missing_values_in_groups():
    data = DATA.assign(a=DATA.a.mask(DATA.index % 5 == 0), u=DATA.u.mask(DATA.index % 7 == 0))
    model, values, at = model_at("class =~ a + b + u\nclass ~ x", data, ordered=["u"], group="g")

    def density(row, cell):
        cuts = norm.cdf([-np.inf, at("u | t1", cell), at("u | t2", cell), np.inf])
        normal = [norm.pdf(row[y], at(f"{y} ~1", cell), at(f"{y} ~~ {y}", cell) ** 0.5) for y in "ab"]
        return np.nanprod(normal) * (1 if np.isnan(row["u"]) else np.diff(cuts)[int(row["u"])])

    rows = data.to_dict("records")
    logits = [[at("class ~1", 2 * r["g"] + k) + at("class ~ x", 2 * r["g"] + k) * r["x"] for r in rows] for k in (0, 1)]
    agrees(model, values, np.array([[density(r, 2 * r["g"] + k) for r in rows] for k in (0, 1)]), softmax(logits, 0))


@pytest.mark.parametrize("missing", [False, True])
def test_a_factor_mixture_with_a_covariate(missing):
    data = DATA.assign(b=DATA.b.mask(missing & (DATA.index % 4 == 0)))
    model, values, at = model_at("f =~ a + b + c\nf ~ x", data, class_varying=["regressions", "residuals"])

    def density(row, k):
        names = [y for y in "abc" if not np.isnan(row[y])]
        loadings = np.array([at(f"f =~ {y}", k) for y in names])
        mean = [at(f"{y} ~1", k) for y in names] + loadings * (at("f ~1", k) + at("f ~ x", k) * row["x"])
        cov = np.outer(loadings, loadings) * at("f ~~ f", k) + np.diag([at(f"{y} ~~ {y}", k) for y in names])
        return multivariate_normal(mean, cov).pdf([row[y] for y in names])

    densities = np.array([[density(row, k) for row in data.to_dict("records")] for k in (0, 1)])
    agrees(model, values, densities, softmax([[0], [at("class ~1", 1)]], 0))


def test_classes_of_clusters():
    model, values, at = model_at("level: within\na ~~ a\nlevel: between\na ~~ a", DATA, cluster="school")
    cov = at("a ~~ a", 0) * np.eye(3) + at("a ~~ a", 0, 2)
    each = [
        multivariate_normal(np.full(3, at("a ~1", k, 2)), cov).pdf(DATA.a.to_numpy().reshape(-1, 3)) for k in (0, 1)
    ]
    agrees(model, values, np.array(each), softmax([[0], [at("class ~1", 1, 2)]], 0))


def test_the_log_likelihood_is_given_the_observed_covariates():
    data = DATA.assign(x=DATA.x.mask(DATA.index % 6 == 0))
    model, values, at = model_at("a ~ x", data)
    visible = [not row.hidden for row in model.spec.rows]
    x, lost = data.x.fillna(data.x.mean()), data.x.isna() * data.x.var(ddof=0)
    sd = np.sqrt(at("a ~~ a", 0) + at("a ~ x", 0) ** 2 * lost)
    densities = [norm.pdf(data.a, at("a ~1", k) + at("a ~ x", k) * x, sd) for k in (0, 1)]
    expected = np.log(softmax([0, at("class ~1", 1)]) @ densities).sum()
    assert model.log_likelihood(model.parameters.assign(est=values[visible])) == pytest.approx(expected)


@pytest.mark.parametrize("binary", [False, True])
def test_a_missing_predictor_of_class_is_integrated_out(binary):
    x = (DATA.x > 0).astype(float) if binary else DATA.x
    model, values, at = model_at("a ~ x\nclass ~ x", DATA.assign(x=x.mask(DATA.index % 6 == 0)))
    if binary:
        (logit,) = {value for row, value in zip(model.spec.rows, values, strict=True) if row.hidden and row.free}
        grid, weights = np.ravel(model.spec.categorical[0].values), softmax([0, logit])
    else:
        grid = np.linspace(-8, 8, 161)
        weights = softmax(norm.logpdf(grid, at("x ~1", 0), at("x ~~ x", 0) ** 0.5))
    shares = softmax([0 * grid, at("class ~1", 1) + at("class ~ x", 1) * grid], axis=0) * weights
    means = np.array([at("a ~1", k) + at("a ~ x", k) * grid for k in (0, 1)])
    joint = (shares * norm.pdf(DATA.a[6], means, at("a ~~ a", 0) ** 0.5)).sum(axis=1)
    assert class_log_joint(model.spec, values, model.dataset)[:, 6] == pytest.approx(np.log(joint), abs=1e-5)
    assert log_membership(model.spec, values, model.dataset)[:, 6] == pytest.approx(np.log(shares.sum(1)), abs=1e-5)
