"""What `classes=` makes of a text: what differs, what is shared, and which classes may trade places."""

import numpy as np
import pandas as pd
import pytest
from spec_helpers import build, is_one_parameter, refusal, rows, values

import semstan
from semstan.analysis.identification.diagnosis import problem
from semstan.api.reading import read_problem
from semstan.ir.classes import exchangeable
from semstan.ir.values import parameter_frame, values_from_frame

FACTOR = "f =~ x1 + x2 + x3\n"
LEVELS = "level: within\ny ~ x\n{}\nlevel: between\n{}"
TWO = {"classes": 2}
# Each with its number of parameters, counted by hand, and the sets of exchangeable classes.
MODELS = [
    ("class =~ y1 + y2; class ~ x + town", {"classes": 3}, 6 + 2 + 8, [(0, 1, 2)]),
    ("class =~ y1 + y2; y1 + y2 ~ x", TWO, 4 + 2 + 2 + 1, [(0, 1)]),
    ("class =~ u1 + u2 + v1", TWO | {"ordered": True}, 14 + 1, [(0, 1)]),
    ("class =~ y1 + y2; class ~ x", {"classes": 1, "class_varying": ["residuals"]}, 4, []),
    ("y ~ c(a, b, c)*x", {"classes": 3}, 3 + 3 + 1 + 2, [(0, 1, 2)]),
    ("y ~ c(0, NA, NA)*x", {"classes": 3}, 3 + 1 + 1 + 2, [(1, 2)]),
    ("y ~ c(a, b)*x; a < b", TWO, 6, []),
    ("y ~ c(a, b, c)*x; a == -b", {"classes": 3}, 8, [(0, 1)]),
    ("class =~ y; class ~ c(0, -1)*1", TWO, 3, []),
    ("class: 1\ny ~ x + m\nclass: 2\ny ~ x", TWO, 2 + 2 + 1 + 1, []),
    ("y ~ x\nclass: 2\ny ~~ y", {"classes": 3}, 3 + 1 + 2 + 2, [(0, 2)]),
    ("y ~ x\nclass: 1\ny ~ x\nclass: 2\ny ~ x", TWO, 6, [(0, 1)]),
    (FACTOR, TWO, 2 + 4 + 6 + 1, [(0, 1)]),
    (FACTOR + "class =~ f", TWO, 2 + 4 + 2 + 2 + 1, [(0, 1)]),
    (FACTOR + "class =~ f; f ~ 1", TWO, 11, [(0, 1)]),
    (FACTOR, TWO | {"class_varying": ["means", "lv.variances"]}, 12, [(0, 1)]),
    (FACTOR, TWO | {"class_varying": ["means"], "identification": "effects"}, 11, [(0, 1)]),
    (FACTOR, TWO | {"class_varying": ["means", "lv.variances"], "identification": "standardized"}, 12, []),
    (FACTOR + "y ~ f + f:f", TWO | {"class_equal": ["intercepts"]}, 11 + 4, [(0, 1)]),
    ("f =~ u1 + u2 + u3; class =~ f", TWO | {"ordered": True}, 2 + 1 + 8 + 2 + 1, [(0, 1)]),
    ("class =~ y1 + y2", TWO | {"group": "site"}, 14, [(0, 1), (0, 1)]),
    ("class =~ y1 + y2", TWO | {"group": "site", "group_equal": ["intercepts"]}, 10, [(0, 1)]),
    ("class =~ u1 + u2 + u3", TWO | {"group": "site", "group_equal": ["thresholds"], "ordered": True}, 20, [(0, 1)]),
    (FACTOR + "class =~ f", TWO | {"group": "site", "group_equal": ["loadings", "intercepts"]}, 18, [(0, 1), (0, 1)]),
    ("group: 1\nclass =~ y\nclass ~ x\ngroup: 2\nclass =~ y", TWO | {"group": "site"}, 9, [(0, 1), (0, 1)]),
    (LEVELS.format("", "class ~ w1"), TWO | {"cluster": "id"}, 3 + 2 + 2, [(0, 1)]),
    (LEVELS.format("class ~ m", ""), TWO | {"cluster": "id", "class_varying": ["residuals"]}, 4 + 2 + 2, [(0, 1)]),
]


@pytest.mark.parametrize(("text", "options", "count", "sets"), MODELS)
def test_a_mixture_has_its_parameters_and_reads_back(text, options, count, sets):
    spec = build(text, **options)
    assert (spec.n_parameters, [one.classes for one in exchangeable(spec)]) == (count, sets)
    assert problem(spec) is None
    again = build("\n".join(spec.equations), **options)
    assert again.n_parameters == count
    assert {(spec.row_name(row), row.value) for row in spec.rows} == {(again.row_name(r), r.value) for r in again.rows}


def test_rows_are_named_by_group_and_class():
    spec = build("y ~ c(a, b, a, d)*x; class ~ m", classes=2, group="site")
    assert is_one_parameter(spec, "y ~ x [class 1]")
    assert [spec.row_name(row) for row in rows(spec, "class ~ m")] == [
        "class ~ m [North, class 2]",
        "class ~ m [South, class 2]",
    ]
    table = parameter_frame(spec).assign(est=1.0)
    assert table.query("label == 'd'")[["group", "latent_class"]].to_numpy().tolist() == [["South", 2]]
    assert (values_from_frame(spec, table) == 1).all()
    with pytest.raises(semstan.SemstanError, match="latent_class"):
        values_from_frame(spec, table.drop(columns="latent_class"))
    assert parameter_frame(build("y ~ x"))["latent_class"].isna().all()


def test_a_factor_mixture_takes_its_origin_from_the_marker():
    spec = build(FACTOR + "class =~ f + y", classes=2)
    assert (values(spec, "x1 ~1"), values(spec, "f ~1")) == ([0, 0], [None, None])
    assert is_one_parameter(spec, "x2 ~1")
    assert not is_one_parameter(spec, "y ~1")


def test_classes_hold_clusters_unless_named_within():
    found = [build(LEVELS.format(line, ""), classes=2, cluster="id").class_level for line in ("", "class ~ 1")]
    assert found == [2, 1]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("y ~ x", {"classes": 0}, "classes must be a whole number"),
        ("y ~ x", {"class_varying": ["regressions"]}, "needs classes="),
        ("class: 1\ny ~ x", {}, "need classes="),
        ("class: 3\ny ~ x", TWO, "from 1 to 2"),
        ("y ~ class", TWO, "rename it"),
        ("y ~ x; class ~~ y", TWO, "not ~~"),
        ("class =~ a*y", TWO, "only lists indicators"),
        ("y ~ x; class ~ y", TWO, "y can't predict class"),
        (FACTOR + "class ~ f", TWO, "f can't predict class"),
        ("y ~ x\nclass: 1\nclass ~ x", TWO, "reference"),
        ("y ~ c(a, b, c)*x", TWO, "needs 2, one for each class"),
        ("y ~ c(a, b)*x", TWO | {"group": "site"}, "needs 4"),
        ("class: 1\ny ~ x\nclass: 2\nm ~ x", TWO, "the same outcomes"),
        (LEVELS.format("class ~ x", "class ~ w1"), TWO | {"cluster": "id"}, "both levels"),
        ("y ~ s(x)", TWO, "s()"),
        ("y ~ b*x; b :~ m", TWO, ":~"),
        ('efa("b")*f + efa("b")*g =~ x1 + x2 + x3 + x4 + x5', TWO, "efa()"),
        (FACTOR + "g =~ x4 + x5", TWO | {"cross_loadings": 0.1}, "cross_loadings="),
    ],
)
def test_a_mistake_is_named(text, options, words):
    assert words in refusal(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("class =~ v1 + v2 + v3", {"classes": 3}, "8 possible patterns"),
        ("class =~ v1 + v2 + v3 + v4", {"classes": 3}, "determine only 13"),  # Goodman's (1974) example
        ("class =~ u1 + u2", TWO, "determine only 11"),  # a 4 × 4 table of rank 2
        ("class =~ v1 + v2 + v3", TWO, None),
        ("class =~ v1 + v2 + v3 + v4 + v5", {"classes": 5}, None),
        ("class =~ v1 + v2", TWO | {"group": "site", "group_equal": ["thresholds"]}, None),  # Hui and Walter (1980)
        ("class =~ v1 + v2; v1 + v2 | c(a, b)*t1; class ~ 0", TWO, None),
        ("class =~ v1 + v2 + v3", TWO | {"class_equal": ["thresholds"]}, "differ in nothing"),
        ("f =~ u1 + u2 + u3; f ~ 1", TWO, "write class =~ f"),
    ],
)
def test_the_answers_must_determine_the_classes(text, options, words):
    error = problem(build(text, ordered=True, **options))
    assert error is None if words is None else words in str(error)


@pytest.mark.parametrize(("missing", "used"), [("model", 60), ("listwise", 54)])
def test_one_class_has_the_rows_of_several(missing, used):
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 2)), columns=["y", "x"])
    data.loc[::10, "x"] = np.nan
    one, two = (read_problem("class =~ y; class ~ x", data, {"classes": k, "missing": missing})[1] for k in (1, 2))
    assert (len(one.datasets[0]), len(two.datasets[0]), len(one.spec.rows)) == (used, used, 2)


def test_the_data_must_fill_the_classes():
    data = pd.DataFrame({"y": np.arange(60) % 3, "class": np.arange(60) % 7})
    with pytest.raises(semstan.SemstanError, match="only 3 different patterns"):
        semstan.Model("class =~ y", data, classes=4)
    with pytest.raises(semstan.SemstanError, match="needs the rows"):
        semstan.Model(
            "class =~ y + class2",
            semstan.Moments(data.add_suffix("2").set_axis(["y", "class2"], axis=1).cov(), n=60),
            classes=2,
        )
    assert semstan.Model("class ~ y", data).n_parameters == 3  # without classes=, a column like any other
