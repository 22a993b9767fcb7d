"""ArviZ's own checks, on the tree that has the densities."""

import arviz_stats as az
import pytest
from exact_posteriors import Regression


def test_arviz_agrees_with_loo_and_sensitivity():
    fit = Regression(0.3, 0.6, rows=30, sd=0.15).fit()
    tree = fit.to_arviz()
    assert "log_likelihood" not in fit.idata.children
    assert az.loo(tree).elpd == pytest.approx(fit.loo().elpd, abs=0.01)
    ours = fit.sensitivity().loc[["y ~ x", "y ~ w"]]
    for group in ("prior", "likelihood"):
        assert az.psense(tree, "regressions", group=group)["regressions"].values == pytest.approx(ours[group], abs=0.04)
    assert fit.to_arviz(thin=10)["log_likelihood"]["outcomes"].shape == (4, 100, 30)


def test_idata_gains_the_densities_when_arviz_asks():
    fit, other = (Regression(0.3, 0.6, rows=30, sd=0.15).fit() for _ in range(2))
    az.summary(fit.idata)
    assert "log_likelihood" not in fit.idata.children and not hasattr(fit.idata.copy(), "log_likelihood")
    assert az.loo(fit.idata).elpd == pytest.approx(fit.loo().elpd, abs=0.01)
    assert az.psense(other.idata, "regressions").equals(az.psense(other.to_arviz(), "regressions"))
