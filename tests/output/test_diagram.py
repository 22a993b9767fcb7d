import re
from collections import Counter
from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise

from semstan import Model, SemstanError
from semstan.cli import main
from semstan.output.diagrams import diagram
from semstan.output.diagrams.paths import paths_of
from semstan.output.diagrams.texts import estimate_texts, with_moderators

needs_graphviz = pytest.mark.skipif(not diagram.available(), reason="needs the extra `diagram`")
LEVELS = 'level: within\nf =~ y1 + y2 + y3\nf ~ rv("s")*x + x:x + x:w\nlevel: between\ns + y1 ~ w\ny2 ~~ y3'

GROWTH = "i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4; s =~ 0*t1 + 1*t2 + 2.5*t3 + 6*t4"
WITHIN_PERSONS = """
RIx =~ 1*x1 + 1*x2 + 1*x3; RIy =~ 1*y1 + 1*y2 + 1*y3
wx1 =~ 1*x1; wx2 =~ 1*x2; wx3 =~ 1*x3; wy1 =~ 1*y1; wy2 =~ 1*y2; wy3 =~ 1*y3
wx3 + wy3 ~ wx2 + wy2; wx2 + wy2 ~ wx1 + wy1
RIx ~~ RIx + RIy; RIy ~~ RIy; wx1 ~~ wx1 + wy1; wx2 ~~ wx2 + wy2; wx3 ~~ wx3 + wy3
wy1 ~~ wy1; wy2 ~~ wy2; wy3 ~~ wy3
"""


def texts(drawn):
    return [element.text for element in ElementTree.fromstring(drawn.render("svg")).findall(".//{*}text")]


def paths(fit, level=1):
    spec = fit.model.spec
    return paths_of(spec, with_moderators(spec, estimate_texts(fit.fitted, False, 0.95), {}), 0, level, False, {})


def places(text, positions=None, **options):
    """Where each variable's centre is, once it is seen that nothing overlaps."""
    fit = made_up(text, noise(list(Model(text, **options).spec.observed)), **options)
    drawing = diagram.layout_of(paths(fit), positions or {}).draw()
    boxes = [box for _, box in drawing.shapes + drawing.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    return {shape.text: tuple(box.centre) for shape, box in drawing.shapes}


def test_levels_products_and_random_slopes_follow_the_conventions():
    fit = made_up(LEVELS, noise("y1 y2 y3 x").assign(w=lambda frame: frame.c % 5), cluster="c")
    within, between = ({shape.text: shape.form for shape in paths(fit, level).shapes.values()} for level in (1, 2))
    assert (within["y1"], between["y1"], between["s"], between["w"]) == ("box", "ellipse", "ellipse", "box")
    assert within["x × x"] == within[""] == "point" and within["w (between)"] == "box"
    assert [link.text for link in paths(fit).arrows if link.random] == [f"s: {0.5 + 0.4 * 1.75:.2f}*"]
    assert {link.head[0].name for link in paths(fit).arrows if link.random_intercept} == {"y1", "y2", "y3"}


@needs_graphviz
def test_it_shows_the_chosen_groups_estimates():
    fit = made_up("x1 ~ x2 + x3", SCHOOLS, {"x1 ~ x2 [Grant-White]": -2.0, "x1 ~ x3": 0.0}, group="school")
    drawn = fit.diagram(standardized=False, group="Grant-White")
    assert sorted(texts(drawn)) == sorted(["x1", "x2", "x3", "−2.00*", "0.00", "1.00"])
    assert "Unstandardized" in drawn.caption and "Grant-White" in drawn.caption
    with pytest.raises(SemstanError, match="Did you mean Pasteur"):
        fit.diagram(group="pasteur ")


@needs_graphviz
@pytest.mark.parametrize(
    "text",
    [
        TWO_FACTORS + "\nspeed =~ x7 + x8 + x9\nx1 ~~ x4\nx2 ~~ x5",
        TWO_FACTORS + "\nx9 ~ visual*textual",
        "x2 + x3 ~ x1\nx4 ~ x1 + x2 + x3",
        "x1 ~ x2 + x3\nx2 ~ x1 + x4",
    ],
)
def test_nothing_is_drawn_over_anything_else(text):
    drawing = diagram.layout_of(paths(made_up(text, SCHOOLS)), {}).draw()
    boxes = [box for _, box in drawing.shapes + drawing.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@needs_graphviz
def test_names_stay_text():
    names = ["<b>a</b>", 'b" -> c', "\\N\\n&amp;", "größe\\"]
    assert set(names) <= set(texts(made_up("f =~ " + " + ".join(f"`{n}`" for n in names), noise(names)).diagram()))


@needs_graphviz
@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("PDF", b"%PDF")])
def test_each_format_is_written(tmp_path, suffix, start):
    made_up(TWO_FACTORS, SCHOOLS).diagram(tmp_path / f"model.{suffix}")
    assert (tmp_path / f"model.{suffix}").read_bytes().startswith(start)


def test_without_the_extra_there_is_advice_and_still_a_report(tmp_path, monkeypatch):
    monkeypatch.setattr(diagram, "available", lambda: False)
    fit = made_up(TWO_FACTORS, SCHOOLS)
    with pytest.raises(SemstanError, match="pip install pygraphviz"):
        fit.diagram()
    fit.report(tmp_path / "report.html")
    assert "pip install pygraphviz" in (tmp_path / "report.html").read_text(encoding="utf-8")


@needs_graphviz
def test_a_model_is_drawn_before_any_data_with_the_programs_symbols(tmp_path):
    text = "f =~ x1 + x2 + a*x3; y ~ f + -0.5*z; x1 ~~ y"
    model = Model(text)
    symbols = ["lambda[2]", "psi[1]²", "psi[2]²", "psi[3]²", "sd_f²", "sd_y²", "y_on_f", "rho_x1_y", "a"]
    expected = [*symbols, "1", "−0.5", "f", "x1", "x2", "x3", "y", "z"]
    assert sorted(one.strip() for one in texts(model.diagram())) == sorted(expected)
    assert all(re.match(r"\w+", one.rstrip("²"))[0] in model.stan_code for one in symbols)
    assert main(["diagram", text, "--output", str(tmp_path / "model.svg")]) == 0
    assert (tmp_path / "model.svg").read_bytes() == model.diagram().render("svg")


@needs_graphviz
def test_a_groups_symbols_have_its_index():
    assert "x1_on_x2[2]" in texts(Model("x1 ~ x2", SCHOOLS, group="school").diagram(group="Grant-White"))


@needs_graphviz
def test_a_panel_has_a_column_for_each_wave_and_a_row_for_each_series():
    at = places(WITHIN_PERSONS, kind="lavaan")
    assert all(at[f"{name}{wave}"][0] == at[f"x{wave}"][0] for name in ("y", "wx", "wy") for wave in "123")
    assert at["RIx"][0] < at["x1"][0] < at["x2"][0] < at["x3"][0]
    heights = [at[name][1] for name in ("RIx", "x3", "wx2", "wy1", "y2", "RIy")]
    assert all(above > below for above, below in pairwise(heights))


@needs_graphviz
def test_indicators_of_a_panel_stay_with_their_wave():
    factors = [f"{name}_{wave}" for wave in ("pre", "post") for name in "fg"]
    text = "".join(f"{one} =~ {one}a + {one}b + {one}c;" for one in factors) + "f_post + g_post ~ f_pre + g_pre + age"
    at = places(text)
    assert all(at[f"{one}b"][0] == at[one][0] for one in factors)
    assert at["f_preb"][1] > at["f_pre"][1] > at["g_pre"][1] > at["g_preb"][1]
    assert at["age"][0] < at["f_prea"][0]


@needs_graphviz
def test_a_growth_model_keeps_its_time_scores_and_means_when_standardized():
    at = places(GROWTH + "; i + s ~ age", kind="growth")
    assert at["age"][1] > at["i"][1] == at["s"][1] > at["t1"][1] == at["t4"][1]
    fit = made_up(GROWTH, noise("t1 t2 t3 t4"), {"i ~1": 12.0, "s ~1": -0.75, "i ~~ i": 9.0}, kind="growth")
    assert {"0", "2.5", "6", "M = 12.00*", "M = −0.75*"} <= {one.strip() for one in texts(fit.diagram())}


@needs_graphviz
def test_positions_are_kept_and_the_rest_finds_room():
    at = places(TWO_FACTORS + "\ntextual ~ visual + m; m ~ visual", {"visual": (0, 0), "m": (1, 1), "textual": (2, 0)})
    assert at["visual"][1] == at["textual"][1] < at["m"][1]
    assert at["m"][0] == pytest.approx((at["visual"][0] + at["textual"][0]) / 2)


@needs_graphviz
def test_labels_replace_names_and_small_loadings_can_be_left_out():
    fit = made_up(TWO_FACTORS + " + x1", SCHOOLS, {"textual =~ x1": 0.1})
    labels = {"x1": "<i>Cubes</i> & co", "visual": "Spatial and visual ability", "unused": "?"}
    whole, trimmed = fit.diagram(labels=labels), fit.diagram(labels=labels, min_loading=0.3)
    assert {"<i>Cubes</i> & co", "Spatial and", "visual ability"} <= set(texts(whole)) and "x1" not in texts(whole)
    assert Counter(texts(whole)) - Counter(texts(trimmed)) == {"0.07*": 1} and "below 0.3" in trimmed.caption


@needs_graphviz
@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"positions": {"vizual": (0, 0)}}, "Did you mean visual"),
        ({"positions": {"visual": (0, "top")}}, "two numbers"),
        ({"positions": {"x1": (1, 1), "x2": (1, 1)}}, "x1 and x2 in the same place"),
        ({"min_loading": 30}, "from 0 to below 1"),
    ],
)
def test_a_wrong_choice_is_named(choice, message):
    with pytest.raises(SemstanError, match=message):
        made_up(TWO_FACTORS, SCHOOLS).diagram(**choice)


@needs_graphviz
def test_moderators_stand_on_what_they_change_and_times_keep_their_names():
    text = "i =~ 1*y1 + 1*y2 + 1*y3; s =~ data(t1)*y1 + data(t2)*y2 + data(t3)*y3; y2 ~~ v*y2; v :~ age"
    fit = made_up(text, noise("y1 y2 y3 t1 t2 t3 age"), {"v :~ age": -0.25, "v": 2.0}, kind="growth")
    assert {"t1", "t2", "t3", "2.00 (age: −0.25*)"} <= {one.strip() for one in texts(fit.diagram(standardized=False))}
    assert len(paths(fit).shapes) == 5


@needs_graphviz
def test_a_shrunk_path_is_drawn_only_if_it_stands_out():
    small = {f"visual =~ x{item}": 0.0 for item in (4, 5, 6)} | {f"textual =~ x{item}": 0.0 for item in (1, 2)}
    fit = made_up(TWO_FACTORS, SCHOOLS, small, sd=0.02, draws=50, cross_loadings=True)
    assert len(texts(fit.diagram())) == len(texts(made_up(TWO_FACTORS, SCHOOLS).diagram())) + 1


@needs_graphviz
def test_the_command_takes_labels_and_positions(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("m,Self-esteem\n")
    command = ["diagram", "m ~ x; y ~ m + x", "-o", str(tmp_path / "model.svg"), "--labels", str(labels)]
    assert main([*command, "--position", "x=0,0", "m=1,1", "y=2,0"]) == 0
    drawn = Model("m ~ x; y ~ m + x").diagram(None, None, {"m": "Self-esteem"}, {"x": (0, 0), "m": (1, 1), "y": (2, 0)})
    assert (tmp_path / "model.svg").read_bytes() == drawn.render("svg")
