"""Compare exploratory models with different numbers of factors.

examples:
  semstan factors scores.csv --items x1 x2 x3 x4 x5 x6 x7 x8 x9
  semstan factors survey.sav --items q1 q2 q3 q4 q5 q6 --factors 1 2 --ordered
  semstan factors scores.csv --items x1 x2 x3 x4 x5 x6 --rotation oblimin --table factors.xlsx

To see one solution in full, fit it:
  semstan fit 'efa("b")*f1 + efa("b")*f2 =~ x1 + x2 + x3 + x4 + x5 + x6' scores.csv
"""

import argparse

import semstan
from semstan.cli.arguments import add_data, add_options, add_sampling, data_files, model_options, sampling_options
from semstan.cli.outputs import Status, check_outputs, output_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA [DATA ...] --items ITEM [ITEM ...] [options]"
    add_data(parser)
    add = parser.add_argument_group("the comparison").add_argument
    add("--items", nargs="+", action="extend", required=True, metavar="ITEM", help="the columns to analyse")
    add("--factors", nargs="+", type=int, metavar="N", help="the numbers of factors to fit (default: 1 to 5)")
    add("--table", type=output_path, metavar="FILE", help="write the full table (.csv, .xlsx)")
    add_options(parser)
    add_sampling(parser)


def run(arguments: argparse.Namespace) -> int:
    check_outputs({"--table": arguments.table}, arguments.data, arguments.table)
    options = model_options(arguments) | sampling_options(arguments)
    found = semstan.compare_factors(data_files(arguments), arguments.items, arguments.factors, **options)
    if arguments.table:
        semstan.write_table(found.table, arguments.table)
    print(found.summary())
    return Status.DONE if found.table["converged"].any() else Status.NOT_CONVERGED
