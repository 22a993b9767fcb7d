"""A mixture's summary, equations, diagram and saved file."""

import numpy as np
import pytest
from made_up_fits import made_up, noise

import semstan
from semstan.output.diagrams.paths import paths_of

DATA = noise("y1 y2 x")


@pytest.fixture(scope="module")
def fit():
    values = {"class ~ x": -0.7, "y1 ~1 [b, class 2]": 2.995}
    return made_up("class =~ y1 + y2; y2 ~ m*1; class ~ x", DATA, values, sd=0.01, draws=20, classes=2, group="g")


def test_the_summary_goes_class_by_class(fit):
    text = str(fit.summary())
    assert "2 latent classes, which differ in: intercepts." in text
    assert "2.99" in text.partition("Group b, Class 2")[2].partition("Variances")[0]
    assert text.partition("Class Membership")[2].partition("Priors")[0].count("class ~ x [") == 2


def test_a_class_on_a_repeated_value_is_named():
    data, options = DATA.assign(y1=DATA["y1"].round()), {"classes": 2, "class_varying": ["residuals"]}
    values = {"y1 ~~ y1 [class 2]": 0.09, "y1 ~1 [class 2]": 0}
    notes = made_up("class =~ y1", data, values, sd=0.001, draws=20, **options).diagnostics.notes
    assert [note[:50] for note in notes] == ["y1 ~~ y1 [class 2] is at its lower bound of 0.0841"]


def test_the_equations_sum_over_the_classes(fit):
    logit, total = fit.model.equations().sections["Latent classes"]
    assert r"P(\text{class} = 1)" in logit.left
    assert total.right.startswith(r"= \sum")


@pytest.mark.parametrize("cell", [0, 3])
def test_the_class_points_at_what_differs(fit, cell):
    paths = paths_of(fit.model.spec, [""] * len(fit.model.spec.rows), cell, 1, False, {})
    assert [(link.tail[0].name, link.head[0].name) for link in sorted(paths.arrows, key=lambda one: one.ends)] == [
        ("class", "y1"),
        ("x", "class"),
    ]


def test_a_diagram_is_of_one_class(fit):
    pytest.importorskip("pygraphviz")
    assert "in group b, class 2" in fit.diagram(group="b", latent_class=2).caption
    with pytest.raises(semstan.SemstanError, match="no latent class 3"):
        fit.diagram(latent_class=3)


@pytest.mark.slow
def test_a_mixture_is_saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = semstan.load(tmp_path / "fit.nc")
    assert (loaded.model.spec, loaded.model.options) == (fit.model.spec, fit.model.options)
    np.testing.assert_array_equal(loaded.draws("class ~ x [a, class 2]"), fit.draws("class ~ x [a, class 2]"))
