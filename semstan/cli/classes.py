"""Compare a model's fit with different numbers of latent classes.

examples:
  semstan classes 'class =~ y1 + y2 + y3 + y4' scores.csv
  semstan classes 'class =~ q1 + q2 + q3 + q4 + q5' survey.sav --ordered --classes 1 2 3
  semstan classes growth.lav waves.csv --kind growth --table classes.xlsx

To see one solution in full, fit it:
  semstan fit 'class =~ y1 + y2 + y3 + y4' scores.csv --classes 3 --plot-classes profiles.png
"""

import argparse

import semstan
from semstan.cli.arguments import add_data, add_model, add_sampling, data_files, model_options, sampling_options
from semstan.cli.outputs import Status, check_outputs, output_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DATA [DATA ...] [options]"
    parser.conflict_handler = "resolve"  # --classes takes several numbers here
    add_model(parser)
    add_data(parser)
    add = parser.add_argument_group("the comparison").add_argument
    add(
        "--classes", nargs="+", type=int, default=[1, 2, 3, 4], metavar="N", help="the numbers to fit (default: 1 to 4)"
    )
    add("--table", type=output_path, metavar="FILE", help="write the full table (.csv, .xlsx)")
    add_sampling(parser)


def run(arguments: argparse.Namespace) -> int:
    check_outputs({"--table": arguments.table}, [arguments.model, *arguments.data], arguments.table)
    options = model_options(arguments) | sampling_options(arguments)
    found = semstan.compare_classes(arguments.model, data_files(arguments), **options)
    if arguments.table:
        semstan.write_table(found.table, arguments.table)
    print(found.summary())
    return Status.DONE if found.table["converged"].any() else Status.NOT_CONVERGED
