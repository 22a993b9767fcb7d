"""Power scaling on exact draws from normal posteriors, whose sensitivities are known."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from made_up_fits import made_up
from scipy.stats import norm
from three_factors import quick_fit

from semstan.analysis.priors.density import log_prior
from semstan.ir.shared import shared

ROWS, PRIOR_SD = 100, 0.1


def test_many_informative_priors_leave_other_parameters_alone_and_a_conflict_is_found():
    rng, names = np.random.default_rng(0), [f"y{k}" for k in range(60)] + [f"z{k}" for k in range(10)]
    frame = pd.DataFrame(rng.normal(size=(ROWS, len(names))), columns=names)
    frame = (frame - frame.mean()).assign(y0=lambda f: f.y0 + 0.3)
    precision = {name: ROWS + (name[0] == "y") / PRIOR_SD**2 for name in names}
    draws = {
        f"{name} ~1": rng.normal(frame[name].sum() / precision[name], precision[name] ** -0.5, (4, 500))
        for name in names
    }
    text = "\n".join(f"{name} ~~ 1*{name}" for name in names)
    priors = {f"{name} ~1": f"normal(0, {PRIOR_SD})" for name in names[:60]}
    table = made_up(text, frame, draws, draws=500, priors=priors).sensitivity()
    assert table.index[table.diagnosis.str.contains("conflict")].tolist() == ["y0 ~1"]
    assert table["shift"]["y0 ~1"] == pytest.approx(-0.15 / PRIOR_SD**2 / 200**0.5, rel=0.1)
    assert (table.diagnosis[60:] == "").all() and table.prior[60:].max() < 0.05


def test_a_small_model_has_the_figures_of_arviz():
    frame = pd.DataFrame({"y": np.random.default_rng(0).normal(0.5, 1, 30)})
    fit = quick_fit("y ~~ y", frame, priors={"intercepts": "normal(0, 0.2)"}, draws=1000)
    values, table = fit.posterior.values, fit.sensitivity(draws=4000)
    mean, variance = (fit.draws(name).reshape(*values.shape[:2], 1) for name in ("y ~1", "y ~~ y"))
    likelihood = norm.logpdf(frame.y, mean, np.sqrt(variance)).sum(axis=-1)
    for column, density in (("prior", log_prior(shared(fit.model.spec), values)), ("likelihood", likelihood)):
        weights = [np.exp(array_stats.power_scale_lw(density, power, axis=(0, 1))) for power in (0.99, 1.01)]
        for name in table.index:
            draws = fit.draws(name).reshape(values.shape[:2])
            expected = array_stats.power_scale_sense(draws, *weights, 0.99, 1.01)
            assert table[column][name] == pytest.approx(expected, rel=0.25)
