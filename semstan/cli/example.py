"""Write a model and simulated data to start from.

examples:
  semstan example            list the examples
  semstan example growth     write growth.lav and growth.csv in this folder,
                             and print the command that fits them

A file that is there already is never overwritten.
"""

import argparse
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import semstan
from semstan.cli.outputs import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the example; without one, all are listed")


def run(arguments: argparse.Namespace) -> int:
    if arguments.name is None:
        print(semstan.example())
        return Status.DONE
    example = semstan.example(arguments.name)
    model, data = example.write()
    print(f"The model is in {model.name}, and simulated data are in {data.name}. Fit them with:", file=sys.stderr)
    print("semstan fit", model.name, data.name, *_words(example.options))
    return Status.DONE


def _words(options: Mapping[str, Any]) -> Iterator[str]:
    """Keywords as the command's options. Those of the examples need no quotes in any shell."""
    for name, value in options.items():
        yield "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            yield from (f"{key}={each}" for key, each in value.items())
        elif value is not True:
            yield from value if isinstance(value, list) else [value]
