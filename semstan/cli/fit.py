"""Fit a model to data and print the summary.

examples:
  semstan fit 'visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6' scores.csv
  semstan fit model.lav scores.csv --seed 1 --report scores.html
  semstan fit model.lav scores.csv --group school --group-equal loadings intercepts
  semstan fit model.lav survey.sav --ordered --prior 'loadings=normal(1, 0.5)'
  semstan fit model.lav scores.csv --labels labels.csv --write-up results.docx
  semstan fit model.lav imputed_*.csv --estimates pooled.xlsx
  semstan fit model.lav scores.csv --code edited.stan

Put syntax in single quotes, which keep the shell from reading * ~ ; and |.
Put MODEL and DATA before options that take several values. Each option is the
keyword of that name in Python: --target-accept 0.99 is target_accept=0.99.

exit status: 0 done; 1 a mistake in the model, the data or a path; 2 a mistake
in the command; 3 not converged (all is printed and written, but is not to be
relied on).
"""

import argparse
import sys
from itertools import chain
from typing import TYPE_CHECKING

import semstan
from semstan.cli.arguments import add_model, add_sampling, data_files, model_options, sampling_options
from semstan.cli.class_results import (
    add_class_results,
    check_class_results,
    class_files,
    distal_sections,
    write_class_files,
)
from semstan.cli.diagram import add_view, view
from semstan.cli.effects import add_effects, check_effects, effect_sections
from semstan.cli.hypotheses import add_hypotheses, questions, write_arviz
from semstan.cli.outputs import Status, check_outputs, output_path
from semstan.cli.revision import add_revision, check_revision, revision_tables
from semstan.cli.series_results import add_series_results, check_series_results, series_files, write_series_files
from semstan.errors import SemstanError, one_of

if TYPE_CHECKING:
    from semstan.api.fit import Fit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DATA [DATA ...] [options]"
    add = parser.add_argument_group("output").add_argument
    add("--report", type=output_path, metavar="FILE", help="write the whole analysis as one HTML page")
    add("--write-up", type=output_path, metavar="FILE", help="write methods, tables and diagram (.docx, .tex, .md)")
    add(
        "--tables",
        "--table",
        nargs="+",
        action="extend",
        default=[],
        metavar="KIND",
        help="also print these as a journal would: loadings paths correlations variances fit classes membership",
    )
    add("--diagram", type=output_path, metavar="FILE", help="draw the standardized estimates (.svg, .png, .pdf)")
    add("--min-loading", type=float, metavar="SIZE", help="leave smaller standardized loadings out of the diagram")
    add("--methods", action="store_true", help="also print a paragraph for a paper's methods section")
    add("--labels", metavar="FILE", help="words for the variables, a line each: x1,Visual perception")
    add("--digits", type=int, default=2, metavar="N", help="decimals in a journal's tables (default: 2)")
    add("--estimates", type=output_path, metavar="FILE", help="write raw and standardized estimates (.csv, .xlsx)")
    add("--standardized", action="store_true", help="also print the standardized solution in full, with intervals")
    add("--prob", type=float, default=0.95, metavar="P", help="the probability of the intervals (default: 0.95)")
    add("--save", type=output_path, metavar="FILE", help="keep the fit as netCDF, for semstan.load and ArviZ")
    add("--export", type=output_path, metavar="FOLDER", help="write program, data and starts for plain CmdStan")
    add("--read", type=output_path, metavar="FOLDER", help="sample nothing, and read CmdStan's draws in an export")
    add_view(parser)
    add_effects(parser)
    add_revision(parser)
    add_class_results(parser)
    add_series_results(parser)
    add_hypotheses(parser)
    add_model(parser)
    parser.add_argument(
        "data",
        nargs="+",
        metavar="DATA",
        help="a table with a row for each case: CSV, TSV, xlsx, SPSS, Stata or Parquet. Several files are "
        "imputations of one table, and their draws are pooled",
    )
    add_sampling(parser)


def run(arguments: argparse.Namespace) -> int:
    _check_before_sampling(arguments)
    check_revision(arguments)
    model = semstan.Model(arguments.model, data_files(arguments), **model_options(arguments))
    check_effects(model, arguments)
    check_class_results(model, arguments)
    check_series_results(model, arguments)
    if arguments.diagram:  # its mistakes show before a long run
        model.diagram(**view(arguments))
    answers = questions(model, arguments)
    sampling = sampling_options(arguments)
    if arguments.export:
        model.export(arguments.export, sampling.get("code"))
    fit = model.read(arguments.read) if arguments.read else model.sample(**sampling)
    try:
        print(fit.summary(arguments.prob), flush=True)
        if arguments.standardized:
            print(f"\n{_standardized_solution(fit, arguments.prob)}", flush=True)
        if arguments.methods:
            print(f"\n{fit.methods(arguments.labels, arguments.prob)!r}", flush=True)
        for kind in arguments.tables:
            print(f"\n{fit.table(kind, arguments.labels, prob=arguments.prob, digits=arguments.digits)}", flush=True)
        for section in chain(effect_sections(fit, arguments), distal_sections(fit, arguments)):
            print(f"\n{section}", flush=True)
        for table in revision_tables(fit, arguments):
            print(f"\n{table}", flush=True)
        for answer in answers(fit):
            print(f"\n{answer}", flush=True)
    finally:  # `| head` must not cost the files.
        _write_files(fit, arguments)
    if fit.diagnostics.converged:
        return Status.DONE
    print("semstan: the fit has not converged; the summary's first lines say why.", file=sys.stderr)
    return Status.NOT_CONVERGED


def _check_before_sampling(arguments: argparse.Namespace) -> None:
    from semstan.output.labels import labels_for
    from semstan.output.manuscript.style import Style
    from semstan.output.manuscript.writing import document_format

    files = {"--save": arguments.save, "--estimates": arguments.estimates, "--report": arguments.report}
    files |= {"--write-up": arguments.write_up, "--diagram": arguments.diagram, "--arviz": arguments.arviz}
    others = [arguments.code] if "code" in arguments else []
    others += [path for path in (arguments.labels, arguments.against, arguments.future) if path]
    check_outputs(
        files | class_files(arguments) | series_files(arguments),
        [arguments.model, *arguments.data, *others],
        arguments.estimates,
    )
    if arguments.read and (unused := [*sampling_options(arguments), *(["export"] if arguments.export else [])]):
        raise SemstanError(f"--read takes draws that exist, so it can't be combined with {', '.join(unused)}.")
    Style(labels_for(arguments.labels), arguments.prob, arguments.digits)
    for kind in arguments.tables:
        from semstan.output.manuscript.kinds import KINDS  # slow to import, as is the diagram

        one_of(kind, KINDS, "a kind of table")
    if arguments.write_up:
        document_format(arguments.write_up)
    if arguments.diagram:
        from semstan.output.diagrams.diagram import diagram_format

        diagram_format(arguments.diagram)


def _standardized_solution(fit: "Fit", prob: float) -> str:
    from semstan.output.document import Section
    from semstan.output.tables import Columns, standardized_table

    return str(Section("Standardized Solution", [standardized_table(fit.fitted, Columns(prob))]))


def _write_files(fit: "Fit", arguments: argparse.Namespace) -> None:
    if arguments.save:
        fit.save(arguments.save)
    if arguments.estimates:
        fit.save_tables(arguments.estimates, arguments.prob)
    if arguments.report:
        fit.report(arguments.report, arguments.prob, arguments.labels)
    if arguments.write_up:
        fit.write_up(arguments.write_up, arguments.labels, arguments.prob, arguments.digits)
    if arguments.diagram:
        fit.diagram(arguments.diagram, prob=arguments.prob, min_loading=arguments.min_loading, **view(arguments))
    write_arviz(fit, arguments)
    write_class_files(fit, arguments)
    write_series_files(fit, arguments)
