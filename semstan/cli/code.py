"""Print the Stan program for a model.

examples:
  semstan code 'f =~ x1 + x2 + x3'                      the fast program
  semstan code 'f =~ x1 + x2 + x3' --form conditional   the textbook program
  semstan code model.lav data.csv --export run          files for plain CmdStan

DATA is needed where the program depends on it (groups, categories, missing
values), and for --export.
"""

import argparse
import sys

import semstan
from semstan.cli.arguments import add_model_and_data, data_files, model_options
from semstan.cli.outputs import Status, output_path
from semstan.errors import SemstanError
from semstan.output.highlighting import for_stream


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_and_data(parser)
    parser.add_argument_group("output").add_argument(
        "--export", type=output_path, metavar="FOLDER", help="also write program, data and starts for plain CmdStan"
    )


def run(arguments: argparse.Namespace) -> int:
    text, data, options = arguments.model, data_files(arguments), model_options(arguments)
    if arguments.export is None:
        program = semstan.stan_code(text, data, **options)
    elif data is None:
        raise SemstanError("--export writes data and starting values too, so name a data file after the model.")
    else:
        model = semstan.Model(text, data, **options)
        model.export(arguments.export)
        program = model.stan_code
    print(for_stream(program.rstrip("\n"), sys.stdout))
    return Status.DONE
