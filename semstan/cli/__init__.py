"""The `semstan` command.

Each subcommand is a module listed in `COMMANDS`. The first line of its docstring sums it up and the rest closes its
`--help`; it has `add_arguments(parser)` and `run(arguments) -> exit status`, and imports what is slow inside `run`.
"""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from semstan.cli import classes, code, diagram, equations, example, factors, fit, invariance, study
from semstan.cli.outputs import Status
from semstan.errors import SemstanError, did_you_mean

COMMANDS = {
    "fit": fit,
    "factors": factors,
    "classes": classes,
    "invariance": invariance,
    "code": code,
    "equations": equations,
    "diagram": diagram,
    "study": study,
    "example": example,
}

_OVERVIEW = """\
a first analysis:
  semstan fit 'visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6' scores.csv

without data of your own:
  semstan example factor

the model syntax is lavaan's, a statement on each line or ; between them:
  f =~ x1 + x2 + x3     f is a latent variable, measured by x1, x2 and x3
  y ~ f + age           a regression
  x1 ~~ x2              a (residual) covariance; x1 ~~ x1 is a variance
  y ~ 1                 an intercept or a mean
  y ~ 0.5*x + b*z       a fixed value, and a label; equal labels tie parameters
  ab := a*b             a quantity computed from labels, in every draw
  y ~ f*g               latent f, latent g and their interaction f:g
  level: within         opens a level's statements; needs --cluster
  y ~ rv("s")*x         a slope s that varies over clusters
  y ~ lag(y)            y at the previous occasion; needs --time

`semstan COMMAND --help` explains a command and its options."""


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the terminal can't show must not cost a fit.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                return _run(list(sys.argv[1:] if argv is None else argv))
            finally:
                _flush_output()
    except KeyboardInterrupt:
        print("\nsemstan: interrupted", file=sys.stderr)
        return Status.INTERRUPTED
    except BrokenPipeError:
        return Status.CLOSED_PIPE
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
    except MemoryError:
        return _fail("There is not enough memory. Fewer draws or chains need less.")
    except Exception as error:
        from semstan.engines.interface import EngineError  # It brings NumPy, which --help has no use for.

        if isinstance(error, SemstanError | EngineError):
            return _fail(error)
        raise


def _run(words: list[str]) -> int:
    layout: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    top = argparse.ArgumentParser(
        "semstan", description="Bayesian structural equation models, through Stan.", epilog=_OVERVIEW, **layout
    )
    top.add_argument("--version", action="store_true", help="show the versions of semstan and its engine, and exit")
    commands = top.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary, _, examples = (command.__doc__ or "").partition("\n\n")
        parser = commands.add_parser(name, help=summary, description=summary, epilog=examples, **layout)
        if words[:1] == [name]:
            command.add_arguments(parser)
            # Through `top`, options could not stand between MODEL and DATA.
            return command.run(parser.parse_intermixed_args(words[1:]))
    if words and not words[0].startswith("-"):
        top.error(f"{words[0]} is not one of the commands ({', '.join(COMMANDS)}).{did_you_mean(words[0], COMMANDS)}")
    if top.parse_args(words).version:
        from importlib.metadata import version

        print(f"semstan {version('semstan')} (stanli {version('stanli')})")
        return Status.DONE
    top.print_help(sys.stderr)
    return Status.USAGE


def _fail(message: object) -> int:
    print(f"semstan: error: {message}", file=sys.stderr)
    return Status.ERROR


def _show_warning(message: Warning | str, *_where: Any, **_more: Any) -> None:
    print(f"semstan: warning: {message}", file=sys.stderr)


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more as it exits, and would complain of the closed pipe or the full disk again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
