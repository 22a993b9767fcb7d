// Written by semstan for this model:
//   gaps ~ lag(gaps)
functions {
  // A series has a stationary distribution only if its largest root lies between -1 and 1. For its
  // start alone, its lagged effects are multiplied by this: 1 for a root up to about 0.99, and
  // beyond that just small enough to leave a wide distribution.
  real shrinkage(real root) {
    real r = fmax(square(root), 0.98);
    return sqrt((1 - 0.0004 / (r - 0.96)) / r);
  }
}
data {
  int<lower=1> N;  // occasions, in order and with the skipped ones
  real gaps_origin;  // the sample mean of gaps, near which a series begins if it is not stationary
  vector[N] gaps_given;  // with 0 in place of a missing value
  int<lower=0> gaps_n_missing;
  array[gaps_n_missing] int<lower=1> gaps_missing_rows;
  real gaps_bar;  // the mean of gaps
}
parameters {
  real intercept_gaps;
  real gaps_on_lag_gaps;
  real<lower=0> sd_gaps;
  vector[gaps_n_missing] gaps_missing;  // parameters, since other variables need gaps in every row
}
model {
  // Priors
  gaps_on_lag_gaps ~ normal(0, 1);
  sd_gaps ~ normal(0, 3.16);  // half-normal
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  intercept_gaps + gaps_bar * gaps_on_lag_gaps ~ normal(0.4, 12.6);

  vector[N] gaps = gaps_given;
  gaps[gaps_missing_rows] = gaps_missing;

  // gaps starts from its stationary distribution, and each later value depends on the last.
  real phi_start = gaps_on_lag_gaps * shrinkage(gaps_on_lag_gaps);  // changes it only beyond 0.99
  real mean_start = (intercept_gaps + gaps_origin * (gaps_on_lag_gaps - phi_start)) / (1
      - phi_start);
  gaps[1] ~ normal(mean_start, sd_gaps / sqrt(1 - square(phi_start)));
  gaps[2:N] ~ normal(intercept_gaps + gaps_on_lag_gaps * gaps[1:(N - 1)], sd_gaps);
}
