import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from prepared import prepared

from semstan import Model, SemstanError
from semstan.data.files.text import read_model
from semstan.data.loading import load
from semstan.options import Options

CLEAN = "größe,city,n\n1.5,Genève,3\n2.125,Bern,\n-0.25,Genève,7\n4,Bern,2\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.DataFrame({"größe": [1.5, 2.125, -0.25, 4], "city": ["Genève", "Bern"] * 2, "n": [3, None, 7, 2]})


def assert_reads_clean(path):
    (source,) = load(path)
    assert source.groups("city") == ("Genève", "Bern")
    for name in ("größe", "n"):
        np.testing.assert_array_equal(source.column(name).numbers, FRAME[name])


def written(folder, content, name="data.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
        CLEAN.replace(",\n", ",.\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace("\n4", "\n\n  \n,,\n4") + ",,\n\n",
        CLEAN.replace("Bern", '"Bern"').replace("1.5", '"1,5"').replace("2.125", '"2,125"').replace("-0.25", '"-0,25"'),
        "Study 1, wave 2\n\n" + GERMAN,
        "Study 1,,\n,,\n" + CLEAN,
        "Year,2024\n" + CLEAN,
        "sep=;\n" + GERMAN,
        FRAME.to_csv(),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
    ],
)
def test_an_ordinary_text_file_reads_like_a_clean_one(tmp_path, content):
    assert_reads_clean(written(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("größe,city\n", "no rows of data"),
        (CLEAN.replace("Bern,\n", "Bern\n"), "Line 3 .* has 2 values, but the header has 3"),
        (CLEAN.replace("1.5", "1,5"), "Line 2 .* has 4 values"),
        (CLEAN.replace("Bern", '"Bern'), "quotation mark on line 3"),
        (CLEAN + "7.375,Total,12\n", "looks like a total"),
        ("größe,b\n1,2\n2,3\n3,1\n4,4\n10,10\n", "looks like a total"),
        (CLEAN + "7.375,Total,12\n,Source: survey,\n", "data row 5 .* looks like a total"),
        (CLEAN + "1.84,Mean,4\n1.75,SD,2.65\n", "data row 6 .* a standard deviation"),
        ("id,größe,b\n1,1,2\n2,3,4\n3,5,1\n4,2,2\n5,2,2\n\n,2.6,2.2\n", "data row 6 .* a mean"),
        ("größe;b\n1.250;1\n980;2\n", "both 1.250 and 980, so the point may mark decimals or thousands"),
        ("größe;b\n1,250;1\n2,500;2\n", "'1,250' in data row 1, where the comma may mark decimals or thousands"),
        (CLEAN.replace("2.125", "#DIV/0!"), "'#DIV/0!' in data row 2"),
        (CLEAN.replace(",n\n", ",größe\n"), "2 columns called größe"),
    ],
)
def test_a_file_that_would_need_a_guess_is_refused_with_the_cause(tmp_path, content, words):
    with pytest.raises(SemstanError, match=words):
        load(written(tmp_path, content))[0].column("größe").numbers  # noqa: B018


def test_other_columns_settle_what_a_mark_means(tmp_path):
    (source,) = load(written(tmp_path, "a;b;c\n0,5;1,250;1.250\n2,25;2,500;2.500\n"))
    assert (source.column("b").numbers.tolist(), source.column("c").numbers.tolist()) == ([1.25, 2.5], [1250, 2500])


def test_three_decimals_and_a_designs_centre_point_are_ordinary_data(tmp_path):
    (source,) = load(written(tmp_path, "a,b,y\n0,0,1.333\n1,0,2\n0,1,6.667\n1,1,7\n1,1,4\n0,0,4\n.5,.5,4\n"))
    assert source.column("y").numbers.tolist() == [1.333, 2, 6.667, 7, 4, 4, 4]


def test_a_workbooks_text_cells_follow_its_decimal_mark_and_its_number_cells_stay(tmp_path):
    frame = pd.DataFrame({"mixed": [1.125, "2,5", 3], "income": ["1.250", "980", "2.000"]})
    frame.to_excel(tmp_path / "data.xlsx", index=False)
    (source,) = load(tmp_path / "data.xlsx")
    assert [source.column(name).numbers.tolist() for name in frame] == [[1.125, 2.5, 3], [1250, 980, 2000]]


def test_a_files_dates_are_not_taken_for_categories(tmp_path):
    days = [datetime.date(2024, 1, day) for day in (1, 2, 2, 1)]
    pyreadstat.write_sav(pd.DataFrame({"y": [1.0, 2, 4, 3], "day": days}), tmp_path / "data.sav")
    with pytest.raises(SemstanError, match="day holds dates"):
        Model("y ~ day", tmp_path / "data.sav")


def test_a_missing_column_comes_with_the_sheet_or_header_that_was_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"item": list("abc"), "most": 5}).to_excel(book, sheet_name="Codes", index=False)
        FRAME.to_excel(book, sheet_name="Scores", index=False)
    with pytest.raises(SemstanError, match=r"größe is neither .* Sheet Codes"):
        Model("größe ~ n", tmp_path / "data.xlsx")
    with pytest.raises(SemstanError, match=r"needs a row of names, and '1\.5 Genève 3' was taken"):
        Model("größe ~ n", written(tmp_path, CLEAN.partition("\n")[2]))


def test_long_ids_stay_apart_beside_a_missing_one(tmp_path):
    (source,) = load(written(tmp_path, "id,y\n90071992547409921,1\n,2\n90071992547409922,3\n"), Options(group="id"))
    assert source.groups("id") == ("90071992547409921", "90071992547409922")


def test_a_workbook_may_have_notes_and_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"About": ["Collected in spring"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="Scores", index=False, startrow=2, startcol=1, na_rep="NA")
        book.sheets["Scores"]["B1"] = "Study 1"
    assert_reads_clean(tmp_path / "data.XLSX")
    assert "Sheet Scores" in load(tmp_path / "data.XLSX")[0].codebook.notes[1]


def test_parquet_keeps_the_order_of_categories(tmp_path):
    answers = pd.Categorical(["low", "high", "mid", "low"], ["low", "mid", "high"], ordered=True)
    FRAME.assign(u=answers).to_parquet(tmp_path / "data.parquet")
    assert_reads_clean(tmp_path / "data.parquet")
    assert load(tmp_path / "data.parquet")[0].categories("u") == ("low", "mid", "high")


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_labelled_files_keep_codes_for_items_and_labels_for_groups_and_dummies(tmp_path, suffix):
    refused = 99 if suffix == ".sav" else "a"
    item = np.resize(np.array([5, 1, 2, refused, 2], dtype=object if suffix == ".dta" else float), 60)
    frame = pd.DataFrame({"item": item, "sex": np.resize([2, 1], 60), "region": np.resize([3, 1, 2], 60)})
    labels = {
        "item": {1: "never", 2: "at times", 5: "always"},
        "sex": {1: "male", 2: "female"},
        "region": {1: "west", 2: "east", 3: "north"},
    }
    path = tmp_path / f"data{suffix}"
    if suffix == ".sav":
        pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"item": [99]})
    else:
        pyreadstat.write_dta(frame, path, variable_value_labels=labels, missing_user_values={"item": ["a"]})
    spec, dataset = prepared("item ~ region", path, group="sex")
    assert (spec.groups, spec.levels[0].covariates) == (("female", "male"), ("region_east", "region_north"))
    assert dataset.column("item")[:4].tolist() == [5, 1, 2, 2] and dataset.dropped == {"no outcome observed": 12}
    assert dataset.column("region_north")[:3].tolist() == [1, 0, 0]
    assert prepared("item ~ region", path, ordered=["item"])[0].categories["item"] == (1, 2, 5)


@pytest.mark.parametrize("name", ["data.xlsx", "data.sav", "data.dta", "data.parquet"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name):
    with pytest.raises(SemstanError, match="can't be read as"):
        load(written(tmp_path, CLEAN, name))


def test_a_wrong_path_gets_the_nearest_name(tmp_path):
    written(tmp_path, CLEAN)
    with pytest.raises(SemstanError, match=r"no file .* Did you mean data\.csv"):
        load(str(tmp_path / "dta.csv"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_model_file_reads_in_any_usual_encoding(tmp_path, encoding):
    assert read_model(written(tmp_path, "f =~ âge + x2\r\n".encode(encoding), "model.txt")) == "f =~ âge + x2\n"
