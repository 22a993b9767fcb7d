import pytest
from spec_helpers import CFA, COLUMNS, FACTS, Facts, build, refusal, row


def terms(text, facts=FACTS, **options):
    return [(one.label, one.rhs) for one in build(text, facts, **options).rows if one.op == "~" and one.lhs == "y"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CFA + "y ~ f*g", "f g f:g"),
        (CFA + "y ~ f:g + f:f", "f:g f:f"),
        (CFA + "y ~ g + g:f + f*g", "g g:f f"),
        (CFA + "y ~ f*g*x", "f g x f:g f:x g:x f:g:x"),
        ("y ~ x1*x2", "x1 x2 x1:x2"),
        ("y ~ x1*x1", "x1 x1:x1"),
        ("y ~ x1*x2*x3", "x1 x2 x3 x1:x2 x1:x3 x2:x3 x1:x2:x3"),
        ("y ~ x1:x2*x3", "x1:x2 x3 x1:x2:x3"),
        ("y ~ x1 + x1*x2 + x1*x3", "x1 x2 x1:x2 x3 x1:x3"),
    ],
)
def test_products_multiply_out(text, expected):
    assert terms(text) == [("", term) for term in expected.split()]


@pytest.mark.parametrize("use", ["d := 2*age", "age > 0", "y ~~ age*y", "m ~ age*1"])
def test_a_column_that_is_used_as_a_label_is_one(use):
    assert terms(f"y ~ age*x; {use}") == [("age", "x")]


def test_a_label_named_in_the_priors_is_used():
    assert terms("y ~ age*x", priors={"age": "normal(0, 1)"}) == [("age", "x")]


def test_a_product_takes_modifiers():
    assert row(build("y ~ b*x1:x2"), "y ~ x2:x1").label == "b"


@pytest.mark.parametrize("text", ["y1 ~ age*x; y2 ~ age*x", "y1 + y2 ~ age*x", "y1 ~ age*x + age*m"])
def test_a_column_before_several_terms_is_refused_with_both_spellings(text):
    message = refusal(text)
    assert "age:x" in message and 'label("age")*x' in message


@pytest.mark.parametrize("text", ["y ~ xi_1*xi2", "y ~ Xi1*xi2", "y1 + y2 ~ xi.1*xi2"])
def test_an_unused_label_that_is_nearly_a_variable_is_refused(text):
    assert "xi1:xi2" in refusal("xi1 =~ x1 + x2; xi2 =~ x3 + x4;" + text)


def test_an_unused_label_that_is_nearly_a_column_is_refused():
    assert "age:x" in refusal("y ~ Age*x")


@pytest.mark.parametrize("text", ["y ~ b*x1*x2", "y ~ 0.5*x1*x2", "y ~ x1*start(1)*x2"])
def test_a_modifier_on_a_crossing_is_refused(text):
    assert "x1 + x2 + x1:x2" in refusal(text)


def test_without_data_only_what_looks_like_a_label_is_one():
    assert terms("y ~ c*x + b1*x1 + slope*m; y2 ~ slope*m", None) == [("c", "x"), ("b1", "x1"), ("slope", "m")]
    assert terms(CFA + "y ~ f*g", None)[-1] == ("", "f:g")
    for text in ("y ~ x1*x2", "y ~ age*sex", "y ~ x*z", "y ~ b1*b2", "y ~ x1*x2 + x1*x3"):
        assert "Without data" in refusal(text, None)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("y ~ m:x; m ~ y", {}, "The product m:x"),
        ("y ~ m + x; m ~ y", {"ordered": ["m"]}, "The probit outcome m"),
        ("y ~ m + x; m ~ y", {"families": {"y": "poisson"}}, "The poisson outcome y"),
        ('level: 1\ny ~ rv("s")*m; m ~ y', {"cluster": "id"}, 'rv("s")'),
    ],
)
def test_a_feedback_loop_is_linear_and_normal(text, options, words):
    message = refusal(text, **options)
    assert words in message and "feedback loop" in message


def test_a_product_may_enter_or_leave_a_loop():
    assert terms("y ~ m + x1:x2; m ~ y + x3; y2 ~ y:m") == [("", "m"), ("", "x1:x2")]


WIDE = Facts(columns=(*COLUMNS, "a", "b", "c", "c1", "C1", "a1", "a2", "total", "stress", "stress_1", "w"))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("m ~ a1*x; y ~ a2*m + c1*x; via := a1*a2", "c1"),
        ("y ~ c*x", "c"),
        ("y ~ b*m", "b"),
        ("y ~ C1*x", "C1"),
        ("y ~ total*x", "total"),
        ("y ~ w1*x + k*m + x2", "w1"),
        ("y ~ stress*x + worry*m + x2", "stress"),
        ("m ~ k*x; y ~ l*m + stress*x", "stress"),
        ("y ~ w1*x; y ~~ w2*y", "w1"),
        ("m ~ k*x + x2; y ~ l*m + w*x + x2", "w"),
        ("y ~ stress*stress_1", "stress"),
    ],
)
def test_an_unused_column_does_not_turn_a_label_into_a_moderator(text, name):
    assert f"{name} is a column of the data, but could also be a label" in refusal(text, WIDE)
    assert name in dict(terms(text.replace(f"{name}*", f'label("{name}")*', 1), WIDE))


@pytest.mark.parametrize("text", ["a*b", "a1*a2", "age*x", "w*x", "x1*x2 + k*m + l*x", "stress*x + k*m"])
def test_columns_that_look_like_no_label_multiply(text):
    assert ("", text.split()[0].replace("*", ":")) in terms(f"y ~ {text}", WIDE)
