import pytest
from spec_helpers import CFA, Facts, build, is_one_parameter, refusal, row, rows, values

from semstan.analysis.identification.diagnosis import problem

ITEMS = "f =~ u1 + u2 + u3 + v1"


def grouped(text, *equal, **options):
    return build(text, group="site", group_equal=equal, **options)


@pytest.mark.parametrize(
    ("word", "names"),
    [
        ("loadings", ["f =~ x2", "f =~ x3", "g =~ x5", "g =~ x6"]),
        ("regressions", ["y ~ f"]),
        ("intercepts", [f"{name} ~1" for name in ("x1", "x2", "x3", "x4", "x5", "x6", "y")]),
        ("means", ["f ~1"]),
        ("residuals", [f"{name} ~~ {name}" for name in ("x1", "x2", "x3", "x4", "x5", "x6", "y")]),
        ("residual.covariances", ["x1 ~~ x4"]),
        ("lv.variances", ["f ~~ f", "g ~~ g"]),
        ("lv.covariances", ["g ~~ y", "f ~~ g"]),
    ],
)
def test_each_word_ties_its_class_and_no_other(word, names):
    spec = grouped(CFA + "y ~ f; x1 ~~ x4; f ~ 1; g ~~ y", word)
    tied = [spec.row_name(spec.rows[first]) for first, *others in spec.holders.values() if others]
    assert tied == [f"{name} [North]" for name in names]


def test_equal_intercepts_free_the_later_means():
    assert values(grouped(CFA, "loadings", "intercepts"), "f ~1") == [0, None]
    assert values(grouped(CFA, "loadings", "intercepts", "means"), "f ~1") == [0, 0]
    assert values(grouped(f"group: 1\n{CFA}group: 2\n{CFA}", "loadings", "intercepts"), "f ~1") == [0, 0]


@pytest.mark.parametrize("partial", [[], ["f =~ x2", "x3 ~ 1"], ["g =~ x4", "g =~ x5", "g =~ x6"]])
@pytest.mark.parametrize("equal", [["loadings"], ["loadings", "intercepts"]])
@pytest.mark.parametrize("identification", ["standardized", "effects"])
def test_every_identification_counts_the_same_parameters(identification, equal, partial):
    spec = grouped(CFA, *equal, group_partial=partial, identification=identification)
    assert spec.n_parameters == grouped(CFA, *equal, group_partial=partial).n_parameters
    assert problem(spec) is None


def test_a_second_order_mean_stays_fixed_so_that_the_model_is_identified():
    spec = grouped(CFA + "h =~ x7 + x8 + x9; top =~ f + g + h", "loadings", "intercepts")
    assert (values(spec, "f ~1"), values(spec, "top ~1"), problem(spec)) == ([0, None], [0, 0], None)


def test_modifiers_by_group():
    spec = grouped("f =~ x1 + c(a, b)*x2 + k*x3 + c(0.9, NA)*x4 + start(c(1, 2))*x5 + c(0, d)*x6")
    assert [one.label for one in rows(spec, "f =~ x2")] == ["a", "b"]
    assert is_one_parameter(spec, "k")
    assert (values(spec, "f =~ x4"), values(spec, "f =~ x6")) == ([0.9, None], [0, None])
    assert [one.start for one in rows(spec, "f =~ x5")] == [1, 2]


def test_labels_and_partial_override_equality():
    spec = grouped("f =~ x1 + c(a, b)*x2 + x3 + x4", "loadings", group_partial=["f=~x3"])
    assert [is_one_parameter(spec, f"f =~ x{n}") for n in (2, 3, 4)] == [False, False, True]


def test_one_group_can_be_exempt():
    spec = build(CFA, Facts(sites=tuple("ABC")), group="site", group_equal=["loadings"], group_partial=["f =~ x2 [A]"])
    assert is_one_parameter(spec, "f =~ x2 [B]", "f =~ x2 [C]") and not is_one_parameter(spec, "f =~ x2")


@pytest.mark.parametrize(
    ("sites", "first", "second", "expected"),
    [
        (("North", "South"), "South", "North", "South"),
        (("New York", "Grant-White"), "Grant-White  # remark", '"New York"', "Grant-White"),
        (("North", "South"), "2", "1", "South"),
        (("2", "1"), "1", "2", "2"),
        (("2", "1"), '"1"', '"2"', "1"),
        (("7", "8"), "8", "7", "8"),
    ],
)
def test_blocks_match_names_by_name_and_numbers_by_position(sites, first, second, expected):
    spec = build(f"group: {first}\ny ~ a*x\ngroup: {second}\ny ~ x", Facts(sites=sites), group="site")
    assert spec.groups[row(spec, "a").group] == expected


def test_an_outcome_that_a_block_leaves_out_is_absent_there():
    spec = grouped("group: 1\nf =~ x1 + x2 + x3 + u1\ngroup: 2\nf =~ x1 + x2 + x3", ordered=["u1"])
    hidden = [(one.op, one.group, one.value) for one in spec.rows if one.hidden]
    assert spec.absent == ((1, "u1"),) and hidden == [("~~", 1, 1), ("|", 1, 0), ("|", 1, 1), ("|", 1, 2)]
    assert problem(spec) is None


def test_an_outcome_of_one_group_is_modelled_in_all():
    spec = grouped("group: 1\ny ~ m + x; m ~ x\ngroup: 2\ny ~ m + x")
    assert values(spec, "m ~~ m") == values(spec, "m ~ x") == [None, None]


def test_approximate_invariance_keeps_parameters_apart_and_frees_the_means():
    spec = grouped(CFA, "loadings", group_similar={"intercepts": 0.1}, group_partial=["x3 ~1"])
    assert [[spec.rows[spec.holders[n][0]].lhs for n in one.parameters] for one in spec.similar] == [
        [name, name] for name in ("x1", "x2", "x4", "x5", "x6")
    ]
    assert (spec.similar[0].sd, values(spec, "f ~1"), problem(spec)) == (0.1, [0, None], None)


@pytest.mark.parametrize(
    ("equal", "intercept", "variance", "mean"),
    [
        (["loadings"], 0, 1, 0),
        (["loadings", "intercepts"], 0, 1, 0),
        (["thresholds"], None, None, 0),
        (["thresholds", "loadings"], None, None, 0),
        (["thresholds", "loadings", "intercepts"], 0, None, None),
        (["thresholds", "loadings", "intercepts", "residuals"], 0, 1, None),
    ],
)
def test_ordinal_invariance_frees_what_the_thresholds_identify(equal, intercept, variance, mean):
    spec = grouped(ITEMS, *equal, ordered=True)
    found = [values(spec, name) for name in ("u1 ~1", "u1 ~~ u1", "f ~1", "v1 ~~ v1")]
    assert found == [[0, intercept], [1, variance], [0, mean], [1, 1]]
    assert problem(spec) is None


def test_an_item_whose_thresholds_are_exempt_keeps_its_own_scale():
    spec = grouped(ITEMS, "thresholds", "loadings", ordered=True, group_partial=["u2 | t1", "u2 | t2", "u2 | t3"])
    assert (values(spec, "u2 ~1"), values(spec, "u2 ~~ u2"), problem(spec)) == ([0, 0], [1, 1], None)


def test_groups_without_data():
    assert build("y ~ c(a, b, d)*x", None).groups == ("1", "2", "3")
    assert build("group: B\ny ~ x\ngroup: A\ny ~ x", None).groups == ("B", "A")
    assert "Data are needed" in refusal("y ~ x", None, group="site")


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("y ~ c(a, b, d)*x", {}, "3 entries, but there are 2 groups"),
        ("y ~ c(a, b)*x", {"group": None}, "there is one group"),
        ("y ~ x", {"group": "sight"}, "not a column"),
        ("y ~ site", {}, "group= column"),
        ("y ~ x", {"group": None, "group_equal": ["loadings"]}, "needs group="),
        ("y ~ x", {"group_partial": ["y ~ x2"]}, "Did you mean y ~ x?"),
        ("y ~ x", {"group_similar": {"loadings": 0.1}}, "none of those"),
        ("group: 1\ny ~ x", {"group": None}, "need group="),
        ("group: 1\ny ~ x", {}, "no formula for the group South"),
        ("group: Nort\ny ~ x", {}, "Did you mean North?"),
        ("group: 1\ny ~ x\ngroup: North\ny ~ x", {}, "already has a block"),
        ("m ~ x\ngroup: 1\ny ~ x\ngroup: 2\ny ~ x", {}, "in none of them"),
        ("group: 1\nf =~ x1 + x2\ngroup: 2\ny ~ f", {}, "no indicators in the group South"),
    ],
)
def test_refusals(text, options, words):
    assert words in refusal(text, **{"group": "site", **options})
