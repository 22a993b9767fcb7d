"""All of a model's equations under their headings, for LaTeX, a notebook or a web page."""

from collections.abc import Iterator, Mapping, Sequence
from html import unescape
from typing import Self
from xml.etree import ElementTree

from semstan.ir.exploratory import Exploratory
from semstan.ir.families import predicting_values
from semstan.output.equations import tex
from semstan.output.equations.restrictions import Restrictions
from semstan.output.equations.symbols import Symbols
from semstan.output.equations.tex import Line
from semstan.output.equations.variables import Variables
from semstan.stan.program import Program

type Sections = Mapping[str, Sequence[Line]]

ENVIRONMENT = "align*"


class Latex(str):
    """An `align*` environment of amsmath, which shows itself unquoted at a prompt and typeset in a notebook."""

    sections: Sections

    @classmethod
    def of(cls, sections: Sections) -> Self:
        body = " \\\\\n\\\\[-1.5ex]\n".join(_section(title, lines) for title, lines in sections.items())
        latex = cls(f"\\begin{{{ENVIRONMENT}}}\n{body}\n\\end{{{ENVIRONMENT}}}")
        latex.sections = sections
        return latex

    def __repr__(self) -> str:
        return str(self)

    def _repr_latex_(self) -> str:
        """Some notebooks look for dollars, inside which only `aligned` may stand."""
        body = self.removeprefix(f"\\begin{{{ENVIRONMENT}}}").removesuffix(f"\\end{{{ENVIRONMENT}}}")
        return f"$$\\begin{{aligned}}{body}\\end{{aligned}}$$"


def equations(program: Program, priors: bool, blocks: Sequence[Exploratory] = ()) -> Latex:
    """`program` is the plain one, and so has the factors of exploratory `blocks` unrotated."""
    symbols = Symbols(program)
    rotations = dict.fromkeys(
        tex.text(f"Here {', '.join(block.factors)} are unrotated. Each draw is then rotated ({block.method}).")
        for block in blocks
        if len(block.factors) > 1
    )
    restrictions = Restrictions(symbols)
    sections = dict(Variables(symbols).sections()) | {
        "Sampling weights": _weighted(symbols) if program.likelihood.structure.weighted else [],
        "Fixed, labelled and bounded values": restrictions.fixed(),
        "Constraints": [*restrictions.constraints()],
        "Defined quantities": [*restrictions.definitions()],
        "Priors": [*restrictions.priors()] if priors else [],
        "Notation": [Line("", remark) for remark in (*rotations, *_remarks(symbols, priors))],
    }
    return Latex.of({title: lines for title, lines in sections.items() if lines})


def as_table(lines: Sequence[Line]) -> str:
    """A section as MathML, which browsers set by themselves. They can't align its rows, so a table does."""
    cells = ((line.left, "{} " + line.right, line.note) for line in lines)
    rows = ("".join(f"<td>{_mathml(cell)}</td>" for cell in row) for row in cells)
    return f'<div class="table"><table class="equations">{"".join(f"<tr>{row}</tr>" for row in rows)}</table></div>'


def _mathml(latex: str) -> str:
    from latex2mathml.converter import convert_to_element

    if not latex:
        return ""
    math = convert_to_element(latex.replace(r"\frac", r"\dfrac"))
    for element in math.iter():  # Its own way of writing them out would leave a name's characters unescaped.
        element.text = element.text and unescape(element.text)
        if element.text == "~":  # its \sim, which browsers would set as a letter
            element.tag, element.text = "mo", "∼"
    return ElementTree.tostring(math, encoding="unicode")


def _section(title: str, lines: Sequence[Line]) -> str:
    rows = (f"  {left} &{right}{f' && {note}' if note else ''}" for left, right, note in lines)
    return f"&\\textbf{{{title}}} \\\\\n&\\quad \\begin{{aligned}}\n{' \\\\\n'.join(rows)}\n\\end{{aligned}}"


def _weighted(symbols: Symbols) -> list[Line]:
    """The log pseudo-likelihood, and how its weights are scaled."""
    i, j = symbols.row, symbols.cluster
    if not symbols.full.multilevel:
        return [
            Line(
                r"\log L", rf"= \sum_{i} w_{i} \log p(\text{{row }} {i})", tex.text("latent variables integrated out")
            ),
            Line(rf"\sum_{i} w_{i}", "= " + tex.text("the number of rows")),
        ]
    rows = rf"\prod_{i} p(\text{{row }} {i} \mid u)^{{w_{{{i}{j}}}}}"
    return [
        Line(r"\log L", rf"= \sum_{j} w_{j} \log \int {rows} p(u) \, du", r"u \text{ has the cluster's variables}"),
        Line(rf"\sum_{i} w_{{{i}{j}}}", rf"= \text{{the number of rows in cluster }} {j}"),
        Line(rf"\sum_{j} w_{j}", "= " + tex.text("the number of clusters")),
    ]


def _remarks(symbols: Symbols, priors: bool) -> Iterator[str]:
    spec, equations = symbols.full, symbols.system.values()
    if any(equation.variance is not None for equation in equations) or priors:
        yield tex.text("As in Stan, the second argument of normal is an SD.")
    if symbols.cells.parameters.blocks:
        yield tex.text("Correlated variables are jointly normal. Other residuals are independent.")
    if len(spec.levels) > 2:
        yield rf"{symbols.row} \text{{ is a row, and W is within.}}"
        for level, letter in symbols.clusters.items():
            parent = spec.level(level).parent
            nested = f", nested in {spec.level_name(parent)}" if parent else ""
            yield f"{letter} " + tex.text(f" is a unit of {spec.level_name(level)}{nested}.")
    elif spec.multilevel:
        yield rf"{symbols.row} \text{{ is a row of cluster }} {symbols.cluster} \text{{; W is within, and B between.}}"
    if spec.has_lags:
        yield rf"{symbols.row} \text{{ counts occasions. A series begins at its stationary distribution.}}"
    if spec.classes > 1 and not spec.user_groups:
        yield rf"({symbols.group}) \text{{ is the latent class, in which each equation holds.}}"
    elif spec.groups:
        names = [tex.text(f"{number} = {name}") for number, name in enumerate(spec.groups, 1)]
        names[0] = rf"({symbols.group}) \text{{ is the group{' and class' * (spec.classes > 1)}: }} {names[0]}"
        yield from tex.wrapped(names, r",\ ")
    for group, name in spec.absent:
        yield tex.text(f"{name} is not used{spec.where(group)}.")
    items = [equation for equation in equations if equation.thresholds]
    if any(len(item.thresholds) > 1 and spec.family(item.node.name).cumulative for item in items):
        yield r"\text{Categories are counted from 1. The outermost thresholds are } {-\infty} \text{ and } \infty."
    elif not all(spec.family(item.node.name).cumulative for item in items):
        yield tex.text("Categories are counted from 1.")
    for name in dict.fromkeys(node.name for equation in equations for node in equation.parents):
        if spec.family(name).ordinal and spec.family(name).discrete_predictor and len(spec.categories[name]) > 2:
            values = ", ".join(map(tex.number, predicting_values(spec.categories[name])))
            yield tex.text(f"As a predictor, {name} has the values ") + values
    if any(term.smooth for equation in equations for term in equation.terms):
        hinge = tex.text(" is a rounded hinge at a knot, less its linear trend. Its weight is standard normal.")
        yield f"H_{{{symbols.category}}} {hinge}"
    if priors and any(row.prior and row.prior.on for row in spec.rows):
        yield tex.text("A centred or orthogonalized prior is on the sum that the program shows.")
