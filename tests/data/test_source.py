import numpy as np
import pandas as pd
import pytest
from prepared import holzinger, prepared

from semstan import SemstanError
from semstan.data.loading import load
from semstan.data.prepare import prepare
from semstan.options import Options


def column(values, dtype=None):
    return load({"v": pd.Series(values, dtype=dtype)})[0].column("v")


@pytest.mark.parametrize(
    "data",
    [
        {"a": [1, 2], "b": [3, 5]},
        [{"a": 1, "b": 3}, {"a": 2, "b": 5}],
        np.array([(1, 3), (2, 5)], "i4,i4").astype([("a", "i4"), ("b", "i4")]),
    ],
)
def test_anything_that_pandas_makes_a_frame_of_is_data(data):
    (source,) = load(data)
    assert source.column("b").numbers.tolist() == [3, 5]


def test_columns_without_text_names_are_named_by_text():
    assert load(np.eye(2))[0].columns == ("0", "1")


@pytest.mark.parametrize(("data", "words"), [(3, "must be a table"), ({"a": []}, "no rows"), ([], "no columns")])
def test_what_is_no_table_is_refused(data, words):
    with pytest.raises(SemstanError, match=words):
        load(data)


def test_the_users_frame_is_neither_changed_nor_followed():
    frame = holzinger()
    frame.loc[3, "x1"] = np.nan
    before = frame.copy()
    _, dataset = prepared("x1 ~ x2 + school", frame)
    pd.testing.assert_frame_equal(frame, before)
    frame.loc[0, "x2"] = 99.0
    assert dataset.column("x2")[0] == before.x2[0]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1.5", " 2", "-3e2"], [1.5, 2, -300]),
        (["1,5", "2", "1.234,5"], [1.5, 2, 1234.5]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.250", "2"], [1.25, 2]),
        (["1", "n/a", ".", "", None, "2"], [1, np.nan, np.nan, np.nan, np.nan, 2]),
        ([1, "2.5", None], [1, 2.5, np.nan]),
    ],
)
def test_numbers_that_arrived_as_text_are_read_and_never_dummy_coded(texts, numbers):
    np.testing.assert_array_equal(column(texts).numbers, numbers)
    assert column(texts).levels is None


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["1", "2", "refused", "4"], "'refused' in row 2"),
        (["-", "-", "-", "-", "4", "5"], "'-' in row 0"),
        (["1,250", "2,500"], "decimals or thousands"),
        (["1.5", "2,5", "3.5"], "'2,5' in row 1"),
        (["5%", "7%"], "'5%' in row 0"),
    ],
)
def test_stray_text_among_numbers_is_named_with_its_row(texts, words):
    assert column(texts).levels is None
    with pytest.raises(SemstanError, match=words):
        column(texts).numbers  # noqa: B018


def test_groups_are_text_by_first_appearance_without_the_missing():
    (source,) = load({"number": [2.0, np.nan, 1.0, 2.0], "word": ["b", " ", "a ", "a"]})
    assert source.groups("number") == ("2", "1")
    assert source.groups("word") == ("b", "a")


@pytest.mark.parametrize("values", [[True, False], [True, None, False], pd.array([True, None, False])])
def test_booleans_are_ordinal_unasked_and_numeric_as_covariates(values):
    read = column(values)
    assert (read.is_ordered, read.categories, read.levels) == (True, (0, 1), None)


def test_a_duplicate_name_is_refused_only_if_the_model_uses_it():
    frame = holzinger().rename(columns={"x9": "x8"})
    assert len(prepared("x1 ~ x2", frame)[1]) == 301
    with pytest.raises(SemstanError, match="2 columns called x8"):
        prepared("x1 ~ x8", frame)


def test_imputed_frames_are_coded_alike():
    first = pd.DataFrame({"u": [0, 2, 2, 0, 2], "x": [1.0, 3, 2, 5, 4]})
    sources = load([first, first.assign(u=[0, 1, 2, 0, 2])])
    spec, dataset = prepared("u ~ x", [first, first.assign(u=[0, 1, 2, 0, 2])], ordered=["u"])
    assert dataset.column("u").tolist() == [1, 3, 3, 1, 3]
    assert prepare(sources, spec, Options(ordered=["u"]))[1].column("u").tolist() == [1, 2, 3, 1, 3]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda frame: frame.drop(columns="x9"), "differ in x9"),
        (lambda frame: frame.iloc[1:], "301 and 2 has 300"),
        (lambda frame: frame.iloc[::-1], "same order"),
        (lambda frame: frame.assign(x2=frame.x2.mask(frame.index == 7)), "x2 is missing in row 7 of frame 2"),
    ],
)
def test_imputed_frames_that_disagree_are_refused(change, words):
    spec, _ = prepared("x1 ~ x2", holzinger())
    with pytest.raises(SemstanError, match=words):
        prepare(load([holzinger(), change(holzinger())]), spec, Options())
