import numpy as np
import pandas as pd
import pyreadstat
import pytest
from prepared import holzinger, prepared

from semstan import SemstanError
from semstan.data.prepare import prepare_new
from semstan.options import Options

FACTOR = "f =~ x1 + x2 + x3"
TWO_LEVEL = "level: 1\nx1 ~ x2\nlevel: 2\nx1 ~~ x1"
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
}


def saved(frame, folder, suffix="csv"):
    WRITERS[suffix](frame, path := folder / f"data.{suffix}")
    return path


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_header_in_another_case_gives_the_same_model(tmp_path, suffix):
    frame, model = holzinger(), FACTOR + "; f ~ ageyr*x9 + school_Pasteur"
    spec, dataset = prepared(model, saved(frame.rename(columns=str.upper), tmp_path, suffix), group="sex")
    right, values = prepared(model, frame, group="sex")
    assert spec.rows == right.rows
    np.testing.assert_allclose(dataset.values, values.values)
    with pytest.raises(SemstanError, match="nothing is neither a column"):
        prepared("nothing ~ nowhere", tmp_path / f"data.{suffix}")


def test_case_still_tells_columns_apart_and_a_label_from_a_column(tmp_path):
    path = saved(holzinger().rename(columns={"x4": "X1", "x5": "AGE", "x6": "Age", "x7": "B"}), tmp_path)
    spec, dataset = prepared("x1 ~ b*X1", path)
    assert spec.rows[0].label == "b"
    np.testing.assert_allclose(dataset.columns(["x1", "X1"]), holzinger()[["x1", "x4"]])
    with pytest.raises(SemstanError, match="age is neither a column"):
        prepared("x1 ~ age", path)


@pytest.mark.parametrize(
    ("suffix", "damage"), [("sav", b"\xef"), ("csv", b"\xef"), ("csv", b"\x81"), ("csv", b"\0"), ("parquet", None)]
)
def test_an_unused_column_may_be_damaged(tmp_path, suffix, damage):
    remarks = ["naQve"] + ["fine"] * 300 if damage else [[1, 2]] * 301
    path = saved(holzinger().assign(remark=remarks), tmp_path, suffix)
    if damage:
        path.write_bytes(path.read_bytes().replace(b"naQve", b"na" + damage + b"ve"))
    np.testing.assert_allclose(prepared(FACTOR, path)[1].values, holzinger()[["x1", "x2", "x3"]])


def test_damage_in_a_used_column_is_named(tmp_path):
    path = saved(holzinger(), tmp_path)
    path.write_bytes(path.read_bytes().replace(b"Pasteur", b"Pas\0eur", 1))
    with pytest.raises(SemstanError, match="school is damaged in data row 1"):
        prepared("x1 ~ school", path)


def test_unused_columns_do_not_decide_how_numbers_are_read(tmp_path):
    (path := tmp_path / "data.csv").write_text("y;x;choices;fee\n1.250;0.5;1,2;1.250\n2.5;1;2,3;980\n3;4;1,3;12\n")
    assert prepared("y ~ x", path)[1].column("y").tolist() == [1.25, 2.5, 3]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_row_that_is_empty_only_in_the_models_columns_keeps_its_place(tmp_path, suffix):
    frame = holzinger()
    frame.loc[1, ["x1", "x2", "x3"]] = np.nan
    _, dataset = prepared(FACTOR, saved(frame, tmp_path, suffix))
    assert dataset.index[:2].tolist() == [0, 2] and dataset.dropped == {"no outcome observed": 1}


def test_imputed_frames_may_differ_in_unused_columns():
    assert len(prepared(FACTOR, [holzinger(), holzinger().assign(imputation=2)])[1]) == 301


@pytest.mark.parametrize("ids", [["1.1", "1.10", "2.1"], ["01", "1", "001"], ["1e3", "1000", "1E3"], [7, 8, 10]])
def test_ids_are_as_they_were_written(tmp_path, ids):
    path = saved(holzinger().assign(room=np.resize(ids, 301)), tmp_path)
    assert prepared(TWO_LEVEL, path, cluster="room")[1].unit_ids(2).tolist() == ids
    assert prepared(FACTOR, path, group="room")[0].groups == tuple(map(str, ids))


def test_new_rows_find_their_cluster_and_group_after_pandas_has_dropped_the_zeros(tmp_path):
    frame = holzinger().assign(room=[f"{row // 20:03}" for row in range(301)], site=["01"] * 160 + ["02"] * 141)
    path, options = saved(frame, tmp_path), {"cluster": "room", "group": "site"}
    spec, fitted = prepared(TWO_LEVEL, path, **options)
    new = prepare_new(pd.read_csv(path).iloc[[20, 200]], spec, Options(**options), fitted)
    assert (new.unit_ids(2).tolist(), new.group.tolist()) == (["001", "010"], [0, 1])


def test_labels_of_missing_values_are_no_levels(tmp_path):
    frame = pd.DataFrame({"y": np.sin(np.arange(60)), "x": np.resize(np.array([2, 1, "a", 3, "b"], object), 60)})
    labels = {"x": {1: "low", 2: "middle", 3: "high", "a": "refused", "b": "refused"}}
    missing = {"x": ["a", "b"]}
    pyreadstat.write_dta(frame, tmp_path / "data.dta", missing_user_values=missing, variable_value_labels=labels)
    assert prepared("y ~ x", tmp_path / "data.dta")[1].dummy_levels == {"x": ("low", "middle", "high")}


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d%b%Y", "%B %d, %Y", "%b-%y", "%Y-%m", "%d. März %Y"),
        *("%d-%b", "%Y-%b-%d", "%Y-W%W", "%Ym%m", "%Y-%m-%d %H:%M CET", "%A %d %B %Y", "%d de enero de %Y"),
    ],
)
def test_dates_in_text_never_become_dummies(tmp_path, form):
    days = pd.to_datetime(["2024-01-05", "2024-02-06", "2024-09-07"]).strftime(form)
    frame = holzinger().assign(day=np.resize(days, 301))
    with pytest.raises(SemstanError, match="day holds dates"):
        prepared("x1 ~ day", saved(frame, tmp_path))
    assert len(prepared("x1 ~ day", frame.astype({"day": "category"}))[1].dummy_levels["day"]) == 3


@pytest.mark.parametrize("levels", [["18-24", "25-34"], ["Wave 2019", "Wave 2020"], ["May", "June"], ["1:1", "1:2"]])
def test_other_text_with_digits_or_months_does(levels):
    assert set(prepared("x1 ~ band", holzinger().assign(band=np.resize(levels, 301)))[1].dummy_levels["band"]) == set(
        levels
    )
