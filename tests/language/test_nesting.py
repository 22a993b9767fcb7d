"""Nested and crossed levels in the text."""

import pytest
from spec_helpers import Facts, build, refusal, values

from semstan.ir.equations import equations
from semstan.ir.nesting import empty_levels
from semstan.ir.table import Node

NESTED = {"facts": None, "cluster": "school/class"}
CROSSED = {"facts": None, "cluster": ["student", "rater"]}


def free(spec):
    return {spec.row_name(row) for row in spec.rows if row.free and not row.hidden}


@pytest.mark.parametrize(
    ("cluster", "columns", "expected"),
    [
        ("a/b/c", "", [("c", 3), ("b", 4), ("a", None)]),
        (["a", "b"], "", [("a", None), ("b", None)]),
        (["a/b", "c"], "", [("b", 3), ("a", None), ("c", None)]),
        (["a/b", "a/c"], "", [("b", 4), ("c", 4), ("a", None)]),
        ("a/b", "a b a/b", [("", None)]),
        ("a/b/c", "a/b c", [("c", 3), ("a/b", None)]),
    ],
)
def test_levels_count_outwards_and_then_along_the_list(cluster, columns, expected):
    assert [(level.name, level.parent) for level in empty_levels(cluster, columns.split())[1:]] == expected


def test_blocks_go_by_name_or_number_and_the_highest_part_has_the_intercept():
    spec = build("level: within; y ~ x; level: School; y ~ w; level: 2; y ~ z", **NESTED)
    variances = {f"y ~~ y [{level}]" for level in ("within", "class", "school")}
    assert free(spec) == {"y ~ x [within]", "y ~ z [class]", "y ~ w [school]", "y ~1 [school]", *variances}


def test_a_single_level_of_clusters_goes_by_its_column_too():
    assert build("level: 1; y ~ x; level: id; y ~ w1", cluster=["id"]).level_name(2) == "between"


def test_an_empty_level_has_random_intercepts_for_all_outcomes_inside_it():
    spec = build("level: 1; y ~ x; level: class; y ~ m; m ~ z", **NESTED)
    assert {"y ~~ m [school]", "m ~1 [school]"} <= free(spec)
    assert spec.parts("m") == (Node("m", 2), Node("m", 3))


@pytest.mark.parametrize(
    ("between", "levels"), [("", [2]), ("level: 3; y ~~ s", [3]), ("level: 2; s ~ z; level: 3; s ~ w", [2, 3])]
)
def test_a_random_slope_has_a_part_at_each_level_that_names_it(between, levels):
    spec = build(f'level: 1; y ~ rv("s")*x; {between}', **NESTED)
    assert [term.factors for term in equations(spec)[Node("y")].terms] == [(Node("x"), Node("s", at)) for at in levels]
    assert values(spec, "s ~1") == [*[0.0] * (len(levels) - 1), None]


def test_a_coefficient_of_classes_may_vary_over_schools():
    spec = build('level: 1; y ~ x; level: 2; y ~ rv("t")*z; level: 3; y ~~ t', **NESTED)
    assert equations(spec)[Node("y", 2)].terms[0].factors == (Node("z", 2), Node("t", 3))


def test_a_moderator_stays_at_its_level_and_has_one_main_effect():
    facts = Facts()
    facts.columns, facts.is_cluster_level = ("y", "x", "w", "school", "class"), lambda column, *_: column == "w"
    spec = build("level: 1; y ~ x*w; level: 2; y ~ w; level: 3; y ~ w", facts, cluster="school/class")
    assert {name for name in free(spec) if " ~ " in name} == {"y ~ x [within]", "y ~ x:w [within]", "y ~ w [school]"}


@pytest.mark.parametrize("design", [NESTED, CROSSED, {"facts": None, "cluster": "my school/2"}])
def test_the_echo_reads_back(design):
    text = 'level: 1; f =~ a + b + c; y ~ rv("s")*f + x; level: 2; g =~ a + b + c; y ~ x; s ~ z; level: 3; y ~~ s'
    spec = build(text, **design)
    again = build("\n".join(spec.equations), **design)
    assert (free(again), again.n_parameters) == (free(spec), spec.n_parameters)


@pytest.mark.parametrize(
    ("text", "design", "words"),
    [
        ("y ~ x", NESTED, "level: within, level: class, level: school"),
        ("level: 1; y ~ x; level: between; y ~ w", NESTED, "level: class (or 2), level: school (or 3)"),
        ("level: 1; y ~ x; level: clas; y ~ w", NESTED, "Did you mean class?"),
        ("level: 1; y ~ x; level: 2; y ~ w; level: 3; y ~ w", CROSSED, "neither lies in the other"),
        ('level: 1; y ~ x; level: 2; y ~ rv("s")*w', CROSSED, "nested in another"),
        ("level: 1; y ~ x; level: 2; f =~ a + b + c; level: 3; y ~ f", NESTED, "latent variable of the class level"),
        ("level: 1; y ~ s(x)", NESTED, "s() is not supported with more than two levels"),
        ("level: 1; y ~ x", NESTED | {"classes": 2}, "classes= is not supported"),
        ("level: 1; y ~ x", {"facts": None, "cluster": ["a/c", "b/c"]}, "c in two places"),
        ("level: 1; y ~ x", {"facts": None, "cluster": "a/"}, "lacks a column"),
        ("level: 1; y ~ x", {"facts": None, "cluster": {"a", "b"}}, "a list of crossed ones"),
        ("level: 1; y ~ x", {"cluster": "ids/id"}, "ids in cluster= is not a column"),
    ],
)
def test_refusals(text, design, words):
    assert words in refusal(text, **design)
