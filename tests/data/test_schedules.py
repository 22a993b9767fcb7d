"""Covariates that are known at skipped occasions, against the same data with a row for each of those."""

import densities
import numpy as np
import pandas as pd
import pytest
from dense_series import Dense, read, some_values

import semstan
from semstan.data.dataset import Schedule
from semstan.numerics.likelihood import log_likelihood

TEXT = "level: 1\ny ~ lag(y) + x\nlevel: 2"
PERSON, DAY = np.divmod(np.arange(4 * 35), 35)
RANDOM = np.random.default_rng(0)
COVARIATES = {
    "a weekend": (DAY % 7 > 4, Schedule(7, True)),
    "a weekend, from any first day": ((DAY + 2 * PERSON) % 7 > 4, Schedule(7, False)),
    "a sine": (np.sin(2 * np.pi * DAY / 12), Schedule(12, True)),
    "the weather": (RANDOM.normal(size=35)[DAY], Schedule(0, True)),
    "a treatment for all": (DAY > 20, Schedule(0, True)),
    "a treatment for each": (DAY > 10 + 4 * PERSON, None),
    "a rare event": (RANDOM.random(len(DAY)) < 0.03, None),
    "a rating": (RANDOM.integers(1, 6, len(DAY)), None),
}


def diary(x):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"id": PERSON, "day": DAY, "x": 1.0 * x, "y": rng.normal(size=len(DAY))})
    return frame.assign(y=frame.y.mask((DAY + 3 * PERSON) % 5 == 2)).query("0 < day < 34 or y == y")


@pytest.mark.parametrize("kind", COVARIATES)
def test_a_schedule_is_found_only_where_there_is_one(kind):
    x, schedule = COVARIATES[kind]
    assert read(TEXT, diary(x).dropna(), cluster="id", time="day")[1].schedules.get("x") == schedule


def test_a_weekend_is_known_on_skipped_days():
    frame = diary(DAY % 7 > 4).query("id == 0")
    model = semstan.Model("y ~ lag(y) + x + day", frame.dropna(), time="day")
    whole = read("y ~ lag(y) + x + day", frame, time="day")[1]
    values = np.array([some_values(model.spec), some_values(model.spec, {"y ~ x": 2.0, "y ~ lag(y)": 0.7})])
    dense = [Dense(model.spec, one, whole, np.arange(len(whole))) for one in values]
    expected = [one.log_density() - one.log_density(np.intersect1d(one.seen, one.cells("x"))) for one in dense]
    assert len(whole) == 35 and len(model.dataset) == 28
    assert [log_likelihood(model.spec, one, model.dataset).value for one in values] == pytest.approx(expected, abs=1e-3)
    assert np.ptp(densities.stan_log_likelihood(model, densities.target_of(model), values) - expected) < 1e-3
