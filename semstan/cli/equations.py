"""Print a model's equations as LaTeX.

examples:
  semstan equations 'f =~ x1 + x2 + x3; y ~ b*f'
  semstan equations model.lav data.csv --with-priors > equations.tex

The symbols are those of `semstan code`. A document needs \\usepackage{amsmath}.
DATA is needed for groups, for categories and for priors scaled to the data.
"""

import argparse

import semstan
from semstan.cli.arguments import add_model_and_data, data_files, model_options
from semstan.cli.outputs import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_and_data(parser)
    parser.add_argument_group("output").add_argument("--with-priors", action="store_true", help="list the priors too")


def run(arguments: argparse.Namespace) -> int:
    model = semstan.Model(arguments.model, data_files(arguments), **model_options(arguments))
    print(model.equations(priors=arguments.with_priors))
    return Status.DONE
