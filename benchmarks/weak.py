"""Small, weak data at the defaults: each case on fresh data for each seed, with the fit's own verdict.

    python benchmarks/weak.py [CASE ...] [--seeds 10] [--first 1]

`s` is wall time, and `CPU` that of all cores.
The exit status is 1 if a fit did not converge.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from workloads import CLUSTERED, factors, levels

import semstan

HOLZINGER_SWINEFORD = Path(__file__).parent.parent / "examples" / "data" / "holzinger_swineford.csv"


@dataclass(frozen=True)
class Case:
    """`data` takes a seed."""

    model: str
    data: Callable[[int], pd.DataFrame]
    options: dict[str, Any] = field(default_factory=dict)


def fresh(population: str, n: int, **design: Any) -> Callable[[int], pd.DataFrame]:
    return lambda seed: semstan.simulate(population, n, seed=seed, **design)


def standardized(names: str, items: int, loading: float, variance: float = 1.0) -> str:
    """Factors that correlate 0.3, whose items have this standardized loading and this variance."""
    lines = [f"{name} =~ " + " + ".join(f"1*{name}{i}" for i in range(1, items + 1)) for name in names]
    common = variance * loading**2
    lines += [f"{a} ~~ {common * (1 if a == b else 0.3):.4f}*{b}" for a in names for b in names if a <= b]
    lines += [f"{name}{i} ~~ {variance - common:.4f}*{name}{i}" for name in names for i in range(1, items + 1)]
    return "\n".join(lines) + "\n"


def like_holzinger_swineford(seed: int) -> pd.DataFrame:
    """The data themselves for seed 1, and otherwise normal ones with their means and covariances."""
    tests = pd.read_csv(HOLZINGER_SWINEFORD).filter(regex=r"^x\d$")
    drawn = np.random.default_rng(seed).multivariate_normal(tests.mean(), tests.cov(), len(tests))
    return tests if seed == 1 else pd.DataFrame(drawn, columns=tests.columns)


def ordinal(name: str, rows: int, loadings: list[float], cuts: Any) -> dict[str, Case]:
    """One factor under both identifications. Loadings and `cuts` are standardized; the items differ in difficulty."""

    def data(seed: int) -> pd.DataFrame:
        rng, k = np.random.default_rng(seed), len(loadings)
        common, own = rng.normal(size=(rows, 1)) * loadings, rng.normal(size=(rows, k))
        responses = common + own * np.sqrt(1 - np.square(loadings)) - np.linspace(-0.4, 0.4, k)
        return pd.DataFrame(np.searchsorted(cuts, responses), columns=[f"a{i + 1}" for i in range(k)])

    model, ways = factors("a", len(loadings)), {name: "marker", f"{name}_std": "standardized"}
    return {key: Case(model, data, {"ordered": True, "identification": way}) for key, way in ways.items()}


PATHS = 'm ~ rv("a")*x\ny ~ rv("b")*m + rv("c")*x'
SLOPES = "a ~ 0.5*1\nb ~ 0.4*1\nc ~ 0.2*1\na ~~ 0.1*a + 0.05*b\nb ~~ 0.1*b\nc ~~ 0.05*c\n"
MEDIATION = levels(PATHS, SLOPES + "m ~~ 0.4*m + 0.1*y\ny ~~ 0.4*y")
CENTRED_MEDIATION = levels(PATHS, SLOPES + "m ~ 0.4*x\ny ~ 0.3*m + 0*x\nx ~~ 0.4*x\nm ~~ 0.4*m\ny ~~ 0.4*y")

CASES = {
    "one_weak_factor": Case(factors("a", 4), fresh(standardized("a", 4, 0.5), 50)),
    "two_weak_factors": Case(factors("ab", 3), fresh(standardized("ab", 3, 0.5), 60)),
    "three_weak_factors": Case(factors("abc", 3) + "c ~ a + b", fresh(standardized("abc", 3, 0.55), 80)),
    "8_clusters": Case(
        levels(factors("a", 4), factors("a", 4)),
        fresh(levels(standardized("a", 4, 0.7), standardized("a", 4, 0.8, 0.25)), 8, cluster_size=20),
        CLUSTERED,
    ),
    "mediation_1_1_1": Case(
        levels(PATHS, "a ~~ b + c\nb ~~ c\nm ~~ y"), fresh(MEDIATION, 40, cluster_size=10), CLUSTERED
    ),
    "centred_mediation": Case(
        levels(PATHS, "a ~~ b + c\nb ~~ c\nm ~ x\ny ~ m + x"), fresh(CENTRED_MEDIATION, 40, cluster_size=10), CLUSTERED
    ),
    "cycle_of_covariances": Case(
        "f =~ x1 + x2 + x3 + x9\ng =~ x7 + x8 + x9\nx1 + x2 ~~ x7 + x8", like_holzinger_swineford
    ),
    **ordinal("3_binary_items", 200, [0.7, 0.6, 0.8], [0.0]),
    **ordinal("11_point_items", 80, [0.7, 0.6, 0.8, 0.7, 0.75, 0.65], np.linspace(-1.8, 1.8, 10)),
    **ordinal("loadings_of_097", 300, [0.97] * 5, [-1.2, -0.4, 0.4, 1.2]),
}


def run(name: str, seed: int) -> bool:
    """Prints one fit's line, and says whether it converged."""
    case = CASES[name]
    frame, began, spent = case.data(seed), time.perf_counter(), time.process_time()
    fit = semstan.fit(case.model, frame, seed=seed, progress=False, **case.options)
    found, seconds, cpu = fit.diagnostics, time.perf_counter() - began, time.process_time() - spent
    retried = any("first run" in note for note in found.notes)
    print(
        f"{name:22} seed {seed:2} {'converged' if found.converged else 'FAILED':9} {seconds:5.1f} s {cpu:5.1f} CPU",
        f"R-hat {found.max_r_hat:.3f} ESS {found.min_ess:5.0f} divergent {found.divergences:3}",
        "tried harder" if retried else "",
        flush=True,
    )
    return found.converged


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.seeds)
    counts = {name: sum(run(name, seed) for seed in seeds) for name in args.names}
    print("; ".join(f"{name} {count} of {len(seeds)}" for name, count in counts.items()))
    return int(min(counts.values()) < len(seeds))


if __name__ == "__main__":
    sys.exit(main())
