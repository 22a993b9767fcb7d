"""Scores, predictions, cross-validation and checks with nested and crossed levels, against a dense normal."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from dense_levels import Dense, schools
from made_up_fits import made_up

import semstan
from semstan.errors import SemstanError
from semstan.ir.table import Node
from semstan.results.checks.sample_statistics import SampleStatistics

FRAME = schools()
TEXT = 'level: 1\n y ~ rv("s")*x\nlevel: 2\n y + c1 ~ z\n y ~~ s\nlevel: 3\n y ~~ s'
TWO_LEVELS = "level: 1\n y ~ x\nlevel: 2\n y ~~ y"
CLUSTERS = {"nested": "school/class", "crossed": ["room", "rater"]}


@cache
def fitted(kind, sd=0.0):
    return made_up(TEXT, FRAME, sd=sd, draws=25 if sd else 2, cluster=CLUSTERS[kind])


def dense(fit, frame=None, values=None):
    model = fit.model if frame is None else semstan.Model(TEXT, frame, cluster=fit.model.options.cluster)
    return Dense(fit.model.spec, fit.posterior.values[0, 0] if values is None else values, model.datasets[0])


@pytest.mark.parametrize(
    ("kind", "level", "number"), [("nested", "class", 2), ("nested", 3, 3), ("crossed", "rater", 3)]
)
def test_scores_are_on_the_ids_of_their_level(kind, level, number):
    fit = fitted(kind)
    oracle, found = dense(fit), fit.scores(level=level, plausible=1)
    (mean, cov), places = oracle.posterior(), oracle.places(Node("s", number))
    assert found.index.equals(fit.model.datasets[0].unit_ids(number))
    assert found["s"].to_numpy() == pytest.approx(mean[places])
    assert found["s_sd"].to_numpy() == pytest.approx(np.sqrt(np.diag(cov))[places])


@pytest.mark.parametrize("kind", CLUSTERS)
def test_a_prediction_uses_what_is_known_of_each_level(kind):
    known = FRAME[FRAME.room == 0].iloc[:1]
    unseen = {"class": 9, "room": 10}
    new = pd.concat([known, known.assign(**unseen), known.assign(school=9, rater=3, room=11)], ignore_index=True)
    new = new.assign(x=2.0, y=np.nan, c1=np.nan)
    fit, whole = fitted(kind), pd.concat([new.assign(y=0.0), FRAME], ignore_index=True)
    oracle = dense(fit, whole)
    kept = [name != "y" or row >= len(new) for name, row in oracle.cells]
    oracle.sums, oracle.observed = oracle.sums[kept], oracle.observed[kept]
    (mean, cov), found = oracle.posterior(), fit.predict(new)
    for name in ("y", "c1"):
        sums = np.array([oracle.whole(name, row) for row in range(len(new))])
        assert found[name].to_numpy() == pytest.approx(sums @ mean)
        assert found[f"{name}_sd"].to_numpy() == pytest.approx(np.sqrt(np.diag(sums @ cov @ sums.T).clip(0)), abs=1e-6)
    assert fit.predict(new[:1], clusters={2: "new"}).y[0] == pytest.approx(found.y[1])
    assert fit.predict(new[:1], clusters="new").y[0] == pytest.approx(found.y[2])


@pytest.mark.parametrize(
    ("kind", "level", "unit"),
    [
        ("nested", None, "school"),
        ("nested", "class", "class"),
        ("nested", 1, "row"),
        pytest.param("crossed", None, "row", marks=pytest.mark.slow),
    ],
)
def test_cross_validation_leaves_out_the_units_of_a_level(kind, level, unit):
    fit, number = fitted(kind, 1e-4), {"row": 1, "class": 2, "school": 3}[unit]
    found = fit.loo(level=level)
    assert found.unit == unit
    assert found.pointwise.index.equals(fit.model.datasets[0].unit_ids(number))
    assert found.pointwise["elpd"].to_numpy() == pytest.approx(dense(fit).left_out(number), abs=0.01)


def test_two_levels_leave_out_clusters_unless_rows_are_asked_for():
    fit = made_up(TWO_LEVELS, FRAME, sd=1e-4, draws=25, cluster="room")
    assert fit.loo().unit == fit.loo(level="room").unit == "cluster"
    assert fit.loo(level="within").pointwise["elpd"].to_numpy() == pytest.approx(dense(fit).left_out(1), abs=0.01)
    single = made_up("y ~ x", FRAME, sd=1e-4, draws=25)
    with pytest.raises(SemstanError, match='such as level="within"'):
        semstan.compare(fit, single)
    assert semstan.compare(two=fit, one=single, level="within").elpd["two"] == pytest.approx(fit.loo(level=1).elpd)
    with pytest.raises(SemstanError, match=r"one cannot be compared by that level.*no level 'room'"):
        semstan.compare(two=fit, one=single, level="room")


def test_the_statistics_of_a_level_are_of_its_means_inside_their_parents():
    model = fitted("nested").model
    found = SampleStatistics(model.spec, model.datasets[0])(model.datasets[0].values.T[None])
    classes = FRAME.groupby(["school", "class"])[["y", "c1"]].mean()
    means = classes.groupby("school").mean()
    assert found["SDs", 0, 2][0] == pytest.approx((classes - means).std(ddof=0).to_numpy())
    assert found["means and SDs", 0, 3][0] == pytest.approx(np.r_[means.mean(), means.std(ddof=0)])


def test_what_does_not_generalise_is_refused_by_name():
    with pytest.raises(SemstanError, match=r"not valid for a model with crossed levels.*ppp"):
        made_up(TWO_LEVELS + "\nlevel: 3\n y ~~ y", FRAME, cluster=CLUSTERS["crossed"]).fit_indices()
    with pytest.raises(SemstanError, match="crossed levels lack"):
        fitted("crossed").modifications()
    with pytest.raises(SemstanError, match='level must be "within" or "class" or "school"'):
        fitted("nested", 1e-4).loo(level="pupil")
    with pytest.raises(SemstanError, match="class level lies inside a new one"):
        fitted("nested").predict(FRAME, "y", clusters={"school": "new", "class": "fitted"})
