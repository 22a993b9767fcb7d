"""Results that average over the rows do so by their weights."""

import numpy as np
import pytest
from made_up_fits import made_up, noise
from zoo import survey

import semstan
from semstan.numerics.varying import averaged
from semstan.results.checks.new_rows import with_fitted
from semstan.results.icc import _clustered

DATA = survey((), 60).assign(w=lambda frame: np.exp(frame.z))
TWO_LEVELS = "level: 1\ny1 ~ x1\nlevel: 2\ny1 ~ 1"


def test_a_moderated_variance_is_averaged_by_weight():
    model = semstan.Model("y1 ~~ v*y1\nv :~ z", DATA, weights="w")
    ops = np.array([row.op for row in model.spec.rows])
    found = averaged(model.spec, np.where(ops == ":~", 0.5, 1.0), model.dataset)[ops == "~~"]
    assert found == pytest.approx(np.average(np.exp(0.5 * DATA.z), weights=DATA.w), rel=1e-3)


def test_a_count_that_predicts_has_its_weighted_mean():
    data = noise("y").assign(c=lambda frame: frame.index % 4, w=lambda frame: 1 + frame.index % 4)
    fit = made_up("c ~ 1\ny ~ c", data, draws=4, families={"c": "poisson"}, weights="w").fitted
    assert fit.scales.mean[0][fit.spec.node("c")] == pytest.approx(np.average(data.c, weights=data.w))


def test_a_covariates_variance_between_clusters_is_weighted():
    data = DATA.assign(x1=DATA.w1, w=np.exp(DATA.w1))
    model = semstan.Model(
        TWO_LEVELS, data.assign(x1=data.x1 + 1e-3 * data.z), cluster="school", weights={"between": "w"}
    )
    wanted = np.cov(data.x1, aweights=data.w, ddof=0)
    assert _clustered(model.spec, model.dataset, 0).cov.item() == pytest.approx(wanted, rel=1e-2)


def test_fitted_rows_keep_their_weights_beside_new_ones():
    model = semstan.Model(TWO_LEVELS, DATA, cluster="school", weights={"within": "w"})
    own = model.dataset.cluster == model.dataset.cluster[0]
    whole = with_fitted(model.spec, model.dataset.unweighted.take(np.array([0])), model.dataset, ())
    assert whole.unit_weights(1) == pytest.approx([1, *DATA.w[own] / DATA.w[own].mean()])


def test_a_simulation_has_no_design():
    with pytest.raises(semstan.SemstanError, match="simple random sample"):
        semstan.simulate("y ~ 0.5*x", 10, weights="w")
