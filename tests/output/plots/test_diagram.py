import re
from itertools import combinations
from xml.etree import ElementTree

import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise

from semstan import Model, SemstanError
from semstan.cli import main
from semstan.output.plots import diagram
from semstan.output.plots.layout import Layout
from semstan.output.plots.paths import estimate_texts, paths_of
from semstan.results.intervals import describe

needs_graphviz = pytest.mark.skipif(not diagram.available(), reason="needs the extra `diagram`")
LEVELS = 'level: within\nf =~ y1 + y2 + y3\nf ~ rv("s")*x + x:x + x:w\nlevel: between\ns + y1 ~ w\ny2 ~~ y3'


def texts(drawn):
    return [element.text for element in ElementTree.fromstring(drawn.render("svg")).findall(".//{*}text")]


def paths(fit, level=1):
    values = estimate_texts(fit.model.spec, describe(fit.fitted.values(), 0.95), standardized=False)
    return paths_of(fit.model.spec, values, 0, level, standardized=False)


def test_levels_products_and_random_slopes_follow_the_conventions():
    fit = made_up(LEVELS, noise("y1 y2 y3 x").assign(w=lambda frame: frame.c % 5), cluster="c")
    within, between = ({shape.text: shape.form for shape in paths(fit, level).shapes.values()} for level in (1, 2))
    assert (within["y1"], between["y1"], between["s"], between["w"]) == ("box", "ellipse", "ellipse", "box")
    assert within["x × x"] == within[""] == "point" and within["w (between)"] == "box"
    assert [link.text for link in paths(fit).arrows if link.random] == ["s"]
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
    import pygraphviz

    drawing = Layout(pygraphviz.AGraph(directed=True), paths(made_up(text, SCHOOLS))).draw()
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
