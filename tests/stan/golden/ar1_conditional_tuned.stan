// Written by semstan for this model:
//   gaps ~ lag(gaps)
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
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
  int<lower=0> gaps_n;  // how many values of gaps were observed
  vector[gaps_n] gaps_observed;
  int<lower=0> gaps_n_missing;
  array[N] int gaps_order;  // puts the observed and then the missing values in their rows
  real gaps_origin;  // the sample mean of gaps, near which a series begins if it is not stationary

  // Numbers that fit the priors and the sampler to the data's scale
  vector[1] beta_prior_sd;
  vector[1] nu_prior_mean;
  vector[1] nu_prior_sd;
  vector[1] psi_prior_sd;
  real mean_gaps;
}
parameters {
  vector[1] beta;  // Regression coefficients: [1] gaps ~ lag(gaps)
  vector[1] nu_centred;  // Intercepts: [1] gaps ~1
  vector<lower=0>[1] psi;  // Residual SDs: [1] gaps ~~ gaps
  vector[gaps_n_missing] gaps_missing;
  real gaps_0;  // gaps at the occasion before the first
}
transformed parameters {
  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  vector[1] nu = nu_centred - [mean_gaps * beta[1]]';
}
model {
  // Priors
  beta ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);

  vector[N] gaps = append_row(gaps_observed, gaps_missing)[gaps_order];
  vector[N] lag_gaps = append_row(gaps_0, head(gaps, N - 1));  // gaps, one occasion earlier
  // Observed variables
  gaps ~ normal(nu[1] + beta[1] * lag_gaps, psi[1]);

  // The value before the first occasion comes from the stationary distribution.
  real shrink = shrinkage(beta[1]);  // 1, unless it is beyond 0.99
  real phi_start = shrink * beta[1];
  gaps_0 ~ normal((nu[1] + gaps_origin * (beta[1] - phi_start)) * inv(1 - phi_start) * shrink
      + gaps_origin * (1 - shrink), inv_sqrt(1 - square(phi_start)) * psi[1] * shrink);
}
