import re
from ast import literal_eval

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from prepared import holzinger, prepared

from semstan import Moments, SemstanError, simulate, study
from semstan.data.outliers import suspected_codes
from semstan.data.prepare import prepare_new
from semstan.language.options import checked

FACTOR = "f =~ x1 + x2 + x3"
TWO_LEVEL = "level: 1\nx1 ~ x2\nlevel: 2\nx1 ~~ x1"


def ratings(rng, n, points=5):
    return np.digitize(rng.normal(size=n), np.linspace(-1.4, 1.4, points - 1)) + 1.0


def with_codes(frame, **codes):
    """Each code in its column's rows 3 to 8."""
    rows = (frame.index >= 3) & (frame.index < 9)
    return frame.assign(**{name: frame[name].mask(rows, code) for name, code in codes.items()})


@pytest.mark.parametrize("copies", [12, 150])
@pytest.mark.parametrize(
    ("role", "draw", "codes"),
    [
        *(("ordinal", ratings, codes) for codes in ([-1], [8], [7, 8, 9], [-9, -8, -1], [-99, 77, 999], [100])),
        ("continuous", ratings, [9]),
        ("ordinal", lambda rng, n: ratings(rng, n, 7), [9]),
        ("covariate", lambda rng, n: rng.integers(0, 2, n), [-9, 99]),
        ("covariate", lambda rng, n: rng.integers(18, 66, n), [-1, 99]),
        ("covariate", lambda rng, n: rng.lognormal(10, 0.7, n).round() * (rng.random(n) < 0.8), [-1, 9999999]),
        ("continuous", lambda rng, n: rng.normal(size=n), [-9, 99.9]),
        ("continuous", lambda rng, n: rng.normal(size=n), [-32768]),
        ("count", lambda rng, n: rng.negative_binomial(1, 0.25, n), [998, 999]),
    ],
)
def test_codes_stand_apart_whether_rare_or_common(role, draw, codes, copies):
    column = np.append(draw(np.random.default_rng(1), 350), np.resize(codes, copies)).astype(float)
    assert suspected_codes(column, role) == codes


def test_a_few_zeros_stand_apart_from_heights_but_not_from_counts():
    column = np.append(np.random.default_rng(1).normal(170, 9, 200).round(), [0, 0])
    assert (suspected_codes(column, "continuous"), suspected_codes(column, "count")) == ([0], [])


@pytest.mark.parametrize(
    ("role", "draw"),
    [
        ("covariate", lambda rng, n: rng.lognormal(10, 2, n).round()),
        ("covariate", lambda rng, n: np.repeat(rng.lognormal(8, 1.5, n).round(), 6)),
        ("continuous", lambda rng, n: rng.standard_t(2, n).round(2)),
        ("continuous", lambda rng, n: rng.lognormal(3.3, 0.8, n).round().clip(0, 99)),
        ("covariate", lambda rng, n: rng.normal(38, 6, n).round() * (rng.random(n) < 0.9)),
        ("count", lambda rng, n: rng.negative_binomial(0.3, 0.03, n)),
        ("count", lambda rng, n: rng.poisson(40, n) * (rng.random(n) < 0.5)),
        ("continuous", lambda rng, n: rng.normal(10, 0.9, n) * (rng.random(n) < 0.9)),
        ("covariate", lambda rng, n: rng.standard_cauchy(n)),
        ("covariate", lambda rng, n: 99 * (rng.random(n) < 0.02)),
        ("covariate", lambda rng, n: rng.choice([0, 1, 10, 100, 1000], n)),
        ("covariate", lambda rng, n: np.resize([0, 1, 2, 3, 9], n)),
        ("ordinal", lambda rng, n: rng.choice([0, 1, 3, 9], n)),
        ("ordinal", lambda rng, n: rng.choice([-2, -1, 1, 2], n)),
        ("ordinal", lambda rng, n: ratings(rng, n, 9)),
    ],
)
def test_honest_tails_and_sparse_scales_pass(role, draw):
    rng = np.random.default_rng(1)
    assert not any(suspected_codes(draw(rng, n).astype(float), role) for n in [30, 100, 1000] * 10)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize("years", [2, 7, 30])
def test_a_product_computed_as_a_column_passes(share, low, years):
    rng = np.random.default_rng(1)
    year, treated = 2001 + rng.integers(0, years, 300), np.where(rng.random(300) < share, 1, low)
    frame = pd.DataFrame({"y": rng.normal(size=300), "year": year, "treated": treated, "both": year * treated})
    np.testing.assert_array_equal(prepared("y ~ year + treated + both", frame)[1].column("both"), frame.both)


def test_zeros_that_no_other_column_explains_are_refused():
    frame = with_codes(holzinger().assign(height=lambda frame: (150 + 5 * frame.x2).round()), height=0)
    with pytest.raises(SemstanError, match="height holds 0 in 6 rows"):
        prepared("x1 ~ height + sex", frame)


@pytest.mark.parametrize("n", [25, 60, 200])
@pytest.mark.parametrize("role", ["ordinal", "continuous", "covariate"])
@pytest.mark.parametrize("code", [8, 9, 33])
def test_a_single_code_on_five_points_is_found(code, role, n):
    assert suspected_codes(np.append(np.resize([1.0, 2, 3, 3, 4, 4, 5], n), code), role) == [code]


def test_a_code_that_one_item_has_once_shows_in_all_of_them_together():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({f"x{item}": ratings(rng, 80, 7) for item in range(1, 7)})
    frame.loc[0, "x1"] = 9
    assert suspected_codes(frame.x1.to_numpy(), "ordinal") == []
    with pytest.raises(SemstanError, match=r"x1 holds 9 in row 0.*missing_codes=\[9\]"):
        prepared("f =~ " + " + ".join(frame), frame, ordered=True)


def test_a_rare_point_of_the_scale_that_other_items_use_is_no_code():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x1": np.append(8, ratings(rng, 99)), "x2": ratings(rng, 100, 9), "x3": ratings(rng, 100, 9)})
    assert prepared(FACTOR, frame, ordered=True)[0].categories["x1"] == (1, 2, 3, 4, 5, 8)


@pytest.mark.parametrize("whole", [False, True])
def test_subtotals_are_refused_wherever_they_stand(whole):
    scores = holzinger()[["school", "x1", "x2", "x3"]].round(0 if whole else 2)
    parts = [pd.concat([own, own.iloc[:, 1:].sum().to_frame().T]) for _, own in scores.groupby("school")]
    with pytest.raises(SemstanError, match=r"x1 holds .* in 2 rows.* remove a row of totals"):
        prepared("x1 ~ x2 + school", pd.concat(parts).sample(frac=1, random_state=1))


def test_an_outcome_with_heavy_tails_may_have_outliers_but_no_codes():
    options = {"families": {"x1": "student_t"}}
    frame = holzinger().assign(x1=lambda frame: frame.x1.mask(frame.index == 3, 500))
    assert prepared("x1 ~ x2", frame, **options)[1].column("x1")[3] == 500
    with pytest.raises(SemstanError, match="x1 holds 999"):
        prepared("x1 ~ x2", frame.replace({"x1": {500: 999}}), **options)


@pytest.mark.parametrize(
    ("model", "option", "code"), [(FACTOR, "group", 9), (TWO_LEVEL, "cluster", -99), (TWO_LEVEL, "cluster", 999)]
)
def test_a_code_is_no_group_or_cluster_among_numbered_ones(model, option, code):
    frame = with_codes(holzinger().assign(unit=1 + np.arange(301) % (2 if option == "group" else 30)), unit=code)
    with pytest.raises(SemstanError, match=rf"unit holds {code} .* missing_codes=.*\[{code}\]"):
        prepared(model, frame, **{option: "unit"})
    assert prepared(model, frame, missing_codes=[code], **{option: "unit"})[1].dropped == {"missing unit": 6}


@pytest.mark.parametrize("given", [None, [-99], {"x1": [-99]}])
def test_the_advice_makes_just_the_codes_missing(given):
    clean = holzinger().assign(x3=lambda frame: 100 * frame.x3.round(2) + 750)
    clean.loc[0, "x3"] = 999
    frame = with_codes(clean, x1=-99, x2=999)
    with pytest.raises(SemstanError, match="in 6 rows, first in row 3") as caught:
        prepared(FACTOR, frame, missing_codes=given)
    advice = literal_eval(re.search(r"missing_codes=(\{.*\})\.", str(caught.value))[1])
    _, dataset = prepared(FACTOR, frame, missing_codes=advice)
    np.testing.assert_array_equal(dataset.values, with_codes(clean, x1=np.nan, x2=np.nan)[["x1", "x2", "x3"]])
    assert "Values that are missing by their code: 6 of x1, 6 of x2." in dataset.notes


@pytest.mark.parametrize("codes", [[], {"x1": []}])
def test_the_user_can_say_that_there_are_no_codes(codes):
    assert prepared(FACTOR, with_codes(holzinger(), x1=-99), missing_codes=codes)[1].column("x1")[3] == -99


def test_a_categorical_is_taken_at_its_word_and_still_loses_the_listed_codes():
    frame = holzinger().assign(u=pd.Categorical(np.resize([1, 2, 3, 99], 301), ordered=True))
    assert prepared("u ~ x1", frame)[0].categories["u"] == (1, 2, 3, 99)
    assert prepared("u ~ x1", frame, missing_codes=[99])[0].categories["u"] == (1, 2, 3)


@pytest.mark.parametrize(("model", "options"), [("x1 ~ school", {}), (FACTOR, {"group": "school"})])
def test_a_code_is_no_level_or_group(model, options):
    frame = with_codes(holzinger(), school="-99")
    with pytest.raises(SemstanError, match="school holds -99"):
        prepared(model, frame, **options)
    spec, dataset = prepared(model, frame, missing_codes=[-99], **options)
    assert set(spec.groups or dataset.dummy_levels["school"]) == {"Pasteur", "Grant-White"}


def test_one_list_for_all_columns_spares_a_cluster_among_the_others():
    frame = with_codes(holzinger().assign(room=np.arange(301) // 3), room=999)
    _, dataset = prepared(TWO_LEVEL, frame, cluster="room", missing_codes=[99, 999])
    assert dataset.dropped == {"missing room": 6} and 99 in dataset.unit_ids(2)


def test_codes_are_found_in_text_in_single_precision_and_in_every_imputed_frame(tmp_path):
    frame = with_codes(holzinger(), x1=99.9, x2=-99).astype({"x1": "float32", "x2": str})
    with pytest.raises(SemstanError, match=r"missing_codes=\[-99, 99\.9\]"):
        prepared(FACTOR, frame)
    assert prepared(FACTOR, [frame, frame], missing_codes=[99.9, -99])[1].sample.counts.tolist() == [295, 295, 301]
    pyreadstat.write_sav(frame, tmp_path / "data.sav")
    assert prepared(FACTOR, tmp_path / "data.sav", missing_codes=[99.9, -99])[1].sample.counts[0] == 295


def test_new_rows_lose_the_codes_of_the_fit_and_are_refused_for_others():
    spec, fitted = prepared(FACTOR, holzinger(), missing_codes=[-99])
    new, options = pd.DataFrame({"x1": [-99, 500], "x2": [5, 6], "x3": [2, 3]}), checked(missing_codes=[-99])
    np.testing.assert_array_equal(prepare_new(new, spec, options, fitted).column("x1"), [np.nan, 500])
    with pytest.raises(SemstanError, match="x2 holds 999 in row 1"):
        prepare_new(new.assign(x2=[5, 999]), spec, options, fitted)
    assert prepare_new(new.assign(x2=pd.Categorical([5, 999])), spec, options, fitted).column("x2")[1] == 999


def test_codes_in_a_simulations_covariates_are_refused():
    with pytest.raises(SemstanError, match="x1 holds -99"):
        simulate("y ~ 0.5*x1", covariates=with_codes(holzinger(), x1=-99)[["x1"]])


def test_a_study_fits_whatever_it_simulates():
    population = "k ~ 9*x + 0*1"  # counts near 1, and one in the thousands
    covariates = pd.DataFrame({"x": [0] * 59 + [1]})
    options = {"families": {"k": "poisson"}, "chains": 1, "draws": 20, "workers": 1, "progress": False}
    result = study(population, covariates=covariates, replications=1, seed=1, missing_codes=[2], **options)
    assert result.runs["error"].isna().all() and result.refit(1).model.dataset.sample.complete


def test_codes_that_cannot_apply_are_refused():
    with pytest.raises(SemstanError, match=r"names X1, which is not a column .* Did you mean x1"):
        prepared(FACTOR, holzinger(), missing_codes={"X1": [9]})
    with pytest.raises(SemstanError, match="not enough for missing_codes"):
        prepared(FACTOR, Moments(holzinger()[["x1", "x2", "x3"]].cov(), 301), missing_codes=[9])
