"""The `time=` column as people have it."""

import datetime

import numpy as np
import pandas as pd
import pytest

from semstan import SemstanError
from semstan.data.loading import load
from semstan.data.prepare import completed, completed_new
from semstan.language.build import build_spec, named_columns
from semstan.language.options import checked
from semstan.output.occasions import occasion_lines
from semstan.results.checks.new_rows import with_fitted

STEPS = np.array([0, 1, 2, 4, 5, 6, 7, 10, 11, 12, 13, 14, 15, 16])
TWO_LEVELS = "level: 1\ny ~ lag(y)\nlevel: 2"


def prepared(data, text="y ~ lag(y)", **options):
    if not isinstance(data, pd.DataFrame | str):
        data = pd.DataFrame({"t": data, "y": np.random.default_rng(1).normal(size=len(data))})
    options = checked(time="t", **options)
    sources = load(data, options, named_columns(text))
    spec, (dataset,) = completed(build_spec(text, options, sources[0]), sources, options)
    return spec, dataset


def dates(first, step, **keywords):
    return pd.date_range(first, periods=17, freq=step, **keywords)[STEPS]


def with_offsets(times):
    return [time.isoformat() for time in times]


BERLIN = {"tz": "Europe/Berlin"}
REGULAR = {
    "integers": (STEPS + 7, "1"),
    "every fifth year": (1940 + 5 * STEPS, "5"),
    "decimals": (0.1 * STEPS + 0.3, "0.1"),
    "rounded months": (np.round(1990 + STEPS / 12, 2), "0.0833333"),
    "a logger that is a little off": (dates("2024-02-20", "h") + pd.to_timedelta(STEPS % 3 * 41, "s"), "1 hour"),
    "numbers as text": (STEPS.astype(str), "1"),
    "dates": (dates("2024-02-20", "D"), "1 day"),
    "Python's dates": ([day.date() for day in dates("2024-02-20", "D")], "1 day"),
    "ISO text": (dates("2024-02-20", "D").strftime("%Y-%m-%d"), "1 day"),
    "day first": (dates("2024-02-20", "D").strftime("%d.%m.%Y"), "1 day"),
    "month first": (dates("2024-02-20", "D").strftime("%m/%d/%Y"), "1 day"),
    "digits": (dates("2024-02-20", "D").strftime("%Y%m%d").astype(int), "1 day"),
    "months as digits": (dates("2023-06-01", "MS").strftime("%Y%m").astype(int), "1 period"),
    "weeks": (dates("2024-02-20", "7D"), "1 week"),
    "four weeks": (dates("2024-01-10", "28D"), "4 weeks"),
    "month starts": (dates("2023-01-01", "MS"), "1 month"),
    "month ends": (dates("2023-01-01", "ME"), "1 month"),
    "last working days": (dates("2023-01-01", "BME"), "1 month"),
    "quarters": (dates("2020-01-01", "QS"), "3 months"),
    "years": (dates("2000-01-01", "YS"), "1 year"),
    "periods": (pd.period_range("2020Q1", periods=17, freq="Q")[STEPS], "1 period"),
    "quarters as text": (pd.period_range("2020Q1", periods=17, freq="Q")[STEPS].astype(str), "1 period"),
    "months as text": (dates("2023-01-01", "MS").strftime("%Y-%m"), "1 period"),
    "durations": (pd.to_timedelta(90 * STEPS, "min"), "90 minutes"),
    "times of day": ([datetime.time(6 + step, 30) for step in STEPS], "1 hour"),
    "days as the clocks change": (dates("2024-03-25 09:00", "D", **BERLIN), "1 day"),
    "hours as they go forward": (dates("2024-03-30 20:00", "h", **BERLIN), "1 hour"),
    "hours as they go back": (dates("2024-10-26 22:00", "h", **BERLIN), "1 hour"),
    "text with two offsets": (with_offsets(dates("2024-10-26 22:00", "h", **BERLIN)), "1 hour"),
    "a schedule on the local clock": (dates("2024-03-30 06:00", "3h").tz_localize("Europe/Berlin"), "3 hours"),
    "ordered waves": (pd.Categorical.from_codes(STEPS, [f"w{n}" for n in range(17)], ordered=True), "1"),
}


@pytest.mark.parametrize("kind", REGULAR)
def test_times_of_any_kind_give_their_occasions_in_any_order(kind):
    times, step = REGULAR[kind]
    order = np.random.default_rng(2).permutation(len(STEPS))
    dataset = prepared(pd.Series(times).iloc[order].reset_index(drop=True))[1]
    assert (dataset.occasion - dataset.occasion.min()).tolist() == STEPS[order].tolist()
    assert dataset.clock.step_text == step
    if kind not in ("rounded months", "last working days", "decimals", "a logger that is a little off"):
        first = np.full(len(order), np.argmin(order))
        assert dataset.clock.later(first, STEPS[order]).tolist() == dataset.clock.times.tolist()


def test_dates_are_read_from_a_file_and_count_steps_as_a_trend(tmp_path):
    frame = pd.DataFrame({"t": dates("2024-02-20", "7D"), "y": np.sin(STEPS)})
    frame.to_csv(path := tmp_path / "weeks.csv", index=False)
    dataset = prepared(str(path), "y ~ lag(y) + t")[1]
    assert dataset.column("t").tolist() == STEPS.tolist()
    assert dataset.trend_at("t", np.array([3]), -6) == -2
    assert "As a predictor, t counts steps of 1 week since 2024-02-20." in dataset.notes


def prompts(jitter):
    """Six prompts a day, two hours apart, on three days."""
    cells = (12 * np.arange(3)[:, None] + np.arange(6)).ravel()
    return cells, pd.Timestamp("2024-05-06 08:30") + pd.to_timedelta(np.round(7200 * (cells + jitter)), "s")


@pytest.mark.parametrize("spread", [0.2, 0.97])
@pytest.mark.parametrize("step", ["2h", "120 min", datetime.timedelta(hours=2)])
def test_a_step_puts_prompts_on_a_grid_where_nights_are_skipped(spread, step):
    cells, times = prompts(np.random.default_rng(3).uniform(0, spread, 18))
    occasion = prepared(times, time_step=step)[1].occasion
    assert (occasion - occasion[0]).tolist() == cells.tolist()


def test_an_evening_diary_may_pass_midnight():
    hours = 24 * np.arange(6) + [22, 24.5, 21.5, 23, 25, 22]
    occasion = prepared(pd.Timestamp("2024-05-06") + pd.to_timedelta(hours, "h"), time_step="1 day")[1].occasion
    assert np.diff(occasion).tolist() == [1] * 5


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([1, 2, 3, 2, 5], {}, "same t twice: 2 in row 1 and 2 in row 3.*cluster="),
        ([1, 2, np.nan, 4, 5], {}, "t is missing in row 2"),
        (["01/02/2024", "01/03/2024", "01/04/2024"], {}, "day or the month.*%d/%m/%Y"),
        (["2024-01-01", "2024-01-02", "soon"], {}, "'soon' in row 2"),
        ([0, 0.2, 0.4, 2, 3], {"time_step": 1}, "one occasion: .* in row . and .*closest rows are 0.2 apart"),
        (prompts(np.sin(np.arange(18)) / 4)[1], {}, 'hardly be estimated.*time_step="2h"'),
        ([1, 2, 3, 4, 20240105], {}, "20,240,101 steps between 4 in row 3"),
        (dates("2024-01-01", "D"), {"time_step": 2}, "needs a unit"),
        (STEPS, {"time_step": "2h"}, "Give a number"),
        (STEPS, {"time_step": "2m"}, "or a duration such as"),
        (STEPS, {"time_step": 0}, "positive number"),
    ],
)
def test_times_that_make_no_grid_are_refused_with_their_rows(times, options, message):
    with pytest.raises(SemstanError, match=message):
        prepared(times, **options)


@pytest.fixture
def diary():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"id": np.repeat([7, 3], 10), "t": np.tile(np.arange(95, 105), 2)})
    return frame.assign(y=rng.normal(size=20), x=rng.normal(size=20), age=frame["id"] + frame["t"] / 365)


def test_a_lag_stays_inside_its_person_and_a_dropped_row_is_a_skipped_occasion(diary):
    diary.loc[3, "y"] = -99
    spec, dataset = prepared(diary[::-1], TWO_LEVELS, cluster="id", missing_codes=[-99, 99])
    earlier, later = (dataset.index[rows] for rows in dataset.lagged_rows(1, 0))
    assert sorted(later) == [1, 2, *range(5, 10), *range(11, 20)]
    assert (later - earlier == 1).all()
    assert [*occasion_lines(spec, dataset)] == [
        "2 series of 10 occasions (t); 1 of 20 (5.0%) are skipped, and count as missing."
    ]


def test_a_covariate_is_a_trend_or_gets_a_fixed_hidden_autoregression(diary):
    diary.loc[3, "y"], diary.loc[5, ["y", "x"]] = np.nan, np.nan
    spec, dataset = prepared(diary, "level: 1\ny ~ lag(y) + age + lag(x)\nlevel: 2", cluster="id")
    assert dataset.trends == pytest.approx({"age": 1 / 365})
    assert 3 in dataset.index, "its x predicts the next row"
    assert 5 not in dataset.index
    hidden = [row for row in spec.rows if row.hidden]
    assert list(map(str, hidden)) == ["x ~ lag(x)", "x ~~ x", "x ~ x (cluster mean)", "x ~1"]
    assert not any(row.free for row in hidden)
    assert hidden[0].value + hidden[2].value == pytest.approx(1)


def test_a_covariate_that_no_lag_depends_on_stays_one(diary):
    spec, _ = prepared(diary, "level: 1\ny ~ x; residual(y) ~ lag(residual(y))\nlevel: 2", cluster="id")
    assert spec.covariates == ("x",)


def test_a_far_origin_is_refused_beside_a_random_lag(diary):
    text, diary["t"] = 'level: 1\ny ~ rv("phi")*lag(y) + t\nlevel: 2', diary["t"] + 1900
    with pytest.raises(SemstanError, match=r'centre=\{"t": "grand"\}'):
        prepared(diary, text, cluster="id")
    assert prepared(diary, text, cluster="id", centre={"t": "grand"})[1].trends == {"t": 1}


def test_a_new_row_falls_on_the_grid_of_its_fitted_series():
    rng, start = np.random.default_rng(0), pd.Timestamp("2024-05-06 09:00")
    person, step = np.divmod(np.arange(40), 20)
    minutes = 120 * step + 60 * person + rng.integers(-35, 35, 40)  # the second's prompts lie between the first's
    frame = pd.DataFrame({"id": person, "t": start + pd.to_timedelta(minutes, "min"), "y": rng.normal(size=40)})
    text, options = "level: 1\ny ~ lag(y) + t\nlevel: 2", {"cluster": "id", "time_step": "2h"}
    spec, fitted = prepared(frame, text, **options)
    for row in range(40):
        new = completed_new(frame.iloc[[row]], spec, checked(time="t", **options), fitted, lambda own: own)
        whole = with_fitted(spec, new, fitted, ())
        assert (len(whole), whole.occasion[0]) == (20, fitted.occasion[row])
        assert whole.column("t")[0] == fitted.column("t")[row]
