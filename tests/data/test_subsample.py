import numpy as np
import pandas as pd
import pytest

import semstan
from semstan.data.subsample import Population

MODEL = "f =~ x1 + x2 + x3\nf ~ rare"


def frame_of(n):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(n, 1)) + rng.normal(size=(n, 3)), columns=["x1", "x2", "x3"])
    return frame.assign(rare=(np.arange(n) % 500 == 7) * 1.0)


def drawn(model, size, level=1):
    """A subsample, and each of its rows' weight."""
    subsample = Population(model._problem.spec, model.dataset, level).subsample(size, np.random.default_rng(1))
    return subsample, np.array([stratum.weight for stratum in subsample.strata])[subsample.stratum]


def test_a_subsample_has_the_moments_of_the_whole_and_all_of_a_rare_category():
    model = semstan.Model(MODEL, frame_of(4000))
    subsample, weight = drawn(model, 200)
    assert subsample.units == 200 and weight.sum() == pytest.approx(4000)
    assert list(weight[subsample.dataset.column("rare") == 1]) == [1] * 8
    whole = np.cov(model.dataset.values.T, ddof=0)  # a random subsample's variances would be off by 0.2
    assert np.cov(subsample.dataset.values.T, aweights=weight, ddof=0) == pytest.approx(whole, abs=0.06)


def test_a_gross_outlier_counts_once_and_a_small_group_stays_whole():
    frame = frame_of(3000).assign(site=lambda frame: np.where(frame.index < 40, "small", "large"))
    frame.loc[100, "x1"] = 12.0
    subsample, weight = drawn(semstan.Model("f =~ x1 + x2 + x3", frame, group="site"), 200)
    assert weight[subsample.dataset.index == 100] == [1]
    assert list(weight[subsample.dataset.index < 40]) == [1] * 40
    assert weight.sum() == pytest.approx(3000)


def test_clusters_are_drawn_whole():
    frame = frame_of(3000).assign(school=lambda frame: frame.index // 5)
    model = semstan.Model('level: 1\nx1 ~ rv("s")*x2\nlevel: 2\nx1 ~~ s', frame, cluster="school")
    subsample, weight = drawn(model, 100, level=2)
    assert list(np.bincount(subsample.dataset.cluster)) == [5] * 100
    assert weight.sum() == pytest.approx(3000)
