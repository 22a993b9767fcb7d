import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from made_up_fits import SCHOOLS, made_up
from zoo import ZOO, zoo_model

import semstan
from semstan.cli import main
from semstan.output.equations import tex
from semstan.output.equations.document import as_table
from semstan.output.equations.symbols import Symbols

SLIDE = "visual =~ x1 + x2 + x3 + x4; y ~ b*visual + age"
LEVELS = "level: within\n{}\nlevel: between\n{}"


def bare(latex):
    """Without spacing and upright type, so that a test can be read."""
    latex = re.sub(r"\\text\{([^{}]*)\}", r"\1", latex).replace(r"{\_}", "_")
    return re.sub(r"\\,|\\cdot|\\quad|\\left|\\right|\\ |[ &]", "", latex)


def says(model, *facts, priors=False):
    shown = bare(model.equations(priors))
    assert [fact for fact in facts if bare(fact) not in shown] == [], shown


def test_like_items_share_an_equation_in_the_programs_symbols():
    model = semstan.Model(SLIDE)
    says(
        model,
        r"x_{i} = \nu_{i} + \lambda_{i} visual + \varepsilon_{x_{i}}  i = 1, \dots, 4",
        r"\varepsilon_{x_{i}} \sim normal(0, \psi_{i})",
        r"y = intercept_{y} + b visual + \beta_{y on age} age + \varepsilon_{y}",
        r"visual \sim normal(0, sd_{visual})",
        r"\lambda_{1} = 1",
    )
    assert all(re.search(rf"\b{name}\b", model.stan_code) for name in ("psi", "sd_visual", "y_on_age", "intercept_y"))


def test_it_is_a_string_that_a_notebook_typesets():
    latex = semstan.Model("y ~ x").equations()
    assert latex.startswith(r"\begin{align*}") and repr(latex) == latex and "Priors" not in latex
    assert pickle.loads(pickle.dumps(latex))._repr_latex_() == latex._repr_latex_()
    assert latex._repr_latex_().startswith(r"$$\begin{aligned}") and "align*" not in latex._repr_latex_()


@pytest.mark.parametrize(
    ("text", "options", "facts"),
    [
        ("f =~ a + b + c; y ~ p*f + q*f:f + r*f:z", {}, ["p f + q f^{2} + r f z", "i = 1, \\dots, 3 (a, b, c)"]),
        ("f =~ x1 + x2 + x3 + x4; x1 ~~ x2", {}, [r"Cor(\varepsilon_{x_{1}},\varepsilon_{x_{2}})= \rho_{x_{1},x_{2}}"]),
        ("y ~ x; z ~ x; y ~~ 0.5*z; y ~~ 2*y", {}, [r"multi_normal", r"2 & 0.5 \\ 0.5 & sd_{z}^{2}"]),
        ("y ~ -1*x + -0.5*z + 1*w", {}, ["y = intercept_{y} - x - 0.5 z + w +"]),
        ("y ~ b*x", {"families": {"y": "poisson"}}, [r"y \sim poisson(\mu_{y})", r"\log\mu_{y} = intercept_{y} + b x"]),
        ("y ~ x", {"families": {"y": "student_t"}}, ["student_t(df_{y}, 0, sd_{y})"]),
        ("y ~ b*x; y | t1 + t2", {"link": "logit"}, ["logistic(0, 1)", r"\tau_{y,k-1} < y^{*} \le \tau_{y,k}"]),
        ("m ~ x; m | t1; y ~ b*m", {}, ["b m^{*}", r"m = 2 if m^{*} > \tau_{m}, else 1"]),
        ("y ~ a*x + b*z + c*w; a == 1 - b; b > c", {}, ["> c"]),
        ("y ~ a*x; y ~~ v*y; d := -(a - (v + 1))^2/sqrt(v)", {}, [r"{-(a - (v + 1))^{2}}{\sqrt{v}}", "^{2} = v"]),
        ("y ~ c(a, 0)*x", {}, [r"\beta_{y on x}^{(g)} x", r"\beta_{y on x}^{(1)} = a", r"^{(2)} = 0"]),
        ("y ~ s(x)", {}, [r"\sum_{k=1}^{10}", "H_{k}(x)"]),
        (LEVELS.format('y ~ rv("s")*x', "y + s ~ c*w"), {}, ["y_{nj} = y_{B,j} + s_{j} x_{nj} +", "+ c w_{j} +"]),
        (LEVELS.format("y ~ b*m", "y ~ c*m"), {}, ["b (m_{nj} - m_{B,j})", "c m_{B,j}"]),
        (LEVELS.format("m ~ x; y ~ b*m", "y ~ m"), {"families": {"m": "student_t"}}, ["b m_{nj} +"]),
    ],
)  # fmt: skip
def test_each_part_of_the_language_is_written(text, options, facts):
    says(semstan.Model(text, **options), *facts)


def test_priors_stand_on_what_has_them():
    priors = {"loadings": "normal(1, 0.5)", "y ~~ y": "gamma(1, 2)[prec]", "b": "flat"}
    facts = r"\lambda_{2}, \dots, \lambda_{4} \sim normal(1, 0.5)", r"1 / sd_{y}^{2} \sim gamma(1, 2)", r"b \sim flat"
    says(semstan.Model(SLIDE, priors=priors), *facts, priors=True)


def test_names_stay_text():
    names = ["a_b", "a.b c", "50%", "$x$", "\\input{f", "größe", "<b>&amp;#", "x^2~"]
    latex = semstan.Model("y ~ " + " + ".join(f"`{name}`" for name in names)).equations()
    assert "\\input" not in latex and not re.search(r"(?<!\\)[%$#]", latex) and r"\text{größe}" in latex
    page = ElementTree.fromstring(as_table(latex.sections["Structural model"]))
    shown = "".join(page.itertext()).replace("\xa0", " ")
    assert page.find(".//{*}b") is None and all(name in shown for name in names if not set(name) & set("^~\\"))


def test_a_long_equation_is_broken():
    lines = semstan.Model("y ~ " + " + ".join(f"predictor{n}" for n in range(12))).equations().sections
    assert max(tex.width(line.right) for line in lines["Structural model"]) < 70


def test_the_report_and_the_command_have_them(tmp_path, capsys):
    made_up("x1 ~ x2", SCHOOLS).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<math" in page and "<h2>Fit</h2>" in page
    assert main(["equations", SLIDE, "--with-priors"]) == 0
    assert capsys.readouterr().out == semstan.Model(SLIDE).equations(priors=True) + "\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_every_kind_of_model_has_well_formed_equations(name):
    model = zoo_model(name)
    latex, spelled = model.equations(priors=True), Symbols(model._problem.plain).spelled()
    drawn = {(symbol, row.parameter) for symbol, row in zip(spelled, model.spec.rows, strict=True) if row.free}
    assert all(symbol for symbol, _ in drawn) and len(dict(drawn)) == len(drawn)  # none stands for two parameters
    depth = np.cumsum([1 if brace == "{" else -1 for brace in re.findall(r"(?<!\\)[{}]", latex)])
    assert depth.min() == depth[-1] == 0 and "None" not in latex
    assert not any("\\" in as_table(lines) for lines in latex.sections.values())  # a command that is not known
