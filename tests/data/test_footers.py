import numpy as np
import pandas as pd
import pytest
from prepared import holzinger, prepared

from semstan import SemstanError
from semstan.data.footers import summary_rows

FACTOR = "f =~ x1 + x2 + x3"
SCORES = holzinger()[["school", "x1", "x2", "x3"]].round(2)


def with_footer(label, values):
    return pd.concat([SCORES, pd.DataFrame([{"school": label, **values}])], ignore_index=True)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("label", "statistic", "kind"),
    [
        ("N", lambda scores: scores.count(), "a count"),
        ("合計", lambda scores: scores.sum().round(), "a total"),
        ("Mittelwert", lambda scores: scores.mean().round(2), "a mean"),
        (None, lambda scores: scores.std().round(2), "a standard deviation"),
        ("Somme", lambda scores: scores[:250].sum(), "a total or a count"),
    ],
)
def test_a_footer_is_known_by_its_numbers(tmp_path, label, statistic, kind, suffix):
    frame, path = with_footer(label, statistic(SCORES.iloc[:, 1:])), tmp_path / f"scores.{suffix}"
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
    with pytest.raises(SemstanError, match=f"data row 302 .* looks like {kind} of"):
        prepared(FACTOR, path, group="school")


def test_a_total_is_refused_in_a_frame_too_and_in_a_single_column():
    with pytest.raises(SemstanError, match=r"row 301 .* a total"):
        prepared("x1 ~ 1", with_footer("Total", {"x1": SCORES.x1.sum()}))


def test_a_last_case_may_have_any_name_declared_codes_or_imputed_means(tmp_path):
    with_footer("Total", {"x1": -100, "x2": -100, "x3": 2.5}).to_csv(path := tmp_path / "scores.csv")
    assert len(prepared(FACTOR, path, missing_codes=[-100])[1]) == 302
    assert len(prepared(FACTOR, path, missing_codes=[])[1]) == 302
    incomplete = SCORES.iloc[:, 1:].mask(np.repeat(SCORES.index.isin([5, 300])[:, None], 3, axis=1))
    assert len(prepared(FACTOR, incomplete.fillna(incomplete.mean()))[1]) == 301


@pytest.mark.parametrize("rows", [20, 301])
@pytest.mark.parametrize("statistic", ["count", "mean", "var", "sem"])
def test_a_frames_footer_is_refused_beside_codes_that_are_listed(statistic, rows):
    scores = SCORES.iloc[:rows, 1:]
    frame = pd.concat([scores, scores.agg([statistic]).round(3)])
    with pytest.raises(SemstanError, match=f"row {statistic} .* of the rows above"):
        prepared(FACTOR, frame, missing_codes={"x1": [-99]})


def test_a_designs_centre_a_running_number_and_a_middling_answer_are_cases():
    corners = np.array([[100.0, 200, 10], [300, 200, 90], [100, 600, 90], [300, 600, 10]] * 3)
    answers = np.random.default_rng(1).integers(1, 6, (200, 30))
    for table in (np.vstack([corners, [200, 400, 50]]), np.arange(1e5)[:, None], np.vstack([answers, [3.0] * 30])):
        assert list(summary_rows(list(table.T))) == []
