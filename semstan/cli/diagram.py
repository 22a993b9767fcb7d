"""Draw a model's path diagram, with symbols for its parameters.

examples:
  semstan diagram 'f =~ x1 + x2 + x3; y ~ b*f' --output model.svg
  semstan diagram model.lav data.csv --group school --in-group Pasteur --output model.pdf

It needs the optional extra `diagram`. For a diagram with estimates, use
`semstan fit --report`.
"""

import argparse

import semstan
from semstan.cli.arguments import add_model_and_data, data_files, model_options
from semstan.cli.outputs import Status, check_outputs, output_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_and_data(parser)
    add = parser.add_argument_group("output").add_argument
    add("--output", "-o", type=output_path, required=True, metavar="FILE", help="the picture, as .svg, .png or .pdf")
    add("--in-group", metavar="NAME", help="the group to draw (default: the first)")


def run(arguments: argparse.Namespace) -> int:
    check_outputs({"--output": arguments.output}, [arguments.model, *arguments.data], None)
    model = semstan.Model(arguments.model, data_files(arguments), **model_options(arguments))
    print(model.diagram(arguments.output, arguments.in_group).caption)
    return Status.DONE
