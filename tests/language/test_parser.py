from unicodedata import normalize

import pytest
from spec_helpers import CFA, Facts, build, pointed_at, refusal, row

from semstan.errors import SemstanError
from semstan.language.parser import parse_expression


@pytest.mark.parametrize(
    "text",
    [
        "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6;",
        "\ufefff =~ x1 + x2 + x3\r\ng =~ x4 + x5 + x6\r\n",
        "f =~ x1 + x2 + x3\rg =~ x4 + x5 + x6",
        "\tf\t=~\xa0x1\u202f+ x2\u200b + x3\n\n\n g = ~ x4+x5+x6",
        "# one; x9 =~ never\nf =~ x1 + # more\n\n x2 +\n x3 ! done\ng\n =~ x4\n # between\n + x5\n + x6 # end",
        "f =∼ x1 + x2\ng =˜ x4 + x5 + x6\nf =~ x3",
        "`f` =~ `x1` + x2 + x3 + x2\ng =~\n x4 + x5 + x6",
    ],
)
def test_layout_does_not_matter(text):
    expected = {(one.slot, one.value) for one in build(CFA).rows}
    assert {(one.slot, one.value) for one in build(text).rows} == expected


@pytest.mark.parametrize("label", ['"a"', "'a'", "“a”", "‘a’", "„a“", "`a`", "a"])
def test_any_quotes_serve(label):
    assert row(build(f"y ~ label({label})*x"), "y ~ x").label == "a"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("-1", -1),
        ("−0.5", -0.5),
        (".75", 0.75),
        ("4.5e-1", 0.45),
        ("(-2)", -2),
        ("1/4", 0.25),
        ("sqrt(4)", 2),
        ("2.", 2),
    ],
)
def test_numbers(written, value):
    assert row(build(f"y ~ {written}*x"), "y ~ x").value == value


def test_any_column_can_be_named():
    names = ("my item", "2nd", "a:b", "NA", "x#1", "it's `odd`", "größe", "x.1", "x_1", "数学")
    spec = build(
        "f =~ `my item` + `2nd` + `a:b` + `NA` + `x#1` + `it's ``odd``` + größe + x.1 + x_1 + 数学", Facts(names)
    )
    assert spec.levels[0].outcomes == names


@pytest.mark.parametrize(("typed", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_an_accent_matches_however_it_is_encoded(typed, stored):
    column = normalize(stored, "café")
    assert build(normalize(typed, "café ~ x"), Facts((column, "x"))).levels[0].outcomes == (column,)


def test_columns_called_group_and_level_are_variables():
    spec = build("level ~ group + group:x\ngroup ~ x", Facts(("level", "group", "x")))
    assert row(spec, "level ~ group:x").factors == ("group", "x")


def test_a_leading_minus_continues_a_line_only_without_an_operator_of_its_own():
    spec = build("y ~ a*x1 + b*x2\nd := a\n - b\n-a < 3")
    assert spec.definitions[0].text == "a - b"
    assert row(spec, "a").lower == -3


@pytest.mark.parametrize(
    ("text", "words", "culprit"),
    [
        ("f =~ x1 + x2 +", "Nothing follows", "+"),
        ("f =~ x1 + x2 + # more\ng =~ x3", "Nothing follows", "+"),
        ("f =~\ng =~ x3", "Nothing follows", "=~"),
        ("f =~ x1 + + x2", "missing between", "+"),
        ("~ x1", "on the left", "~"),
        ("y ~ x\n~ x1", "on the left", "~"),
        ("f =~ x1 + a*", "modifier", "*"),
        ("f =~ x1 x2", "'+' missing", "x2"),
        ("f =~ x1\nx2\ny ~ x", "no operator", "x2"),
        ("f = x1", "not an operator", "="),
        ("y ~ x ~ m", "second operator", "~"),
        ("y ~ start(1*x\nm ~ x", "never closed", "("),
        ('y ~ label("a)*x', "never closed", '"'),
        ("y ~ x$1", "backticks", "$"),
        ("y ~ x)", "cannot stand here", ")"),
        ("y ~ strat(1)*x", "Did you mean start?", "strat"),
        ("y ~ agee", "Did you mean age?", "agee"),
        ("y ~ x - 1", "y ~ 0", "-"),
        ("y ~ x^2", "x:x", "^"),
        ("y ~ log(x)", "belong in the data", "log"),
        ("y ~ 5", "5*1", "5"),
        ("y ~ x*0.5", "0.5*x", "0.5"),
        ("y ~ 1e999*x", "finite", "1e999"),
        ("y ~ 1/0*x", "finite", "/"),
        ("a*y ~ x", "on the left", "*"),
        ("f =~ x1:x2", "predictor", ":"),
        ("y ~ y + x", "predict itself", "y"),
        ("x1 =~ x1 + x2", "its own indicator", "x1"),
        ("f <~ x1 + x2", "Composites (<~) are not supported", "<~"),
        ('efa("a")*f ~ x1 + x2', "efa() names the block of a factor on the left of =~", "efa"),
        ('f =~ efa("a")*x1 + x2', "efa() names the block of a factor on the left of =~", "efa"),
    ],
)
def test_an_error_names_the_cause_and_points_at_it(text, words, culprit):
    message = refusal(text)
    assert words in message
    assert pointed_at(message) == culprit


def test_lines_are_counted_as_an_editor_counts_them():
    assert "line 4: y ~ nope" in refusal("# remark\r\n\r\nm ~ x\r\ny ~ nope")


@pytest.mark.parametrize("text", ["", "# nothing\n", "a := 1", None])
def test_a_model_needs_a_formula(text):
    assert "f =~ x1 + x2 + x3" in refusal(text)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("y ~ x\n" * 100_000, "characters"),
        ("y ~ a*x; d := " + "-" * 5000 + "a", "nesting"),
        ("y ~ a*x; d := " + "exp(" * 200 + "a" + ")" * 200, "nesting"),
        ("y ~ a*x; d := " + "(" * 5000 + "a" + ")" * 5000, "nesting"),
        ("y ~ " + "1*" * 60 + "x", "modifiers"),
        ("y ~ " + ":".join("x" * 7), "factors"),
        ("y ~ " + "*".join("x" * 40), "factors"),
        ("f =~ " + "+".join(f"x{n}" for n in range(2100)), "variables"),
        ("+".join(f"y{n}" for n in range(400)) + " ~ " + "+".join(f"x{n}" for n in range(400)), "rows"),
        ("+".join(f"y{n}" for n in range(1000)) + " ~ x", "rows"),
        ("y ~ x; y | t99999", "categories"),
    ],
    ids=lambda value: value[:12],
)
def test_limits(text, limit):
    first_line = refusal(text, None).splitlines()[0]
    assert "exceeds the limit" in first_line and limit in first_line


def test_a_long_sum_is_not_deep():
    assert len(parse_expression("+".join(["a"] * 2000)).arguments) == 2000


@pytest.mark.parametrize("text", ["", "a >", "a ~ b", "a b", "sqr(a)", "sqrt(a, b)", '"a" > 0', "a:b", 3])
def test_bad_expressions(text):
    with pytest.raises(SemstanError):
        parse_expression(text)
