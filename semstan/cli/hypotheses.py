"""The options of `semstan fit` that ask for Bayes factors, the marginal likelihood and ArviZ's densities."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import semstan
from semstan.cli.outputs import output_path
from semstan.output.files import replacing

if TYPE_CHECKING:
    from semstan.api.fit import Fit
    from semstan.api.model import Model


def add_hypotheses(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("hypotheses").add_argument
    add(
        "--bayes-factor",
        action="append",
        default=[],
        metavar="HYPOTHESIS",
        help="print the evidence for 'b == 0' or 'a > b & b > 0', whose parameters need a --prior; may be repeated",
    )
    add("--marginal-likelihood", action="store_true", help="print the log marginal likelihood, by bridge sampling")
    add("--against", metavar="FILE", help="print the Bayes factor of this model against a fit that --save wrote")
    add("--arviz", type=output_path, metavar="FILE", help="write netCDF with the densities for az.loo and az.psense")


def questions(model: "Model", arguments: argparse.Namespace) -> Callable[["Fit"], Iterator[object]]:
    """What answers the options for a fit. A mistake in them is refused here, before anything is sampled."""
    for text in arguments.bayes_factor:
        from semstan.results.hypotheses.bayes_factor import tested

        tested(model.spec, text, model.priors)
    others = [semstan.load(arguments.against)] if arguments.against else []
    return partial(_answers, [*arguments.bayes_factor, *others], arguments.marginal_likelihood)


def _answers(hypotheses: "list[str | Fit]", marginal_likelihood: bool, fit: "Fit") -> Iterator[object]:
    if marginal_likelihood:
        yield fit.marginal_likelihood()
    yield from map(fit.bayes_factor, hypotheses)


def write_arviz(fit: "Fit", arguments: argparse.Namespace) -> None:
    if arguments.arviz:
        tree = fit.to_arviz()
        with replacing(arguments.arviz) as scratch:
            tree.to_netcdf(scratch, engine="h5netcdf")
