// Written by semstan for this model:
//   level: within
//     f =~ 1*y + u + b
//     f ~ rv("phi")*lag(f)
//   level: between
//     y ~~ y; phi ~~ phi
//     phi ~ 1
// Conditional form: each occasion and each cluster has latent values of its own, which are sampled
// too.
// It stands in for the marginal form, whose formula is too long or too slow for this model.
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
  int<lower=1> J;  // clusters
  array[N] int<lower=1, upper=J> cluster;  // the cluster of each occasion
  int<lower=0> y_n;  // how many values of y were observed
  vector[y_n] y_observed;
  array[y_n] int y_rows;  // where they are
  int<lower=0> u_n;  // how many values of u were observed
  array[u_n] int u_observed;
  array[u_n] int u_rows;  // where they are
  int<lower=0> b_n;  // how many values of b were observed
  array[b_n] int b_observed;
  array[b_n] int b_rows;  // where they are
  array[J] int<lower=1> first;  // the row at which each series begins
  array[J] int<lower=1> last;  // and at which it ends
}
parameters {
  real<lower=0> sd_f;
  real<lower=0> sd_y_within;
  real u_on_f;
  ordered[2] tau_u;  // the thresholds of u
  real b_on_f;
  real tau_b;  // a threshold of b
  real mean_phi;
  real<lower=0> sd_phi;
  real intercept_y;
  real<lower=0> sd_y_between;
  vector[J] y_between_z;  // non-centred: y_between is computed from these z-scores
  vector[J] phi_z;  // non-centred: phi is computed from these z-scores
  vector[N] f;  // each occasion's latent score
}
transformed parameters {
  vector[J] y_between = intercept_y + sd_y_between * y_between_z;  // each cluster's intercept of y
  vector[J] phi = mean_phi + sd_phi * phi_z;  // each cluster's slope of f on lag(f)
}
model {
  // Priors
  sd_f ~ normal(0, 3.43);  // half-normal
  sd_y_within ~ normal(0, 3.43);  // half-normal
  u_on_f ~ normal(0, 3.06);
  tau_u ~ normal(0, 5.6);
  b_on_f ~ normal(0, 5.55);
  tau_b ~ normal(0, 10.2);
  mean_phi ~ normal(0, 1);
  sd_phi ~ normal(0, 0.5);  // half-normal
  intercept_y ~ normal(-0.1, 13.7);
  sd_y_between ~ normal(0, 3.43);  // half-normal

  // Latent variables
  y_between_z ~ std_normal();
  phi_z ~ std_normal();

  // Observed variables
  y_observed ~ normal(y_between[cluster][y_rows] + f[y_rows], sd_y_within);
  u_observed ~ ordered_probit(u_on_f * f[u_rows], tau_u);
  b_observed ~ bernoulli_logit(b_on_f * f[b_rows] - tau_b);

  // f starts from its stationary distribution, and each later value depends on the last.
  for (j in 1:J) {  // each cluster's series
    real phi_start = phi[j] * shrinkage(phi[j]);  // changes it only beyond 0.99
    f[first[j]] ~ normal(0, sd_f / sqrt(1 - square(phi_start)));
    f[(first[j] + 1):last[j]] ~ normal(phi[j] * f[first[j]:(last[j] - 1)], sd_f);
  }
}
