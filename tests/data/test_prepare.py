import numpy as np
import pandas as pd
import pytest
from prepared import holzinger, prepared

from semstan import SemstanError
from semstan.data.covariates import with_covariate_model
from semstan.data.prepare import prepare_new
from semstan.options import Options

FACTOR = "f =~ x1 + x2 + x3"
TWO_LEVEL = "level: 1\nx1 ~ x2\nlevel: 2\nx1 ~ w"


@pytest.fixture
def frame():
    frame = holzinger().set_index("id")
    room = np.arange(len(frame)) % 20
    return frame.assign(room=[f"r{each}" for each in room], w=np.sin(room))


def with_missing(frame, **rows):
    return frame.assign(**{name: frame[name].mask(np.isin(np.arange(len(frame)), own)) for name, own in rows.items()})


def test_whatever_was_observed_is_used_and_dropped_rows_are_counted(frame):
    incomplete = with_missing(frame, x1=[0, 1], x2=[0, 2], x3=[0], school=[5, 6])
    spec, dataset = prepared(FACTOR, incomplete, group="school")
    assert spec.groups == ("Pasteur", "Grant-White")
    assert dataset.dropped == {"missing school": 2, "no outcome observed": 1}
    np.testing.assert_array_equal(dataset.values, incomplete.loc[dataset.index, ["x1", "x2", "x3"]])
    assert [sample.complete for sample in dataset.sample.groups] == [False, True]


def test_listwise_deletion_looks_only_at_the_models_columns(frame):
    _, dataset = prepared("x1 ~ x2", with_missing(frame, x1=[0], x2=[1, 2], x9=[3]), missing="listwise")
    assert dataset.index.equals(frame.index[3:])
    assert sum(dataset.dropped.values()) == 3


def test_variables_that_a_group_leaves_out_cost_it_no_rows(frame):
    model = "group: 1\nf =~ x1 + x2 + x3 + x4\nf ~ x9\ngroup: 2\nf =~ x1 + x2 + x3"
    incomplete = frame.assign(x9=frame.x9.where(frame.school == "Pasteur"))
    _, dataset = prepared(model, incomplete, group="school", missing="listwise")
    assert len(dataset) == 301
    assert np.isnan(dataset.column("x4")).tolist() == (frame.school != "Pasteur").tolist()


def test_uneven_codes_are_numbered_alike_in_all_groups(frame):
    codes = np.where(frame.school == "Pasteur", np.resize([5, 0, 2], 301), np.resize([5, 0], 301))
    spec, dataset = prepared("u ~ x1", frame.assign(u=codes), ordered=["u"], group="school")
    assert spec.categories["u"] == (0, 2, 5)
    assert dataset.column("u").tolist() == [{0: 1, 2: 2, 5: 3}[code] for code in codes]
    assert any("category 2 in Grant-White of u" in note for note in dataset.notes)


def test_text_categories_keep_their_declared_order_without_the_unchosen(frame):
    answers = pd.Categorical(np.resize(["often", "never", "always"], 301), ["never", "rarely", "often", "always"], True)
    spec, dataset = prepared("u ~ x1", frame.assign(u=answers))
    assert spec.categories["u"] == ("never", "often", "always")
    assert dataset.column("u")[:3].tolist() == [2, 1, 3]
    assert any("Nobody chose rarely on u" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("kind", "reference", "dummies"),
    [
        (str, "high", ["low", "mid"]),
        (pd.CategoricalDtype(["none", "mid", "low", "high"]), "mid", ["low", "high"]),
        (pd.CategoricalDtype(["low", "mid", "high"], ordered=True), "low", ["mid", "high"]),
    ],
)
def test_categorical_covariates_are_dummy_coded(frame, kind, reference, dummies):
    dose = pd.Series(np.resize(["low", "mid", None, "high"], 301), frame.index).astype(kind)
    spec, dataset = prepared("x1 ~ dose", frame.assign(dose=dose))
    assert spec.levels[0].covariates == tuple(f"dose_{level}" for level in dummies)
    for level in dummies:
        np.testing.assert_array_equal(dataset.column(f"dose_{level}"), np.where(dose.isna(), np.nan, dose == level))
    assert f"dose is dummy coded, with {reference} as the reference level." in dataset.notes


def test_a_dummy_never_takes_the_name_of_a_column(frame):
    _, dataset = prepared("x1 ~ school + school_Pasteur", frame.assign(school_Pasteur=frame.x2))
    np.testing.assert_array_equal(dataset.column("school_Pasteur"), frame.x2)
    np.testing.assert_array_equal(dataset.column("school_Pasteur_"), frame.school == "Pasteur")


def test_an_ordered_covariate_with_numbers_for_categories_is_those_numbers(frame):
    _, dataset = prepared("x1 ~ ageyr", frame.astype({"ageyr": pd.CategoricalDtype(range(20), ordered=True)}))
    np.testing.assert_array_equal(dataset.column("ageyr"), frame.ageyr)


def test_clusters_come_in_any_order_and_their_values_on_any_of_their_rows(frame):
    sparse = with_missing(frame, w=range(200), room=[0]).sample(frac=1, random_state=1)
    _, dataset = prepared(TWO_LEVEL, sparse, cluster="room")
    assert dataset.dropped == {"missing room": 1}
    assert dataset.unit_ids(2)[dataset.cluster].tolist() == frame.room[dataset.index].tolist()
    np.testing.assert_array_equal(dataset.column("w"), frame.w[dataset.index])
    means = sparse.groupby("room").x1.mean()[dataset.unit_ids(2)]
    np.testing.assert_allclose(dataset.unit_means(2)[:, dataset.names.index("x1")], means)


def test_an_id_that_two_groups_use_is_two_clusters(frame):
    _, dataset = prepared(TWO_LEVEL, frame, cluster="room", group="school")
    assert len(dataset.unit_ids(2)) == 40 and dataset.unit_ids(2)[0] == "r0 (Pasteur)"
    assert (pd.Series(dataset.group).groupby(dataset.cluster).nunique() == 1).all()


def in_pasteur(value):
    return lambda frame: frame.x2.mask(frame.school == "Pasteur", value)


def centred(frame):
    return frame.x2 - frame.groupby("room").x2.transform("mean")


def total(frame):
    return frame.x1 + 2 * frame.x2


@pytest.mark.parametrize(
    ("model", "columns", "options", "words"),
    [
        (FACTOR, {"x2": np.nan}, {}, "x2 has no values"),
        (FACTOR, {"x2": 0.1}, {}, "x2 has no variance"),
        (FACTOR, {"x2": in_pasteur(0.1)}, {"group": "school"}, "x2 has no variance in group Pasteur"),
        (FACTOR, {"x2": in_pasteur(np.nan)}, {"group": "school"}, "x2 has no values in group Pasteur"),
        ("x2 ~ x1", {"x2": in_pasteur(np.nan)}, {"group": "school"}, "No rows of group Pasteur"),
        ("x1 ~ x2", {"x2": in_pasteur(1)}, {"group": "school"}, "no variance in group Pasteur.*hold it equal"),
        (FACTOR, {"x2": in_pasteur(-np.inf)}, {}, "x2 holds an infinite value: '-inf' in row 1"),
        (FACTOR, {"x2": lambda frame: frame.school}, {}, "x2 holds text, not numbers: 'Pasteur' in row 1"),
        ("x1 ~ x2", {"x2": lambda frame: pd.to_datetime(frame.ageyr)}, {}, "x2 holds dates"),
        ("x1 ~ x2", {"x2": lambda frame: "p" + frame.index.astype(str)}, {}, "301 different categories"),
        ("school ~ x1", {}, {"ordered": ["school"]}, "no declared order"),
        (
            "school ~ x1",
            {"school": lambda frame: frame.school.astype("category")},
            {"ordered": ["school"]},
            "no declared",
        ),
        ("x2 ~ x1", {}, {"ordered": ["x2"]}, "x2 has 25 different values"),
        ("x2 ~ x1", {}, {"families": {"x2": "poisson"}}, "count.*'7.75' in row 1"),
        ("sex ~ x1", {"sex": lambda frame: -frame.sex}, {"families": {"sex": "poisson"}}, "count.*'-1' in row 1"),
        ("grade ~ x1\nx2 ~ grade", {}, {"ordered": ["grade"], "link": "logit"}, "grade predicts x2 by its observed"),
        (FACTOR, {"x3": total}, {}, "x3 is an exact linear function of x1, x2"),
        (
            FACTOR,
            {"x3": lambda frame: total(frame).mask(frame.sex == 1)},
            {},
            "x3 is an exact linear function of x1, x2",
        ),
        ("x4 ~ x1 + x2 + x5 + x3", {"x3": total}, {}, "x3 is an exact linear function of x1, x2:.*predictors of x4"),
        ("x1 ~ sex + sex:sex", {}, {}, "sex:sex is an exact linear function of sex"),
        (
            TWO_LEVEL,
            {"w": lambda frame: frame.w.mask(frame.index == 25, 0.9)},
            {"cluster": "room"},
            "w .* inside room r",
        ),
        (TWO_LEVEL, {"x1": lambda frame: frame.w**2}, {"cluster": "room"}, "x1 never varies inside a cluster"),
        (TWO_LEVEL + " + x2", {"x2": centred}, {"cluster": "room"}, "x2 has the same mean in every cluster"),
        (TWO_LEVEL, {"room": range(301)}, {"cluster": "room"}, "single row"),
    ],
)
def test_data_that_cannot_carry_the_model_are_refused_by_name(frame, model, columns, options, words):
    with pytest.raises(SemstanError, match=words):
        prepared(model, frame.assign(**columns), **options)


def test_a_copied_column_is_found_although_no_row_is_complete(frame):
    incomplete = frame.assign(x4=frame.x1, x2=frame.x2.where(frame.sex == 1), x3=frame.x3.where(frame.sex == 2))
    with pytest.raises(SemstanError, match="x4 is an exact linear function of x1"):
        prepared("f =~ x1 + x2 + x3 + x4", incomplete)


def test_what_another_group_or_equation_makes_up_for_is_accepted(frame):
    assert len(prepared("x1 ~ b*x2", frame.assign(x2=in_pasteur(1)), group="school")[1]) == 301
    assert len(prepared("x4 ~ x1 + x2\nx5 ~ x3", frame.assign(x3=total))[1]) == 301


def test_fewer_rows_than_variables_are_noted_but_too_many_predictors_refused(frame):
    _, dataset = prepared("f =~ x1 + x2 + x3 + x4 + x5 + x6 + x7 + x8 + x9", frame[:6])
    assert "only 6 rows for 9 variables" in dataset.notes[0]
    with pytest.raises(SemstanError, match="x1 has 6 predictors, but there are only 6 rows"):
        prepared("x1 ~ x2 + x3 + x4 + x5 + x6 + x7", frame[:6])


def test_new_rows_are_coded_as_the_fitted_ones_were(frame):
    spec, fitted = prepared("f =~ x1 + x2 + ageyr\nf ~ school + x9", frame, ordered=["ageyr"], group="sex")
    new = pd.DataFrame({"ageyr": [13, 16, 13], "school": "Pasteur", "x9": [1, 1, None], "sex": 2}, index=[*"abc"])
    dataset = prepare_new(new, spec, Options(group="sex"), fitted)
    assert (dataset.index.tolist(), dataset.group.tolist(), dataset.dropped) == (["a", "b"], [1, 1], {"missing x9": 1})
    np.testing.assert_array_equal(dataset.columns(["x1", "ageyr", "school_Pasteur"]), [[np.nan, 3, 1], [np.nan, 6, 1]])
    for column, value in {"school": "Eton", "ageyr": 40, "sex": 3}.items():
        with pytest.raises(SemstanError, match=f"{column} holds '{value}' in row a, which the model does not know"):
            prepare_new(new.assign(**{column: value}), spec, Options(group="sex"), fitted)


def test_complete_covariates_need_no_model(frame):
    spec, dataset = prepared("x1 ~ x2", with_missing(frame, x1=[0]))
    assert with_covariate_model(spec, dataset) is spec


def test_incomplete_covariates_get_a_saturated_model_and_keep_their_rows(frame):
    spec, dataset = prepared("x1 ~ x2 + x4 + x3", with_missing(frame, x2=[0, 1], x4=[1, 2]), group="school")
    full = with_covariate_model(spec, dataset)
    hidden = full.rows[len(spec.rows) :]
    rows = {"x2 ~1", "x2 ~ x3", "x4 ~1", "x4 ~ x3", "x2 ~~ x2", "x2 ~~ x4", "x4 ~~ x4"}
    assert {full.row_name(row) for row in hidden} == {f"{row} [{group}]" for row in rows for group in spec.groups}
    assert all(row.hidden for row in hidden) and len(full.holders) == len(spec.holders) + 14
    assert (full.levels[0].covariates, full.n_parameters, len(dataset)) == (("x3",), spec.n_parameters, 301)
    assert "3 rows have a missing covariate" in dataset.notes[0] and "a normal model of x2, x4" in dataset.notes[0]


def test_each_level_models_its_own_covariates(frame):
    incomplete = with_missing(frame, x2=[0], w=range(0, 301, 20))
    spec, dataset = prepared("level: 1\nx1 ~ x2 + x3\nlevel: 2\nx1 ~ w + x3", incomplete, cluster="room")
    full = with_covariate_model(spec, dataset)
    names = {full.row_name(row) for row in full.rows if row.hidden}
    assert {"x2 ~1 [within]", "w ~~ w [between]", "x3 ~ x2 [within]", "x3 ~ w [between]"} <= names
    assert "x2 ~ x3 [within]" not in names


def test_a_covariance_of_variables_that_no_row_has_together_is_noted(frame):
    unpaired = with_missing(frame, x1=range(150), x2=range(150, len(frame)))
    assert any("both variables of x1 ~~ x2." in note for note in prepared("x1 ~~ x2 + x3", unpaired)[1].notes)
    assert not any("both variables" in note for note in prepared(FACTOR, unpaired)[1].notes)


def test_so_is_one_of_factors_whose_indicators_no_row_has_together(frame):
    model = FACTOR + "; g =~ x4 + x5 + x6; h =~ x7 + x8 + x9"
    early, late = range(150), range(150, len(frame))
    unpaired = with_missing(frame, x1=early, x2=early, x3=early, x4=late, x5=late, x6=late)
    assert any("both variables of f ~~ g." in note for note in prepared(model, unpaired)[1].notes)
    linked = with_missing(frame, x1=early, x2=early, x4=late, x5=late, x6=late)
    assert not any("both variables" in note for note in prepared(model, linked)[1].notes)


@pytest.mark.parametrize("mark", ["NA", ".", "nan"])
def test_a_mark_for_a_missing_value_is_no_group_or_level_unless_declared(frame, mark):
    marked = frame.assign(school=frame.school.where(np.arange(len(frame)) >= 20, mark))
    spec, dataset = prepared(FACTOR, marked, group="school")
    assert mark not in spec.groups and dataset.dropped == {"missing school": 20}
    assert np.isnan(prepared("x1 ~ school", marked)[1].column("school_Pasteur")).sum() == 20
    assert mark in prepared(FACTOR, marked.astype({"school": "category"}), group="school")[0].groups


def test_a_level_that_one_imputed_frame_lacks_is_named(frame):
    with pytest.raises(SemstanError, match="Level r1 of room does not occur in every imputed frame"):
        prepared("x1 ~ room", [frame.assign(room=frame.room.replace("r1", "r2")), frame])


def test_a_group_that_one_imputed_frame_lacks_is_named(frame):
    other = frame.assign(room=frame.room.replace("r0", "r1"))
    with pytest.raises(SemstanError, match="group r0 are in one of the imputed frames"):
        prepared(FACTOR, [other, frame], group="room")


def test_an_incomplete_count_of_clusters_cannot_predict():
    frame = holzinger().assign(room=lambda frame: frame.index % 30)
    frame = frame.assign(w=np.sin(frame.room), visits=(frame.room % 4).mask(frame.room == 0))
    with pytest.raises(SemstanError, match="visits predicts x1 by its observed value, but"):
        prepared(TWO_LEVEL + " + visits\nvisits ~ w", frame, cluster="room", families={"visits": "poisson"})
