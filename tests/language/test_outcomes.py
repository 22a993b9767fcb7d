import pytest
from spec_helpers import Facts, build, covariances, refusal, row


def test_an_ordinal_item_has_thresholds_in_place_of_intercept_and_variance():
    spec = build("u1 ~ x", ordered=["u1"])
    expected = {"u1 ~ x": None, "u1 | t1": None, "u1 | t2": None, "u1 | t3": None, "u1 ~~ u1": 1, "u1 ~1": 0}
    assert {spec.row_name(one): one.value for one in spec.rows} == expected


def test_what_makes_an_outcome_ordinal():
    text = "f =~ u1 + u2 + x1; y ~ f + u3"
    assert build(text, ordered=True, families={"x1": "normal"}).families == {"u1": "probit", "u2": "probit"}
    assert build(text, Facts(ordered=("u2", "u3")), link="logit").families == {"u2": "logit"}
    assert build(text + "; u1 | 0*t1").families == {"u1": "probit"}


def test_without_data_thresholds_give_the_categories():
    assert build("u ~ x; u | t1 + t2", None).categories == {"u": (1, 2, 3)}
    assert "Data are needed" in refusal("u ~ x", None, ordered=["u"])


def test_each_family_has_its_own_rows():
    spec = build(
        "y1 + y2 + y3 ~ x; y3 | 4*df", families={"y1": "poisson", "y2": "negative_binomial", "y3": "student_t"}
    )
    own = [spec.row_name(one) for one in spec.rows if one.op in ("|", "~~")]
    assert own == ["y3 | df", "y2 | shape", "y3 ~~ y3"] and row(spec, "y3 | df").value == 4


@pytest.mark.parametrize(("link", "expected"), [("probit", {"u1 ~~ y"}), ("logit", set())])
def test_only_normal_residuals_covary_by_default(link, expected):
    assert covariances(build("u1 + y ~ x", ordered=["u1"], link=link)) == expected


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("u1 ~ x; u1 | t4", {}, "last threshold is t3"),
        ("u1 ~ x; u1 | 1*t1 + 0*t3", {}, "must rise"),
        ("u1 ~ x; u1 | a*t1 + a*t2", {}, "must rise"),
        ("u1 ~ x; u1 ~~ 0*u1", {"ordered": ["u1"]}, "must be above 0"),
        ("u1 ~~ u2", {"ordered": ["u1"], "link": "logit"}, "u1 is logit"),
        ("y ~~ x", {"families": {"y": "student_t"}}, "y is student_t"),
        ("y ~ x; y ~~ y", {"families": {"y": "poisson"}}, "no residual variance"),
        ("y ~ x; y | 1*df", {"families": {"y": "student_t"}}, "must be above 2"),
        ("y ~ x; y | shape", {"families": {"y": "student_t"}}, "has df"),
        ("f =~ x1 + x2; f | t1", {}, "f has no t1"),
        ("y ~ x", {"ordered": ["x"]}, "only predicts"),
        ("y ~ x", {"ordered": True}, "has none"),
        ("y1 ~ x", {"families": {"Y1": "poisson"}}, "Did you mean y1?"),
    ],
)
def test_refusals(text, options, words):
    assert words in refusal(text, **options)
