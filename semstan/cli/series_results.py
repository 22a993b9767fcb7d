"""What `semstan fit` writes of time series and of each cluster's coefficients."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import semstan
from semstan.cli.class_results import PICTURES
from semstan.cli.outputs import output_path
from semstan.errors import SemstanError
from semstan.output.files import replacing, table_format

if TYPE_CHECKING:
    from semstan.api.fit import Fit
    from semstan.api.model import Model

TABLES = {
    "--coefficients": "each cluster's rv() coefficients and variances, raw and standardized",
    "--stationarity": "each cluster's probability of not being stationary",
    "--states": "the smoothed states at every occasion",
    "--forecast": "forecasts of each series",
}
PLOTS = {"--plot-series": "series with their states, and any --steps", "--plot-network": "the lagged network"}


def add_series_results(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("results of time series").add_argument
    for option, what in TABLES.items():
        add(option, type=output_path, metavar="FILE", help=f"write {what} (.csv, .xlsx)")
    for option, what in PLOTS.items():
        add(option, type=output_path, metavar="FILE", help=f"draw {what} (.svg, .png, .pdf)")
    add("--steps", type=int, metavar="N", help="how many occasions to forecast (default: 1)")
    add("--future", metavar="FILE", help="a table of the covariates at those steps, for all clusters or for each")
    add("--person", nargs="+", action="extend", metavar="ID", help="only these clusters' states, forecasts and plots")


def series_files(arguments: argparse.Namespace) -> dict[str, Path | None]:
    return {option: getattr(arguments, option[2:].replace("-", "_")) for option in (*TABLES, *PLOTS)}


def check_series_results(model: "Model", arguments: argparse.Namespace) -> None:
    """What can be told before sampling."""
    asked = {option: path for option, path in series_files(arguments).items() if path}
    ahead = arguments.forecast or (arguments.plot_series and arguments.steps)
    if (arguments.steps is not None or arguments.future) and not ahead:
        raise SemstanError("--steps and --future are for --forecast, or for --plot-series with --steps.")
    if arguments.person and not asked.keys() & {"--states", "--forecast", *PLOTS}:
        raise SemstanError("--person is for --states, --forecast, --plot-series or --plot-network.")
    if not asked:
        return
    from semstan.results.series.coefficients import rows_of, why_no_stationarity
    from semstan.results.series.future import future_covariates

    for option, path in asked.items():
        if option == "--coefficients" and (model.spec.classes > 1 or not any(row.random for row in model.spec.rows)):
            raise SemstanError("--coefficients is for a model with rv(), and without classes.")
        if option != "--coefficients" and not model.spec.has_lags:
            raise SemstanError(f"{option} is for a model with --time and lag().")
        if option in TABLES:
            table_format(path)
        elif path.suffix.lower() not in PICTURES:
            raise SemstanError(f"{option} takes a file that ends in one of {', '.join(PICTURES)}.")
    if arguments.stationarity and (reason := why_no_stationarity(model.spec)):
        raise SemstanError(f"--stationarity can't be assessed: {reason}.")
    if arguments.plot_network and len(arguments.person or ()) > 1:
        raise SemstanError("--plot-network draws one --person, or else the average.")
    rows = rows_of(model.spec, model.datasets[0], arguments.person)
    if ahead:
        future_covariates(model.spec, model.options, model.datasets[0], _steps(arguments), arguments.future, rows)


def _steps(arguments: argparse.Namespace) -> int:
    return 1 if arguments.steps is None else arguments.steps


def write_series_files(fit: "Fit", arguments: argparse.Namespace) -> None:
    prob, persons = arguments.prob, arguments.person
    if arguments.coefficients:
        raw, scaled = (fit.random_coefficients(prob, True, standardized) for standardized in (False, True))
        semstan.write_table(raw.join(scaled.loc[:, "mean":].add_prefix("std_")), arguments.coefficients)
    if arguments.stationarity:
        semstan.write_table(fit.stationarity(prob, fit.model.spec.multilevel), arguments.stationarity)
    if arguments.states:
        semstan.write_table(fit.states(persons, prob), arguments.states)
    if arguments.forecast:
        semstan.write_table(fit.forecast(_steps(arguments), arguments.future, persons, prob), arguments.forecast)
    if arguments.plot_series:
        _save(fit.plot_series(None, persons, arguments.steps or 0, arguments.future, prob), arguments.plot_series)
    if arguments.plot_network:
        _save(fit.plot_network(persons and persons[0], prob=prob, labels=arguments.labels), arguments.plot_network)


def _save(figure: Any, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=200)
