"""Simulate data and fit them many times: bias, coverage and power.

examples:
  semstan study 'm ~ 0.3*a*x; y ~ 0.3*b*m + 0*x; ab := a*b' --n 100 200 400
  semstan study model.lav --n 50 --cluster-size 10 --results study.jsonl
  semstan study model.lav --n girls=100,boys=150 --group-equal loadings
  semstan study model.lav --n 500 --dask tcp://127.0.0.1:8786 --table power.csv

MODEL has the population's values written in; variances that are left out are 1,
and intercepts and covariances 0. Unless --fitted says otherwise, the model that
is fitted is the same with those values freed, but for the ones that identify it
and those written as fixed(0.5)*x.

With --results, the same command goes on where an interrupted one stopped, and
a command with more replications or sample sizes computes only what is new.
"""

import argparse
from typing import Any

import semstan
from semstan.cli.arguments import add_model, add_sampling, model_options, sampling_options, section
from semstan.cli.outputs import Status, check_outputs, output_path
from semstan.cli.values import ClusterSize

_PASSED_ON = "n fitted replications cluster_size covariates missing_rate from_priors workers dask"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL --n N [N ...] [options]"
    add = section(parser, "the study")
    add("--n", "-n", nargs="+", type=_size, help="rows (or clusters) in each group; or by group: girls=100,boys=150")
    add("--replications", type=int, metavar="N", help="for each sample size (default: 200)")
    about = "rows in a cluster; several sizes are taken in turn. With more levels: school=4 class=20,25"
    add("--cluster-size", nargs="+", action=ClusterSize, metavar="N", help=about)
    add("--covariates", metavar="FILE", help="a table of covariates (default: they are standard normal)")
    add("--missing-rate", type=float, metavar="P", help="the chance that an outcome's value is missing")
    add("--from-priors", action="store_true", help="draw the population's values from the priors each time")
    add("--fitted", metavar="MODEL", help="the model to fit, as a file or as syntax")
    add("--workers", type=int, metavar="N", help="local processes (default: one for each core)")
    add("--dask", metavar="ADDRESS", help="run on the Dask cluster whose scheduler has this address")
    add = parser.add_argument_group("output").add_argument
    add("--results", type=output_path, metavar="FILE", help="keep each replication here, and resume from it")
    add("--table", type=output_path, metavar="FILE", help="write the full table of performance (.csv, .xlsx)")
    add("--prob", type=float, default=0.95, metavar="P", help="the probability of the intervals (default: 0.95)")
    add("--point", choices=("mean", "median"), default="mean", help="the estimate whose bias is shown (default: mean)")
    add("--converged-only", action="store_true", help="leave out the replications that did not converge")
    add_model(parser)
    add_sampling(parser)


def run(arguments: argparse.Namespace) -> int:
    given: dict[str, Any] = {name: getattr(arguments, name) for name in _PASSED_ON.split() if name in arguments}
    inputs = filter(None, [arguments.model, given.get("fitted"), given.get("covariates")])
    check_outputs({"--results": arguments.results, "--table": arguments.table}, inputs, arguments.table)
    given |= model_options(arguments) | sampling_options(arguments)
    study = semstan.study(arguments.model, prob=arguments.prob, path=arguments.results, **given)
    if arguments.table:
        semstan.write_table(study.performance(arguments.point, arguments.converged_only), arguments.table)
    print(study.summary(arguments.point, arguments.converged_only))
    return Status.ERROR if study.runs["error"].notna().all() else Status.DONE


def _size(word: str) -> int | dict[str, int]:
    try:
        if "=" not in word:
            return int(word)
        pairs = [part.rpartition("=") for part in word.split(",")]
        sizes = {name.strip(): int(count) for name, _, count in pairs if name.strip()}
        if len(sizes) == len(pairs):
            return sizes
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{word!r} is neither a number nor of the form girls=100,boys=150")
