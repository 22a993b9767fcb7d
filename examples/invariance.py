"""Do nine tests measure the same in two schools? A twentieth of the scores are deleted, and every row is still used."""

from pathlib import Path

import numpy as np
import pandas as pd

import semstan

here = Path(__file__).parent
model = here / "holzinger_swineford.lav"
data = pd.read_csv(here / "data" / "holzinger_swineford.csv")

tests = [f"x{number}" for number in range(1, 10)]
data[tests] = data[tests].mask(np.random.default_rng(1).random(data[tests].shape) < 0.05)

steps = semstan.invariance(model, data, group="school", seed=1)
print(steps)

# Scalar invariance fails. With two intercepts set free, the schools' latent means can still be compared.
partial = semstan.fit(
    model, data, group="school", group_equal=["loadings", "intercepts"], group_partial=["x3 ~1", "x7 ~1"], seed=1
)
comparison = semstan.compare(metric=steps.fits["metric"], scalar=steps.fits["scalar"], partial=partial)
print(comparison.round(2).to_string())

means = partial.estimates().query("op == '~1' and free and lhs not in @tests")
print(means[["lhs", "group", "mean", "lower", "upper"]])
