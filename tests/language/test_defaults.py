"""The expected tables are those that lavaan 0.7-2 gives, except where a test's name says otherwise."""

import pytest
from spec_helpers import CFA, Facts, build, covariances, is_one_parameter, refusal, row, values

from semstan.ir.values import complete


def test_the_whole_table_in_order():
    spec = build("f =~ x1 + x2 + x3\nf ~ age")
    assert [(spec.row_name(one), one.value, one.parameter) for one in spec.rows] == [
        ("f =~ x1", 1, None),
        ("f =~ x2", None, 0),
        ("f =~ x3", None, 1),
        ("f ~ age", None, 2),
        ("x1 ~~ x1", None, 3),
        ("x2 ~~ x2", None, 4),
        ("x3 ~~ x3", None, 5),
        ("f ~~ f", None, 6),
        ("x1 ~1", None, 7),
        ("x2 ~1", None, 8),
        ("x3 ~1", None, 9),
        ("f ~1", 0, None),
    ]
    assert spec.levels[0].covariates == ("age",)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("f =~ x1 + 2*x2 + x3", {}, {"f =~ x1": 1, "f =~ x2": 2}),
        ("f =~ start(0.5)*x1 + start(0.5)*x2", {}, {"f =~ x1": 0.5, "f =~ x2": None}),
        ("f =~ NA*x1 + x2", {}, {"f =~ x1": None}),
        ("f =~ a*x1 + a*x2 + x3", {}, {"f =~ x2": 1}),
        ("f =~ x2\nf =~ x1 + x3", {}, {"f =~ x2": 1, "f =~ x1": None}),
        (CFA + "g ~ f; f ~~ a*f", {"identification": "standardized"}, {"f =~ x1": None, "f ~~ f": 1, "g ~~ g": 1}),
        (CFA + "f ~~ NA*f; g ~~ 2*g", {"identification": "standardized"}, {"f ~~ f": None, "g ~~ g": 2}),
        ("f =~ x1; g =~ x2; h =~ x2 + x3; k =~ x4; x4 ~~ x4", {}, {"x1 ~~ x1": 0, "x2 ~~ x2": None, "x4 ~~ x4": None}),
        ("f =~ x1 + x2 + x3; g =~ f", {}, {"f ~~ f": 0}),
        (
            "i =~ 1*x1 + 1*x2; s =~ 0*x1 + 1*x2; y ~ i",
            {"kind": "growth"},
            {"x1~1": 0, "y~1": 0, "i~1": None, "s~1": None},
        ),
        ("y1 ~ 0 + x; y2 ~ 2*1; y3 + y4 ~ 0.5*x", {}, {"y1~1": 0, "y2~1": 2, "y3~x": 0.5, "y4~x": 0.5}),
        (CFA + "ghost =~ 0; f ~ ghost", {}, {"ghost ~~ ghost": None, "ghost ~1": 0}),
    ],
)
def test_what_is_fixed(text, options, expected):
    spec = build(text, **options)
    assert {name: row(spec, name).value for name in expected} == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (CFA, {}, {"f ~~ g"}),
        (CFA + "h =~ f + g", {}, set()),
        (CFA + "g ~ f + age", {}, set()),
        (CFA + "g + y1 + y2 ~ f", {}, {"g ~~ y1", "g ~~ y2", "y1 ~~ y2"}),
        ("y1 + y2 ~ x; y3 ~ y1 + y2", {}, set()),
        ("y1 + y2 ~ x; y3 ~ y1:x", {}, {"y2 ~~ y3"}),
        (CFA + "x1 + y ~ age", {}, {"f ~~ g"}),
        (CFA + "f + g + y ~ age", {"orthogonal": True}, {"f ~~ y", "g ~~ y"}),
        (CFA + "g ~~ f", {"orthogonal": True}, {"g ~~ f"}),
        (CFA + "ghost =~ 0", {}, {"f ~~ g"}),
        ("y ~ x1 + x2 + x3; x1 ~~ x1; x2 ~ 1", {}, set()),
    ],
)
def test_what_covaries(text, options, expected):
    assert covariances(build(text, **options)) == expected


def test_a_covariate_named_in_a_variance_or_intercept_is_modelled():
    level = build("y ~ x1 + x2 + x3; x1 ~~ x1; x2 ~ 1").levels[0]
    assert (level.outcomes, level.covariates) == (("y", "x1", "x2"), ("x3",))


def test_unlike_lavaan_a_constant_covaries_with_nothing():
    assert values(build(CFA + "g ~~ 0*g"), "f ~~ g") == [0]
    assert "must be 0" in refusal(CFA + "g ~~ 0*g; f ~~ g")


def test_effects_coding_holds_at_every_order():
    spec = build(CFA + "h =~ x7 + x8 + x9; top =~ f + g + h", identification="effects")
    filled = complete(spec, {number: 0.3 + number for number in spec.holders})
    table = dict(zip(map(spec.row_name, spec.rows), filled, strict=True))
    assert spec.n_parameters == 30 and row(spec, "top ~1").free
    for factor, indicators in (("f", ("x1", "x2", "x3")), ("top", ("f", "g", "h"))):
        assert sum(table[f"{factor} =~ {name}"] for name in indicators) == pytest.approx(3)
        assert sum(table[f"{name} ~1"] for name in indicators) == pytest.approx(0)


def test_effects_coding_leaves_a_factor_that_has_its_scale_and_origin():
    spec = build("f =~ 1*x1 + x2 + x3; x1 ~ 0*1; f ~ 1", identification="effects")
    assert not spec.constraints and spec.n_parameters == 9


def test_repeated_terms_merge_their_modifiers():
    spec = build('f =~ NA*x1 + a*x1 + start(2)*x1 + 0.4?x2 + equal("f=~x2")*x3 + lower(0)*upper(3)*x4')
    assert (row(spec, "a").free, row(spec, "a").start, row(spec, "f =~ x3").start) == (True, 2, 0.4)
    assert is_one_parameter(spec, "f =~ x2", "f =~ x3")
    assert (row(spec, "f =~ x4").lower, row(spec, "f =~ x4").upper) == (0, 3)


def test_a_factor_hides_a_column_of_its_name():
    assert build("y =~ x1 + x2 + x3").observed == ("x1", "x2", "x3")


def test_categorical_covariates_are_dummy_coded_inside_products_too():
    spec = build("y ~ town*x + b*sex")
    expected = ["town_b", "town_c", "x", "town_b:x", "town_c:x", "sex_m"]
    assert [one.rhs for one in spec.rows if one.op == "~"] == expected
    assert row(spec, "b").rhs == "sex_m"


def test_a_label_on_a_categorical_predictor_gives_each_dummy_its_own():
    spec = build("m ~ a*town; y ~ b*m + d*town:sex; gap := (a_c - a_b)*b")
    assert [row(spec, label).rhs for label in ("a_b", "a_c", "d_c")] == ["town_b", "town_c", "town_c:sex_m"]
    assert build("\n".join(spec.equations)).rows == spec.rows
    assert build("y + m ~ a*town").n_parameters == build("y + m ~ town").n_parameters - 2
    grouped = build("y ~ c(p, q)*town", group="site")
    assert [one.label for one in grouped.rows if one.label] == ["p_b", "p_c", "q_b", "q_c"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y ~ b*town + b*x", "can't tie x to town"),
        ("y ~ b*town; d := 2*b", "There are b_b, b_c"),
        ("y ~ 0*town:x", "2 coefficients"),
        ("y ~ town:town", "multiplied by itself"),
        ("sex_m =~ x1 + x2 + x3; y ~ sex", "both a category of sex"),
        ("y ~ 1*x + 2*x", "more than one value"),
        ("y ~ a*x + b*x", "more than one label"),
        ("y ~ 1*a*x1 + 2*a*x2", "yet tied"),
        ("y ~~ -1*y", "cannot be negative"),
        ("y ~~ 1*y; x ~~ 4*x; x ~~ 2.1*y", "correlation beyond 1"),
        ("y ~~ 1*y; x ~~ 4*x; x ~~ 2*y", "a perfect correlation"),
        ("f =~ x1 + x2 + x3; x2 ~ f", "same path"),
        ('y ~ equal("y ~ x3")*x1 + x2', "no parameter or label called y ~ x3"),
    ],
)
def test_refusals(text, words):
    assert words in refusal(text, Facts())
