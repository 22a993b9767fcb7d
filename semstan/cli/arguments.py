"""The arguments that commands share: the model, its options and the sampler's.

An option that is not given is not passed on, so defaults and checks are those of the Python interface.
"""

import argparse
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from semstan.cli.values import Centre, MissingCodes, Rotation, Weights, number_or_word, numbers, pairs
from semstan.options import Options

_SAMPLING = "chains draws warmup thin seed inits target_accept prior_only progress backend tuned code starts"


def add_model(parser: argparse.ArgumentParser) -> None:
    """MODEL, and an option for each keyword of `semstan.Model`."""
    parser.add_argument("model", metavar="MODEL", help="a file of model syntax, or the syntax itself in quotes")
    add_options(parser)


def add_options(parser: argparse.ArgumentParser) -> None:
    from semstan.ir.families import FAMILIES, LINKS  # It brings NumPy, which `semstan --help` has no use for.

    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add = section(parser, "the model")
    add(
        "--identification",
        metavar="RULE",
        help="what gives a factor its scale: marker (default; its first loading is 1), standardized (its variance "
        "is 1) or effects (its loadings average 1)",
    )
    add(
        "--kind",
        help="what is added to the text: sem (default; markers, variances and the usual covariances), growth (the "
        "same, but observed intercepts are 0 and latent means are free) or lavaan (only observed intercepts)",
    )
    add(
        "--centre",
        nargs="+",
        action=Centre,
        metavar="WHAT",
        help="centre predictors: all (grand, or cluster), or those named (x=grand w=cluster)",
    )
    add("--orthogonal", action="store_true", help="factors are uncorrelated unless the model says otherwise")
    add(
        "--rotation",
        nargs="+",
        action=Rotation,
        metavar="CRITERION",
        help="of efa() blocks: geomin (default), oblimin or varimax; or a target, with the items that each factor is "
        "expected to have: f1=x1,x2,x3 f2=x4,x5,x6",
    )
    for name, rows in (("cross-loadings", "cross-loadings"), ("residual-covariances", "residual covariances")):
        about = f"free all unwritten {rows}, under this standardized prior SD (alone, 0.1), or student_t"
        add(f"--{name}", nargs="?", const=True, type=number_or_word, metavar="SD", help=about)
    add(
        "--priors",
        "--prior",
        **pairs("NAME=PRIOR"),
        help="for a class, a label or a parameter: 'loadings=normal(1, 0.5)' 'f =~ x2=flat'; or for a set: "
        "'a, b=multi_normal([0, 0], [[2, 1], [1, 2]])'. The classes are "
        "loadings, intercepts, means, regressions, thresholds, residual_sd, latent_sd, smooth_sd, correlations, "
        "moderations, membership, shape and df",
    )

    add = section(parser, "missing values")
    add(
        "--missing", metavar="RULE", help="model (default; every observed value is used) or listwise (rows are dropped)"
    )
    add(
        "--missing-codes",
        nargs="+",
        action=MissingCodes,
        metavar="CODE",
        help="numbers that mean a missing value: in all columns (-99 999), by column (age=999 x1=8,9 income=none), "
        "or none, if values far from the rest are real",
    )
    add("--auxiliary", **several, metavar="COLUMN", help="variables outside the model that predict its missing values")

    add = section(parser, "groups and clusters")
    add("--group", metavar="COLUMN", help="fit the model in each group of this column")
    add("--group-equal", **several, metavar="CLASS", help="hold these equal across groups: loadings intercepts ...")
    add("--group-partial", **several, metavar="PARAMETER", help="but leave these free: 'visual =~ x2' 'x3 ~ 1'")
    add("--group-similar", **pairs("CLASS=SD", float), help="let a class differ only a little: intercepts=0.1")
    add(
        "--cluster",
        action="append",
        metavar="COLUMN",
        help="the column that names each row's cluster, for a model with level: blocks; school/class nests levels, "
        "and the option given twice crosses them",
    )

    add = section(parser, "time series")
    add("--time", metavar="COLUMN", help="each row's occasion, date or clock time, for a model with lag()")
    about = "the time that a lag spans, as a number or as in 2h or '1 day' (default: the times' common step)"
    add("--time-step", metavar="STEP", help=about)

    add = section(parser, "latent classes")
    add(
        "--classes", type=int, metavar="K", help="fit a mixture of K classes, which differ in intercepts and thresholds"
    )
    add("--class-varying", **several, metavar="KIND", help="let these differ too: residuals regressions means ...")
    add("--class-equal", **several, metavar="KIND", help="hold these equal: intercepts, thresholds or means")

    add = section(parser, "surveys")
    about = "sampling weights; with two levels, within=COLUMN between=COLUMN"
    add("--weights", nargs="+", action=Weights, metavar="COLUMN", help=about)
    add("--strata", metavar="COLUMN", help="the column that names each row's stratum")
    add("--psu", metavar="COLUMN", help="each row's primary sampling unit; alone, it gives cluster-robust intervals")

    add = section(parser, "kinds of outcome")
    add("--ordered", nargs="*", action="extend", metavar="ITEM", help="binary or ordinal items; alone, all indicators")
    add("--link", help=f"of ordered items: {' or '.join(LINKS)} (default: {Options.link})")
    add("--families", "--family", **pairs("NAME=FAMILY"), help=f"as in visits=poisson: {', '.join(FAMILIES)}")

    add = section(parser, "the Stan program")
    add(
        "--form",
        help="marginal (default; latent variables are integrated out, which is fast) or conditional (the textbook "
        "program, with a parameter for each person). The posterior is the same",
    )
    add(
        "--latent-covariance",
        metavar="WAY",
        help="in the conditional form: cholesky (default), correlation or covariance",
    )
    add(
        "--centred",
        action=argparse.BooleanOptionalAction,
        help="in the conditional form: latent variables and random effects are parameters themselves, or else are "
        "computed from standard normals (default: as suits each)",
    )
    add("--no-orient", dest="orient", action="store_false", help="leave factors' signs open, to show what goes wrong")


def add_model_and_data(parser: argparse.ArgumentParser) -> None:
    """For a command that can do without data."""
    parser.usage = "%(prog)s MODEL [DATA ...] [options]"
    add_model(parser)
    add_data(parser, "*")


def add_data(parser: argparse.ArgumentParser, nargs: str = "+") -> None:
    parser.add_argument("data", nargs=nargs, default=[], metavar="DATA", help="a data file, or several imputed ones")


def add_sampling(parser: argparse.ArgumentParser) -> None:
    """An option for each keyword of `Model.sample`."""
    add = section(parser, "sampling")
    add("--chains", type=int, metavar="N", help="independent runs of the sampler (default: 4)")
    add("--draws", type=int, metavar="N", help="draws kept from each chain (default: 1000)")
    add("--warmup", type=int, metavar="N", help="tuning iterations of each chain (default: as the model needs)")
    add("--thin", type=int, metavar="N", help="keep every Nth iteration, and run N times as long (default: 1)")
    add("--seed", type=int, metavar="N", help="the same seed gives the same draws (default: a new one)")
    add(
        "--inits",
        "--init",
        **pairs("NAME=VALUE", numbers),
        help="starting values, for a class as in --priors, a label or a parameter: loadings=1 residual_sd=0.5 "
        "thresholds=-1,0,1 'visual =~ x2=0.8'",
    )
    add("--starts", type=int, metavar="N", help="partitions from which a mixture's modes are searched for")
    add("--target-accept", type=float, metavar="P", help="nearer 1 means smaller steps: a cure for divergences")
    add("--prior-only", action="store_true", help="draw from the priors, to see what they imply")
    add(
        "--untuned",
        dest="tuned",
        action="store_false",
        help="Stan as it comes: the printed program, random starts, Stan's own warmup, and no second try",
    )
    add("--code", metavar="FILE", help="run an edited copy of the program that `semstan code` prints")
    add("--no-progress", dest="progress", action="store_false", help="show no progress bar on long runs")
    add("--backend", metavar="ENGINE", help="stanli (default; built in) or cmdstan (installed apart)")


def data_files(arguments: argparse.Namespace) -> str | list[str] | None:
    """As `semstan.Model` takes them: none, one path, or a list of imputations."""
    paths = arguments.data
    return paths if len(paths) > 1 else next(iter(paths), None)


def model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {field.name: getattr(arguments, field.name) for field in fields(Options) if field.name in arguments}
    if len(options.get("cluster", ())) == 1:
        (options["cluster"],) = options["cluster"]
    return options | ({"ordered": True} if options.get("ordered") == [] else {})


def sampling_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _SAMPLING.split() if name in arguments}


def section(parser: argparse.ArgumentParser, title: str) -> Callable[..., object]:
    return parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument
