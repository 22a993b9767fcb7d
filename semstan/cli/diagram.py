"""Draw a model's path diagram, with symbols for its parameters.

examples:
  semstan diagram 'f =~ x1 + x2 + x3; y ~ b*f' --output model.svg
  semstan diagram model.lav data.csv --group school --in-group Pasteur --output model.pdf

It needs the optional extra `diagram`. For a diagram with estimates, use
`semstan fit --diagram FILE`.
"""

import argparse
from typing import Any

import semstan
from semstan.cli.arguments import add_model_and_data, data_files, model_options
from semstan.cli.outputs import Status, check_outputs, output_path
from semstan.cli.values import pairs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_and_data(parser)
    add = parser.add_argument_group("output").add_argument
    add("--output", "-o", type=output_path, required=True, metavar="FILE", help="the picture, as .svg, .png or .pdf")
    add("--labels", metavar="FILE", help="words for the variables, a line each: x1,Visual perception")
    add_view(parser)


def add_view(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("diagram").add_argument
    add("--in-group", metavar="NAME", help="the group to draw (default: the first)")
    add("--in-class", type=int, metavar="K", help="the latent class to draw (default: 1)")
    add(
        "--positions",
        "--position",
        default=argparse.SUPPRESS,
        help="where a variable stands, as m=1,1",
        **pairs("NAME=X,Y", _point),
    )


def view(arguments: argparse.Namespace) -> dict[str, Any]:
    place = {"group": arguments.in_group, "latent_class": arguments.in_class}
    return place | {"labels": arguments.labels, "positions": vars(arguments).get("positions")}


def _point(text: str) -> tuple[float, float]:
    x, y = map(float, text.split(","))
    return x, y


def run(arguments: argparse.Namespace) -> int:
    check_outputs({"--output": arguments.output}, [arguments.model, *arguments.data, arguments.labels or ""], None)
    model = semstan.Model(arguments.model, data_files(arguments), **model_options(arguments))
    print(model.diagram(arguments.output, **view(arguments)).caption)
    return Status.DONE
