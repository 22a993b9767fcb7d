import csv

import openpyxl
import pandas as pd
import pytest
from made_up_fits import made_up, noise

import semstan


@pytest.fixture(scope="module")
def fit():
    return made_up("f =~ `=1+1` + `-größe` + `#N/A`", noise(["=1+1", "-größe", "#N/A"]), {"f =~ `-größe`": -0.5})


def test_xlsx_holds_text_and_numbers_but_no_formula(fit, tmp_path):
    fit.save_tables(tmp_path / "tables.xlsx")
    book = openpyxl.load_workbook(tmp_path / "tables.xlsx")
    assert book.sheetnames == ["estimates", "standardized", "r_squared", "priors"]
    assert not {cell.data_type for sheet in book for row in sheet for cell in row} & {"f", "e"}
    header, first, second, *_ = book["estimates"].values
    assert first[:3] == ("f", "=~", "=1+1") and second[header.index("median")] == -0.5


def test_csv_marks_what_a_spreadsheet_would_run(fit, tmp_path):
    fit.save_tables(tmp_path / "tables.csv")
    with (tmp_path / "tables.csv").open(encoding="utf-8-sig") as file:
        first, second, *_ = csv.DictReader(file)
    assert (first["lhs"], first["op"], first["rhs"], second["rhs"]) == ("f", "'=~", "'=1+1", "'-größe")
    assert float(second["median"]) == -0.5 and float(first["std_median"]) == pytest.approx(0.5**0.5)


def test_any_table_keeps_its_index_and_headers_as_text(fit, tmp_path):
    semstan.write_table(fit.implied().cov, tmp_path / "cov.csv")
    table = pd.read_csv(tmp_path / "cov.csv", index_col=0)
    assert table.loc["'=1+1", "'-größe"] == -0.5


def test_a_path_that_will_not_do_is_refused(fit, tmp_path):
    with pytest.raises(semstan.SemstanError, match=r"\.csv, \.xlsx"):
        fit.save_tables(tmp_path / "tables.doc")
    with pytest.raises(semstan.SemstanError, match="Can't write"):
        fit.save_tables(tmp_path / "nowhere" / "tables.csv")


def test_a_series_is_a_table(fit, tmp_path):
    semstan.write_table(fit.implied().mean, tmp_path / "means.xlsx")
    assert pd.read_excel(tmp_path / "means.xlsx", engine="openpyxl")["mean"].tolist() == pytest.approx(
        fit.implied().mean.tolist()
    )


@pytest.mark.parametrize("table", [{}, [1], {"a/b": pd.DataFrame({"a": [1]})}, pd.DataFrame({"a": ["\x01"]})])
def test_what_a_workbook_cannot_hold_is_refused(table, tmp_path):
    with pytest.raises(semstan.SemstanError):
        semstan.write_table(table, tmp_path / "table.xlsx")
    assert not list(tmp_path.iterdir())


def test_what_is_no_path_is_refused(fit):
    for call in (fit.save_tables, fit.save, semstan.load):
        with pytest.raises(semstan.SemstanError, match="named by its path"):
            call(None)
