"""How often 95% intervals cover the truth in a stratified, clustered sample with informative weights.

    python benchmarks/coverage.py [--replications 300] [--psus 80] [--first 1]

A factor with four items is regressed on a covariate. PSUs share part of the covariate, of the factor's residual and of
each item's error, and a person's chance of being sampled rises with the factor and with the first item.

`design` has weights=, strata= and psu=; `weighted` is the same fit before its draws are rescaled; `ignored` has none.
The exit status is 1 if a coverage under the design lies outside 92% to 98%.
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit

import semstan

MODEL = "f =~ y1 + y2 + y3 + y4\nf ~ x"
LOADINGS, SLOPE, RESIDUAL, ERROR = np.array([1.0, 0.8, 1.2, 0.7]), 0.4, 1.0, 0.5  # the last two are variances
TRUTH = {f"f =~ y{k}": LOADINGS[k - 1] for k in (2, 3, 4)} | {"f ~ x": SLOPE, "f ~~ f": RESIDUAL}
TRUTH |= {"y1 ~~ y1": ERROR, "y2 ~~ y2": ERROR, "y1 ~1": 0.0, "y2 ~1": 0.0}
STRATA, PERSONS = 4, 40  # of each PSU's persons, about 18 are sampled
LIMITS = 0.92, 0.98


def sample(psus: int, seed: int) -> pd.DataFrame:
    rng, psu = np.random.default_rng(seed), np.repeat(np.arange(psus), PERSONS)

    def clustered(icc: float, columns: int) -> np.ndarray:
        shared, own = rng.normal(size=(psus, columns))[psu], rng.normal(size=(len(psu), columns))
        return np.sqrt(icc) * shared + np.sqrt(1 - icc) * own

    x = clustered(0.2, 1) + (psu[:, None] % STRATA - (STRATA - 1) / 2) / 2
    factor = SLOPE * x + np.sqrt(RESIDUAL) * clustered(0.15, 1)
    items = factor * LOADINGS + np.sqrt(ERROR) * clustered(0.05, len(LOADINGS))
    chance = 0.15 + 0.6 * expit(factor[:, 0] + items[:, 0] / 2)
    frame = pd.DataFrame(items, columns=["y1", "y2", "y3", "y4"])
    frame = frame.assign(x=x, psu=psu, stratum=psu % STRATA, weight=250 / chance)
    return frame[rng.random(len(frame)) < chance]


def covered(psus: int, seed: int) -> pd.DataFrame:
    data, run = sample(psus, seed), {"chains": 2, "seed": seed, "progress": False}
    fit = semstan.fit(MODEL, data, weights="weight", strata="stratum", psu="psu", **run)
    weighted = type(fit)(fit.model, fit.fitted.unscaled.posterior, fit.stan_code)
    fits = {"design": fit, "weighted": weighted, "ignored": semstan.fit(MODEL, data, **run)}

    def covers(draws: np.ndarray, truth: float) -> bool:
        return bool(0.025 < np.mean(draws < truth) < 0.975)

    return pd.DataFrame(
        {kind: {name: covers(own.draws(name), truth) for name, truth in TRUTH.items()} for kind, own in fits.items()}
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replications", type=int, default=300)
    parser.add_argument("--psus", type=int, default=80, help=f"at least {2 * STRATA}")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    arguments, began = parser.parse_args(), time.process_time()
    seeds = range(arguments.first, arguments.first + arguments.replications)
    table = pd.concat(covered(arguments.psus, seed) for seed in seeds).groupby(level=0, sort=False).mean()
    print(pd.concat([table, table.mean().to_frame("all").T]).to_string(float_format="{:.1%}".format))
    error, seconds = np.sqrt(0.95 * 0.05 / len(seeds)), (time.process_time() - began) / len(seeds)
    print(f"{len(seeds)} replications of {seconds:.2f} CPU s; one parameter's coverage has an SE of {error:.1%}.")
    return int(not table["design"].between(*LIMITS).all())


if __name__ == "__main__":
    sys.exit(main())
