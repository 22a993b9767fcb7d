"""What `semstan fit` prints and writes of a mixture, beyond its summary."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import semstan
from semstan.cli.outputs import output_path
from semstan.errors import SemstanError
from semstan.output.files import replacing, table_format

if TYPE_CHECKING:
    from semstan.api.fit import Fit
    from semstan.api.model import Model

PICTURES = (".svg", ".png", ".pdf")


def add_class_results(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("results of latent classes").add_argument
    add("--class-probabilities", type=output_path, metavar="FILE", help="write each case's probabilities (.csv, .xlsx)")
    add("--plot-classes", type=output_path, metavar="FILE", help="draw the profiles or trajectories (.svg, .png, .pdf)")
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "NAME"}
    add("--distal", **names, help="also print how the classes differ in these columns, which the model doesn't name")
    add("--distal-categorical", **names, help="the same, for columns whose numbers stand for categories")


def class_files(arguments: argparse.Namespace) -> dict[str, Path | None]:
    return {"--class-probabilities": arguments.class_probabilities, "--plot-classes": arguments.plot_classes}


def check_class_results(model: "Model", arguments: argparse.Namespace) -> None:
    """What can be told before sampling."""
    asked = class_files(arguments) | {"--distal": _distal(arguments)}
    for option in (option for option, given in asked.items() if given and model.spec.classes == 1):
        raise SemstanError(f"{option} is for a model with --classes 2 or more.")
    if arguments.class_probabilities:
        table_format(arguments.class_probabilities)
    if arguments.plot_classes and arguments.plot_classes.suffix.lower() not in PICTURES:
        raise SemstanError(f"--plot-classes takes a file that ends in one of {', '.join(PICTURES)}.")
    if names := _distal(arguments):
        from semstan.results.classes.distal_columns import distal_outcomes

        distal_outcomes(model.spec, model.options, model.datasets, model.source, names, arguments.distal_categorical)


def _distal(arguments: argparse.Namespace) -> list[str]:
    return [*arguments.distal, *arguments.distal_categorical]


def distal_sections(fit: "Fit", arguments: argparse.Namespace) -> Iterator[str]:
    if names := _distal(arguments):
        yield fit.distal(names, categorical=arguments.distal_categorical, prob=arguments.prob).summary()


def write_class_files(fit: "Fit", arguments: argparse.Namespace) -> None:
    if arguments.class_probabilities:
        table = fit.class_probabilities()
        if not fit.model.spec.multilevel:  # a file's rows count from 1, as in messages
            table = table.set_axis(table.index + 1).rename_axis("data_row")
        semstan.write_table(table, arguments.class_probabilities)
    if path := arguments.plot_classes:
        with replacing(path) as scratch:
            fit.plot_classes(prob=arguments.prob).savefig(scratch, format=path.suffix[1:].lower(), dpi=200)
