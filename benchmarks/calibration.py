"""Simulation-based calibration of each likelihood plan, as a Markdown table.

Run it again to go on after an interruption. Delete the results folder after a change to semstan.
"""

import argparse
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import semstan
from semstan.simulation.calibration import LEVEL, LOG_LIKELIHOOD, Calibration

PRIORS = {
    "loadings": "normal(1, 0.3)",
    "regressions": "normal(0, 0.5)",
    "intercepts": "normal(0, 1)",
    "means": "normal(0, 0.5)",
    "thresholds": "normal(0, 1)",
    "residual_sd": "gamma(8, 12)",
    "latent_sd": "gamma(12, 12)",
    "correlations": "lkj(2)",
}


@dataclass(frozen=True)
class Case:
    """`plan` is a phrase of the description that the model must get. `classes` are those of its parameters."""

    plan: str
    model: str
    n: int | dict[str, int]
    classes: str
    design: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    priors: dict[str, str] = field(default_factory=dict)
    draws: int = 200
    note: str = ""  # a phrase of a note that most runs must have


CASES = {
    "linear": Case(
        "through their means and covariances.",
        "f =~ x1 + x2 + x3; g =~ x4 + x5; h =~ x6 + x7; h ~ f + g + z; x1 ~~ x4",
        100,
        "loadings regressions intercepts residual_sd latent_sd",
        priors={"f ~~ g": "lkj(2)", "x1 ~~ x4": "beta(4, 4)", "x2 ~~ x2": "gamma(6, 3)[prec]"},
    ),
    "missing": Case(
        "pattern by pattern of missing values",
        "f =~ x1 + x2 + x3 + x4; f ~ z",
        80,
        "loadings regressions intercepts residual_sd",
        design={"missing_rate": 0.25},
        options={"identification": "standardized"},
        priors={"loadings": "normal(0.8, 0.3)"},
    ),
    "moderated": Case(
        "given a row's moderators",
        "f =~ x1 + l*x2 + x3; f ~~ v*f; x3 ~~ e*x3; l + v + e :~ z",
        100,
        "loadings intercepts residual_sd latent_sd",
        priors={"moderations": "normal(0, 0.3)"},
    ),
    "groups": Case(
        "through their means and covariances.",
        "f =~ x1 + x2 + x3",
        {"a": 60, "b": 40, "c": 50},
        "loadings intercepts means residual_sd latent_sd",
        options={"group": "group", "group_equal": ["loadings", "intercepts"]},
    ),
    "product": Case(
        "quadrature",
        "f =~ x1 + x2; g =~ x3 + x4; y ~ f + g + f:g",
        60,
        "loadings regressions intercepts residual_sd latent_sd correlations",
        priors={"y ~ f:g": "normal(0, 0.3)"},
    ),
    "random intercept": Case(
        "one for each distinct cluster size",
        "level: within; fw =~ y1 + y2 + y3; fw ~ x; level: between; fb =~ y1 + y2 + y3",
        30,
        "loadings regressions intercepts residual_sd latent_sd",
        design={"cluster_size": [3, 5, 8]},
    ),
    "latent slope": Case(
        "Given s",
        'level: within; f =~ x1 + x2; y ~ rv("s")*f; level: between; y ~~ y; s ~ w',
        20,
        "loadings regressions intercepts means residual_sd latent_sd",
        design={"cluster_size": [5, 8]},
        priors={"s ~~ s": "gamma(6, 15)[sd]"},
    ),
    "dynamic": Case(
        "states, missing values and all other effects are integrated out",
        'level: within; y ~ rv("phi")*lag(y); y ~~ rv("v")*y; level: between; y ~ w; phi ~~ phi; v ~~ v',
        15,
        "regressions intercepts residual_sd",
        design={"cluster_size": [10, 16], "missing_rate": {"time": 0.15}},
        priors={
            "phi ~1": "normal(0.3, 0.15)",
            "v ~1": "normal(0, 0.5)",
            "phi ~~ phi": "gamma(6, 40)[sd]",
            "v ~~ v": "gamma(6, 15)[sd]",
        },
    ),
    "dynamic factor": Case(
        "integrated out at all occasions together",
        "f =~ y1 + y2; f ~ lag(f)",
        60,
        "loadings intercepts residual_sd latent_sd",
        design={"missing_rate": 0.15},
        priors={"f ~ lag(f)": "normal(0.4, 0.2)"},
    ),
    "ordinal": Case(
        "integrated out on a grid",
        "f =~ u1 + u2 + u3 + u4; u1 + u2 | t1; u3 + u4 | t1 + t2",
        80,
        "loadings thresholds",
        options={"identification": "standardized"},
    ),
    "pseudo-observations": Case(
        "pseudo-observations",
        "f =~ u1 + u2 + u3; g =~ u4 + u5 + u6; f + u2 ~ z; f ~~ 0*u2; u1 + u2 + u3 + u4 + u5 + u6 | t1 + t2 + t3",
        120,
        "loadings thresholds regressions",
        options={"identification": "standardized"},
    ),
    "sampled latents": Case(
        "sampled for each person",
        "f =~ u1 + u2 + u3 + u4 + u5 + y; f + u2 ~ z; f ~~ 0*u2; u1 + u2 + u3 | t1; u4 + u5 | t1 + t2",
        50,
        "loadings thresholds regressions intercepts residual_sd",
        options={"identification": "standardized", "families": {"y": "student_t"}},
        priors={"y | df": "gamma(20, 2)"},
    ),
    "subsample": Case(
        "quadrature",
        "f =~ x1 + x2 + x3; y ~ f + z + f:f",
        3000,
        "loadings regressions intercepts residual_sd latent_sd",
        priors={"y ~ f:f": "normal(0, 0.1)"},
        note="subsample of",
    ),
    "two-level ordinal": Case(
        "no faster plan than to sample",
        "level: within; u ~ x; u | t1 + t2; level: between; u ~ w",
        20,
        "thresholds regressions residual_sd",
        design={"cluster_size": [2, 8]},
    ),
    "mixture": Case(
        "class is summed out",
        "class =~ y1 + y2 + u; u | t1; class ~ z",
        80,
        "thresholds regressions residual_sd",
        options={"classes": 2},
        priors={"intercepts": "normal(0, 2)", "membership": "normal(0, 0.7)"},
    ),
    "censored": Case(
        "censored values are replaced",
        "f =~ x1 + x2 + x3; y ~ f + z",
        80,
        "loadings regressions residual_sd latent_sd",
        options={
            "families": dict.fromkeys(["x1", "x2"], "censored(lower=-0.5)") | {"y": "censored(lower=-1, upper=1)"}
        },
        priors={"intercepts": "normal(0, 0.5)"},
    ),
    "zero-inflated Poisson": Case(
        "integrated out on a grid",
        "f =~ y1 + y2 + y3 + zero(y1)",
        60,
        "loadings",
        options={
            "identification": "standardized",
            "families": dict.fromkeys(["y1", "y2", "y3"], "zero_inflated_poisson"),
        },
        priors={"loadings": "normal(0.5, 0.15)", "intercepts": "normal(0.6, 0.25)"},
    ),
    "zero-inflated negative binomial": Case(
        "The likelihood is exact",
        "y + zero(y) ~ x",
        100,
        "regressions",
        options={"families": {"y": "zero_inflated_negative_binomial"}},
        priors={"y ~1": "normal(1.2, 0.4)", "zero(y) ~1": "normal(-0.5, 0.6)", "y | shape": "gamma(8, 3)"},
    ),
    "hurdle": Case(
        "pattern by pattern of missing values",
        "f =~ y1 + y2 + x; zero(y1) ~ z",
        80,
        "loadings regressions residual_sd latent_sd",
        options={"families": dict.fromkeys(["y1", "y2"], "hurdle_lognormal")},
        priors={"intercepts": "normal(0, 0.6)"},
    ),
    "nominal": Case(
        "integrated out on a grid",
        "f =~ u1 + u2 + u3; u1[2] + u1[3] + u2[2] + u2[3] + u3[2] ~ 1",
        80,
        "loadings",
        options={"identification": "standardized", "families": dict.fromkeys(["u1", "u2", "u3"], "nominal")},
        priors={"intercepts": "normal(0, 0.6)"},
    ),
    "partial credit": Case(
        "integrated out on a grid",
        "f =~ u1 + u2 + u3 + u4; u1 | t1; u2 + u3 | t1 + t2; u4 | t1 + t2 + t3",
        80,
        "loadings thresholds",
        options={
            "identification": "standardized",
            "families": dict.fromkeys(["u1", "u2", "u3", "u4"], "partial_credit"),
        },
    ),
    "three levels": Case(
        "one level after another",
        'level: 1; y ~ rv("s")*x; level: class; y ~ z; s ~~ s; level: school; y ~ w; s ~~ s',
        10,
        "regressions intercepts means residual_sd",
        design={"cluster_size": {"school": [2, 3], "class": [3, 5, 7]}},
        options={"cluster": "school/class"},
        priors={"latent_sd": "gamma(6, 15)"},
    ),
    "crossed": Case(
        "are sampled, each unit's in standardized form",
        "level: 1; y ~ x; level: student; y ~ z; level: rater; y ~ w",
        30,
        "regressions intercepts residual_sd",
        design={"cluster_size": {"student": [2, 4], "rater": [8, 12]}},
        options={"cluster": ["student", "rater"]},
    ),
    "conditional": Case(
        "This is the conditional form",
        "level: within; y ~ lag(y) + lag(y, 2); level: between; y ~ w",
        8,
        "intercepts residual_sd",
        design={"cluster_size": [5, 8], "missing_rate": {"time": 0.15}},
        options={"form": "conditional"},
        priors={"regressions": "normal(0.2, 0.15)"},
    ),
    "sampled states": Case(
        "no faster plan than to sample",
        'level: within; f =~ u + c; f ~ rv("phi")*lag(f); u | t1 + t2; level: between; c ~~ c; u ~~ u; phi ~~ phi',
        8,
        "thresholds latent_sd",
        design={"cluster_size": [6, 9], "missing_rate": {"time": 0.1}},
        options={"families": {"c": "poisson"}},
        priors={
            "loadings": "normal(0.5, 0.1)",
            "intercepts": "normal(0.7, 0.3)",
            "residual_sd": "gamma(6, 15)",
            "phi ~1": "normal(0.3, 0.1)",
            "phi ~~ phi": "gamma(6, 60)[sd]",
        },
    ),
}


def calibrated(case: Case, **running: Any) -> Calibration:
    """`running` are further arguments of `semstan.calibrate`."""
    options = case.options | {"priors": {name: PRIORS[name] for name in case.classes.split()} | case.priors}
    found = semstan.calibrate(
        case.model, case.n, **{"chains": 2, "draws": case.draws} | case.design | options | running
    )
    if case.plan not in found.example.plan_description:
        raise RuntimeError(f"{case.model} is meant to test another plan than this: {found.example.plan_description}")
    if found.runs["notes"].str.contains(case.note).mean() < 0.5:
        raise RuntimeError(f"{case.model} is meant to test runs that note a {case.note}")
    return found


def table_row(name: str, found: Calibration) -> list[str]:
    runs, tests = found.runs, found.tests.set_index("quantity")
    row = [name, str(len(runs)), str(runs["error"].count())]
    if tests.empty:
        return row
    return [
        *row,
        str((runs["divergences"] > 0).sum()),
        f"{runs['ess'].median():.0f}",
        str(len(tests)),
        f"{found.p_value:.3f}",
        f"`{tests['p'].idxmin()}`".replace("|", r"\|"),
        f"{tests.loc[LOG_LIKELIHOOD, 'p']:.3f}" if LOG_LIKELIHOOD in tests.index else "",
        f"{runs['seconds'].mean():.2f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="PLAN", help=", ".join(CASES))
    parser.add_argument("--replications", type=int, default=300)
    parser.add_argument("--results", type=Path, default=Path("build/calibration"), metavar="FOLDER")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--dask", metavar="ADDRESS")
    arguments = parser.parse_args()
    arguments.results.mkdir(parents=True, exist_ok=True)
    running = {name: getattr(arguments, name) for name in ("replications", "workers", "dask")}

    header = ["Plan", "Replications", "Failed", "Diverged", "Median least ESS", "Quantities", "Adjusted p"]
    header += ["Least uniform", "p of log-likelihood", "CPU s each"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    passed = True
    for name in arguments.only:
        path = arguments.results / f"{name.replace(' ', '_')}.jsonl"
        found = calibrated(CASES[name], path=path, seed=100 * arguments.seed + list(CASES).index(name), **running)
        print(f"| {' | '.join(table_row(name, found))} |", flush=True)
        if found.runs["error"].count() or found.p_value < LEVEL / len(arguments.only):
            passed = False
            print(found, file=sys.stderr)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
