import numpy as np
import pandas as pd
import pytest
from densities import nearby_values, numpy_log_likelihood, stan_log_likelihood, target_of
from fitting import by_row, fitted

import semstan

MODEL = "level: 1\ny ~ x + z\nlevel: 2\ny ~ w"


def pupils(clusters=250, size=6, spread=2.0, slope_sd=0.0):
    """x and z go together between clusters, and in opposite ways within them."""
    rng, cluster = np.random.default_rng(1), np.repeat(np.arange(clusters), size)
    w, shared, own, intercept, slope = rng.normal(size=(5, clusters))[:, cluster]
    noise = rng.normal(size=(3, len(cluster)))
    x, z = spread * (0.4 * w + 0.7 * shared + 0.6 * own) + noise[0] - 0.6 * noise[1], 1.5 * shared + noise[1]
    y = 0.3 * w + intercept + (0.5 + slope_sd * slope) * x + 0.3 * z + noise[2]
    return pd.DataFrame({"y": y, "x": x, "z": z, "w": w, "cluster": cluster, "site": cluster % 2})


def with_missing(frame, names="x"):
    rng = np.random.default_rng(2)
    lost = {name: rng.random(len(frame))[frame.cluster if name == "w" else slice(None)] < 0.3 for name in names.split()}
    return frame.assign(**{name: frame[name].mask(rows) for name, rows in lost.items()})


def assert_like_complete(model, frame, names="x", **options):
    """Missing values move an estimate by less than its standard error, as they lose under half the information."""
    complete, incomplete = (
        fitted(model, data, cluster="cluster", chains=2, **options) for data in (frame, with_missing(frame, names))
    )
    assert incomplete.diagnostics.max_r_hat < 1.03
    for standardized in (False, True):
        one, other = (by_row(fit, standardized).query("op != '~1'") for fit in (complete, incomplete))
        assert list(one.index) == list(other.index)
        assert ((one["median"] - other["median"]).abs() < 1.8 * other.sd + 0.005).all()
    return incomplete


def test_a_covariate_with_cluster_means_keeps_its_slope():
    fit = assert_like_complete(MODEL, pupils())
    assert fit.draws("y ~ x").mean() == pytest.approx(0.5, abs=0.06)
    shown = [fit.scores(level="between"), fit.implied(latents=True).cov, fit.icc(), fit.residuals(draws=100)]
    assert not any("(cluster" in table.to_string() for table in shown)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "frame", "names", "options"),
    [
        (MODEL, pupils(spread=0.0), "x", {}),
        (MODEL, pupils(120), "x z w", {}),
        (MODEL, pupils(), "x", {"group": "site"}),
        ("level: 1\ny ~ x + z\nlevel: 2\ny ~ w + z", pupils(), "x", {}),
        ('level: 1\ny ~ rv("s")*x + z\nlevel: 2\ny + s ~ w', pupils(80, 8, 1.0, 0.3), "x", {}),
    ],
    ids=["no between variance", "several", "groups", "beside a split covariate", "random slope"],
)
def test_estimates_are_those_of_the_complete_data(model, frame, names, options):
    assert_like_complete(model, frame, names, **options)


@pytest.mark.parametrize("form", ["marginal", "conditional"])
def test_both_forms_compute_the_likelihood(form):
    model = semstan.Model(MODEL, with_missing(pupils(14, 4), "x w"), cluster="cluster", form=form)
    target = target_of(model)
    values = nearby_values(model, target)
    assert np.ptp(stan_log_likelihood(model, target, values) - numpy_log_likelihood(model, values)) < 1e-5


def test_a_new_row_borrows_its_missing_covariate_from_its_fitted_cluster():
    frame = pupils(60, 10, spread=4.0)
    fit = fitted("level: 1\ny ~ x\nlevel: 2\ny ~~ y", with_missing(frame), cluster="cluster", chains=2, draws=300)
    new = pd.DataFrame({"cluster": range(60), "x": np.nan})
    assert np.corrcoef(fit.predict(new, draws=100).y, frame.groupby("cluster").y.mean())[0, 1] > 0.97
