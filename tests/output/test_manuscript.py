"""Tables of made-up draws, against figures worked out by hand, and the files that hold them."""

import re
from types import SimpleNamespace

import docx
import numpy as np
import pandas as pd
import pytest
from made_up_fits import TWO_FACTORS, made_up, noise

import semstan
from semstan.cli import main
from semstan.output.manuscript.text import number, plain, probability

DATA = noise("x1 x2 x3 x4 x5 x6 x m y")
ODD = r"R&D_50% $5 | a<b *c* \d #{~^}"
LABELS = {"x1": ODD, "x2": "Тревога 焦虑", "visual": "Seeing"}
STEPS = np.linspace(-1, 1, 401).reshape(1, -1)  # its 2.5% and 97.5% points are -0.95 and 0.95, and its SD is 0.58


def cells(table):
    return [[plain(cell) for cell in line.cells] for line in table.lines]


@pytest.fixture(scope="module")
def factors():
    return made_up(TWO_FACTORS, DATA, {"visual =~ x3": -2.0, "visual ~~ textual": -0.25})


@pytest.mark.parametrize(
    ("value", "bounded", "text"),
    [
        (-0.456, True, "−.46"),
        (0.456, False, "0.46"),
        (-0.001, True, ".00"),
        (0.999, True, "1.00"),
        (-1234.5, False, "−1,234.50"),
    ],
)
def test_numbers_are_in_apa_style(value, bounded, text):
    assert number(value, 2, bounded) == text


def test_no_probability_is_0_or_1():
    assert [probability(p) for p in (0, 0.0321, 1)] == ["<.001", ".032", ">.999"]


def test_loadings_stand_under_their_factors(factors):
    # With unit variances, a standardized loading is l / sqrt(l² + 1).
    rows = [row[:2] for row in cells(factors.table("loadings", LABELS))[:5]]
    assert rows == [["Seeing"], [ODD, ".71"], ["Тревога 焦虑", ".62"], ["x3", "−.89"], ["textual"]]
    assert cells(factors.table("loadings", standardized=False, intervals=False))[2] == ["x3", "−2.00", ""]


def test_correlations_come_with_omega(factors):
    # 3.8² / (3.8² + 3) with x3 reversed, and 2.6² / (2.6² + 3)
    table = factors.table("correlations")
    assert cells(table) == [["1. visual", ".83", "—", ""], ["2. textual", ".69", "−.25", "—"]]
    assert "Reversed for that sum: x3." in table.note


def test_paths_have_their_intervals_and_definitions():
    fit = made_up("m ~ a*x; y ~ b*m; ab := a*b", DATA, {"a": STEPS, "b": 2.0}, chains=1, draws=401)
    table = fit.table("paths", {"ab": "Indirect"}, standardized=False)
    assert ["x → m", "0.00", "0.58", "−0.95", "0.95"] in cells(table)
    assert cells(table)[-1] == ["Indirect", "0.00", "1.16", "−1.90", "1.90"]
    assert table.note.startswith("The chains had not converged") and "a is x → m" in table.note
    first, second = (line for line in repr(table).split("\n") if line.startswith(("  x →", "  Indirect")))
    assert [one.start() for one in re.finditer(r"\.", first)] == [one.start() for one in re.finditer(r"\.", second)]


def test_small_units_keep_their_digits():
    fit = made_up("y ~ a*x", DATA, {"a": 0.0004 + 0.0001 * STEPS}, chains=1, draws=401)
    assert cells(fit.table("paths"))[1][1] == "0.000400"


def test_two_groups_stand_side_by_side_and_levels_one_under_another():
    groups = made_up("f =~ x1 + x2 + x3", DATA, {"f =~ x2 [b]": 2.0}, group="g").table("loadings")
    assert [span.text for span in groups.head_rows[0]] == ["", "a", "b"]
    assert cells(groups)[2][1::4] == [".62", ".89"]
    levels = made_up("level: 1\ny ~ rv('s')*x\nlevel: 2\ny ~~ s", DATA, {"s ~ 1": 0.3}, cluster="c").table("paths")
    assert cells(levels)[0] == ["Within level"] and cells(levels)[2][:2] == ["x → y (mean of s)", "0.30"]


def test_a_comparison_has_the_journals_headings_and_keeps_its_warnings():
    columns = {"elpd_diff": [0, -12.34], "dse": [0, 4.0], "elpd": [-3700, -3712.34], "converged": [True, False]}
    table = semstan.table(pd.DataFrame(columns, ["one", "two"]), labels={"two": "Two factors"})
    assert cells(table)[1] == ["Two factors", "−3,712.3", "−12.3", "4.0"]
    assert "not to be relied on: Two factors." in table.note


def test_a_frame_of_estimates_is_named_in_words_and_says_its_intervals(factors):
    table = semstan.table(factors.estimates(prob=0.9), labels=LABELS)
    assert cells(table)[2] == ["Seeing → x3", "−2.00", "—", "—", "—"] and table.heads[-1][0] == "90% CrI"


def test_invariance_steps_keep_their_findings_and_lose_their_advice():
    steps = pd.DataFrame(
        {"ppp": [0.5, 0], "BCFI": [0.99, 0.95], "BCFI_diff": [np.nan, -0.04]}, ["configural", "metric"]
    )
    notes = ['The metric step is broken by f =~ x2 (mi 9.0). Try group_partial=["f =~ x2"].']
    table = semstan.table(SimpleNamespace(table=steps, notes=notes))
    assert table.title == "Measurement Invariance" and cells(table)[1] == ["Metric", "<.001", ".950", "−.040"]
    assert "row above" in table.note and "broken by" in table.note and "Try" not in table.note


def test_conditional_effects_have_their_moderators_values_and_a_probability():
    fit = made_up("m ~ x + x1 + x:x1; y ~ m", DATA, sd=0.001, draws=10)
    table = semstan.table(fit.effects("y", "x", at={"x1": 2}), labels={"m": "Mood"})
    assert ("At", "x1") in table.heads and table.heads[-2][0] == "95% CrI"
    row = cells(table)[0]  # (0.4 + 0.4 × 2) × 0.4
    assert row[2:4] == ["Indirect", "Mood"] and "0.48" in row and row[-1] == ">.999"


def test_a_moderation_is_named_by_what_it_changes():
    fit = made_up("f =~ x1 + l*x2 + x3; x3 ~~ v*x3; l :~ m; v :~ m", DATA)
    assert [row[0] for row in cells(fit.table("paths"))[1:]] == ["f → x2, by m", "Variance of x3 (log), by m"]
    assert "moderated parameters (f → x2 by m" in fit.methods()


@pytest.fixture(scope="module")
def things(factors):
    return "# Results\n1. Not a *list*", factors.table("loadings", LABELS), {"Mine": pd.DataFrame({"n": [3]}, [ODD])}


def test_word_has_numbered_tables_with_horizontal_rules_only(things, tmp_path):
    semstan.write_up(path := tmp_path / "a.docx", *things)
    document = docx.Document(path)
    assert [one.text for one in document.paragraphs[:2]] == ["Results", "1. Not a *list*"]
    assert [row.cells[0].text for row in document.tables[0].rows[3:5]] == [ODD, "Тревога 焦虑"]
    assert document.element.xpath("//w:fldSimple//w:t/text()") == ["1", "2"]
    assert {one.tag.partition("}")[2] for one in document.element.xpath("//w:tcBorders/*")} == {"top", "bottom"}


def test_labels_stay_text_in_latex_markdown_and_html(things, tmp_path):
    for suffix in ("tex", "md"):
        semstan.write_up(tmp_path / f"a.{suffix}", *things)
    tex, markdown = ((tmp_path / f"a.{suffix}").read_text("utf-8") for suffix in ("tex", "md"))
    assert r"R\&D\_50\% \$5 \textbar{} a\textless{}b {*}c{*} \textbackslash{}d \#\{\textasciitilde{}" in tex
    assert "Тревога 焦虑" in tex and tex.startswith("% !TEX program = lualatex")
    assert r"R\&D\_50% \$5 \| a\<b \*c\* \\d \#{\~\^}" in markdown and r"1\. Not a \*list\*" in markdown
    assert "R&amp;D_50% $5 | a&lt;b" in things[1]._repr_html_()


def test_a_fit_is_written_with_the_tables_that_suit_it(tmp_path):
    fit = made_up("i =~ 1*x1 + 1*x2 + 1*x3; s =~ 0*x1 + 1*x2 + 2*x3", DATA, sd=0.01, draws=30, kind="growth")
    fit.write_up(path := tmp_path / "a.md")
    text = path.read_text("utf-8")
    assert text.startswith("We fitted a Bayesian latent growth model")
    assert "*Means and Variances*" in text and "Loadings" not in text


def test_an_edited_likelihood_is_not_standardized():
    fit = made_up("f =~ x1 + x2 + x3; y ~ f", DATA, posterior={"edited": "likelihood"})
    assert fit.table("loadings").title.startswith("Unstandardized") and len(fit.table("paths").heads) == 5
    for kind in ("fit", "correlations"):
        with pytest.raises(semstan.SemstanError, match="edited program"):
            fit.table(kind)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.table("loading"), "Did you mean loadings"),
        (lambda fit: fit.table("paths"), "no regressions"),
        (lambda fit: fit.table("loadings", digits=-1), "digits must be"),
        (lambda fit: fit.write_up("a.pdf"), ".docx, .tex, .md"),
        (lambda fit: semstan.write_up("a.md"), "nothing to write"),
        (lambda fit: semstan.write_up("a.md", fit.model), "not Model"),
        (lambda fit: semstan.table(fit), "several tables"),
    ],
)
def test_mistakes_are_named(factors, call, message):
    with pytest.raises(semstan.SemstanError, match=message):
        call(factors)


@pytest.mark.slow
def test_the_command_writes_up_with_a_file_of_labels(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv")
    (tmp_path / "labels.csv").write_text("x,Dose")
    command = ["fit", "y ~ x", "data.csv", "--draws", "30", "--seed", "1", "--labels", "labels.csv"]
    assert main([*command, "--write-up", "a.odt"]) == 1 and not capsys.readouterr().out
    main([*command, "--write-up", "a.md", "--table", "paths", "--methods", "--digits", "3"])
    printed = capsys.readouterr().out
    assert re.search(r"Dose → y +−?0\.\d{3} ", printed) and "We fitted" in printed
    assert "Dose → y" in (tmp_path / "a.md").read_text("utf-8")


def test_a_heading_turns_the_page_with_its_wide_table(tmp_path):
    wide = pd.DataFrame({f"Measurement{column}": [1000.5, 2000.5] for column in range(10)})
    semstan.write_up(tmp_path / "paper.docx", "# Results", wide)
    (section,) = docx.Document(str(tmp_path / "paper.docx")).sections
    assert section.page_width > section.page_height
