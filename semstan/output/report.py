"""One HTML page that holds a whole analysis and needs no other file."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

from semstan.errors import SemstanError
from semstan.inference.diagnostics import Diagnostics
from semstan.inference.posterior import Change
from semstan.ir.table import Spec
from semstan.options import Options
from semstan.output import report_pictures as pictures
from semstan.output.classes import class_sections, has_classes
from semstan.output.document import Block, Code, Paragraph, Section, Table, Typeset, html_templates, number
from semstan.output.equations.document import Latex, as_table
from semstan.output.files import PathLike, replacing
from semstan.output.highlighting import as_html
from semstan.output.manuscript.methods import methods
from semstan.output.manuscript.style import Style, Subject
from semstan.output.summary import Provenance, data_section, model_section, priors_section, verdict_section
from semstan.output.survey import design_sections
from semstan.output.tables import Columns, estimate_sections, icc_sections, standardized_table
from semstan.results.checks.indices import fit_indices, ppp
from semstan.results.checks.residuals import residuals
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted
from semstan.results.quantities import cell_name
from semstan.results.reliability import reliability

MOST_LISTED = 10
MOST_EQUATIONS = 300


def report(
    fit: Fitted,
    diagnostics: Diagnostics,
    provenance: Provenance,
    equations: Latex,
    plain: str,
    path: PathLike,
    style: Style,
) -> None:
    columns, prob = Columns(style.prob), style.prob
    paragraph = methods(Subject(fit, diagnostics, style), provenance.priors, provenance.versions)
    chapters = {
        "Model": [Section("As written", [Code(provenance.text)]), Section("As read", model_section(fit).blocks)],
        "Equations": _equations(fit, equations),
        "Data": [Section("", data_section(fit).blocks), *design_sections(fit), *icc_sections(fit, columns)],
        "Diagram": [
            Section(
                "",
                [
                    *pictures.diagrams(fit, style.labels, prob),
                    *pictures.smooths(fit, prob),
                    *pictures.network(fit, style.labels, prob),
                ],
            )
        ],
        **({"Latent classes": _classes(fit, columns)} if has_classes(fit) else {}),
        "Estimates": list(estimate_sections(fit, columns)),
        "Standardized": _standardized(fit, columns),
        "Fit": _fit(fit, columns),
        "Diagnostics": [*_diagnostics(diagnostics), _check("Traces", lambda: pictures.traces(fit))],
        "Priors": [Section("", priors_section(provenance.priors).blocks)],
        "Methods": [Section("", [Paragraph(paragraph)])],
        "Stan code": _programs(fit, plain, provenance.stan_code),
        "Seed and versions": [
            Section("", [Table([], [*_settings(fit), *provenance.versions.items()], text_columns=2)])
        ],
    }
    verdict = verdict_section(fit, diagnostics)
    page = html_templates().get_template("report.html.jinja").render(verdict=verdict, chapters=chapters)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _equations(fit: Fitted, equations: Latex) -> list[Section]:
    if sum(map(len, equations.sections.values())) > MOST_EQUATIONS:
        return [Section("", [Paragraph("There are too many to show here. model.equations() has them.")])]
    opening = "The model as it was read, in the symbols of the plain program."
    if fit.posterior.edited:
        opening += " The program that ran was edited, and these equations don't show the edits."
    return [
        Section("", [Paragraph(opening)]),
        *(Section(title, [Typeset(title, as_table(lines))]) for title, lines in equations.sections.items()),
    ]


def _classes(fit: Fitted, columns: Columns) -> list[Section]:
    return [*class_sections(fit, columns), Section("", pictures.classes(fit, columns.prob))]


def _standardized(fit: Fitted, columns: Columns) -> list[Section]:
    sections = [_check("Standardized solution", lambda: [standardized_table(fit, columns)])]
    if any(row.op == "=~" and row.free for row in fit.spec.rows):
        sections.append(_check("Reliability (omega)", lambda: _reliability(fit, columns)))
    return sections


def _reliability(fit: Fitted, columns: Columns) -> list[Block]:
    found = reliability(fit, columns.prob, "observed")
    names = [row["factor"] + _where(fit.spec, row) for row in found.to_dict("records")]
    turned = [f"{name}: {items}" for name, items in zip(names, found["reversed"], strict=True) if items]
    text = "The share of variance in the sum of a factor's items that is due to it."
    text += f" Reversed for that sum: {'; '.join(turned)}." if turned else ""
    return [columns.table(["factor"], found.assign(factor=names)), Paragraph(text)]


def _fit(fit: Fitted, columns: Columns) -> list[Section]:
    if has_changed(fit.posterior, Change.LIKELIHOOD):
        return [
            Section("", [Paragraph("The checks use the model's likelihood, which the edited program may not have.")])
        ]
    return [
        _check("Posterior predictive p-value", lambda: _p_value(fit)),
        _check("Fit indices", lambda: _indices(fit, columns)),
        _check("The largest residual correlations", lambda: _residuals(fit)),
        _check("The data against replicates", lambda: pictures.replicates(fit, columns.prob)),
    ]


def _check(title: str, blocks: Callable[[], list[Block]]) -> Section:
    """A check that does not apply to this model says why."""
    try:
        return Section(title, blocks())
    except SemstanError as reason:
        return Section(title, [Paragraph(str(reason))])


def _indices(fit: Fitted, columns: Columns) -> list[Block]:
    found = fit_indices(fit, columns.prob, None)
    return [columns.table(["index"], found.reset_index()), *map(Paragraph, found.attrs["notes"])]


def _p_value(fit: Fitted) -> list[Block]:
    p = ppp(fit, None, None)
    text = Paragraph(f"p = {p:.3f}. It is near 0.5 if the model could have made the data, and near 0 if not.")
    parts = [[row["check"] + _where(fit.spec, row), number(row["p"])] for row in p.parts.to_dict("records")]
    return [text, Table(["Check", "p"], parts)] if len(parts) > 1 else [text]


def _residuals(fit: Fitted) -> list[Block]:
    figures = {"observed": 3, "expected": 3, "residual": 3, "z": 1}
    rows = [
        [
            f"{row['lhs']} ~~ {row['rhs']}{_where(fit.spec, row)}",
            *(number(row[name], digits) for name, digits in figures.items()),
        ]
        for row in residuals(fit, None, None).head(MOST_LISTED).to_dict("records")
    ]
    return [Table(["", "Observed", "Expected", "Residual", "z"], rows)]


def _where(spec: Spec, row: dict[Any, Any]) -> str:
    places = [cell] if (cell := cell_name(row)) else []
    places += [spec.level_name(row["level"])] if "level" in row else []
    return f" [{', '.join(places)}]" if places else ""


def _diagnostics(found: Diagnostics) -> list[Section]:
    chains = [
        [str(chain), f"{row['divergences']:,}", f"{row['at_max_depth']:,}", number(row["e_bfmi"], 2)]
        for chain, row in enumerate(found.chains.to_dict("records"))
    ]
    worst = found.table.loc[found.table[["ess_bulk", "ess_tail"]].min(axis=1).nsmallest(MOST_LISTED).index]
    parameters = [
        [name, number(r_hat), number(bulk, 0), number(tail, 0)] for name, r_hat, bulk, tail in worst.itertuples()
    ]
    return [
        Section("Chains", [Table(["Chain", "Divergences", "At greatest tree depth", "E-BFMI"], chains)]),
        Section("The parameters that mix least well", [Table(["", "R-hat", "Bulk ESS", "Tail ESS"], parameters)]),
    ]


def _programs(fit: Fitted, plain: str, ran: str) -> list[Section]:
    """The equations are in the plain program's symbols, so it comes first, unless the user's own took its place."""
    programs = {"The plain program": plain, "The tuned program that ran": ran}
    if ran == plain or fit.posterior.edited:
        programs = {"": ran}
    return [Section(title, [Typeset(code, as_html(code))]) for title, code in programs.items()]


def _settings(fit: Fitted) -> Iterator[list[str]]:
    yield ["seed", str(fit.posterior.seed)]
    yield ["backend", fit.posterior.backend]
    for option in fields(Options):
        if (value := getattr(fit.options, option.name)) != getattr(Options(), option.name):
            yield [option.name, repr(value)]
