"""Test measurement invariance across groups or over waves, step by step.

examples:
  semstan invariance model.lav scores.csv --group school
  semstan invariance model.lav scores.csv --group school --group-partial 'x3 ~ 1' --steps metric scalar
  semstan invariance model.lav panel.csv --waves mood1 mood2 mood3 --waves sleep1 sleep2 sleep3

exit status: as for `semstan fit`; 3 if any step has not converged.
"""

import argparse
import sys

import semstan
from semstan.cli.arguments import add_data, add_model, add_sampling, data_files, model_options, sampling_options
from semstan.cli.outputs import Status, check_outputs, output_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DATA [DATA ...] [options]"
    add = parser.add_argument_group("the steps").add_argument
    add("--waves", nargs="+", action="append", metavar="FACTOR", help="a construct's factors in time; repeat for more")
    add("--steps", nargs="+", metavar="STEP", help="only these of configural, thresholds, metric, scalar and strict")
    add("--texts", action="store_true", help="also print each step's model text")
    add("--table", type=output_path, metavar="FILE", help="write the table of the steps (.csv, .xlsx)")
    add_model(parser)
    add_data(parser)
    add_sampling(parser)


def run(arguments: argparse.Namespace) -> int:
    check_outputs({"--table": arguments.table}, [arguments.model, *arguments.data], arguments.table)
    options = model_options(arguments) | sampling_options(arguments) | {"waves": arguments.waves}
    steps = semstan.invariance(arguments.model, data_files(arguments), steps=arguments.steps, **options)
    if arguments.table:
        semstan.write_table(steps.table.reset_index(names="step"), arguments.table)
    print(steps.summary())
    for step, text in steps.texts.items() if arguments.texts else ():
        print(f"\n# {step}\n{text}")
    if steps.table["converged"].all():
        return Status.DONE
    print("semstan: a step has not converged; the notes say which.", file=sys.stderr)
    return Status.NOT_CONVERGED
