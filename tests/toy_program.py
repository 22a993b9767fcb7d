"""A Stan program with a known posterior and a variable of each awkward shape, for the tests of the engines."""

import numpy as np

from semstan.engines.interface import BoundProgram, Run

CODE = """
data {
  int<lower=1> R, C;
  matrix[R, C] centre;
  array[R] vector[C] offsets;
  int<lower=0> none;
  matrix[none, C] unused;
}
parameters {
  matrix[R, C] M;
  array[R] vector[C] v;
  vector[none] nothing;
  real<lower=0> s;
}
transformed parameters {
  matrix[C, R] doubled = 2 * M';
}
model {
  if (s > 1e6) reject("too large");
  to_vector(M) ~ normal(to_vector(centre), 1);
  for (r in 1:R) v[r] ~ normal(offsets[r], 1);
  s ~ lognormal(0, 1);
}
"""
CENTRE = np.arange(6.0).reshape(2, 3) * 10
DATA = {"R": 2, "C": 3, "centre": CENTRE, "offsets": -CENTRE, "none": 0, "unused": np.empty((0, 3))}
PROGRAM = BoundProgram(CODE, DATA, ["M", "v", "nothing", "s"])
START = {"M": CENTRE + 1, "v": -CENTRE, "s": 2.0}
DIMENSION = 13


def run(**changes):
    settings = {"starts": [START] * 2, "warmup": 100, "draws": 500, "seed": 1, "inv_metric": np.eye(DIMENSION)}
    return Run(**(settings | {"adapt_metric": False} | changes))


def exact_density(q):
    """On the unconstrained scale the posterior is a standard normal around the centres; constants are left out."""
    deviation = q - np.concatenate([CENTRE.ravel("F"), -CENTRE.ravel(), [0]])
    return -0.5 * deviation @ deviation, -deviation
