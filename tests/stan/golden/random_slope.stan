// Written by semstan for this model:
//   level: within
//     y1 ~ rv("s")*x1 + age
//   level: between
//     y1 ~ w1
//     s ~ w1
//     y1 ~~ y1; s ~~ s
//     s ~ 1
// In cluster j, y1 = mu + Z * u[j] + residual, where u[j] has the cluster's random effects. These
// are integrated out, which leaves the cluster's rows multivariate normal, with the mean mu and the
// covariance matrix Z * Cov(u) * Z' + Cov(residual).
data {
  int<lower=0> N;  // rows, sorted by cluster
  int<lower=0> J;  // clusters
  array[J] int cluster_from;  // each cluster's first row
  array[J] int cluster_to;  // and its last
  vector[N] y1;
  vector[N] x1;
  vector[N] w1;
  vector[N] age;
  real w1_bar;  // the mean of w1
  real x1_bar;  // the mean of x1
  real age_bar;  // the mean of age
}
parameters {
  real y1_within_on_age;
  real<lower=0> sd_y1_within;
  real intercept_s;
  real s_on_w1;
  real<lower=0> sd_s;
  real intercept_y1;
  real y1_between_on_w1;
  real<lower=0> sd_y1_between;
}
model {
  // Priors
  sd_y1_within ~ normal(0, 3.23);  // half-normal
  s_on_w1 ~ normal(0, 6.51);
  sd_s ~ normal(0, 2.7);  // half-normal
  sd_y1_between ~ normal(0, 4.27);  // half-normal
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  // Predictors overlap, so a slope's prior is on the slope that it would be without the later ones.
  y1_within_on_age - 0.0012 * y1_between_on_w1 + 0.0303 * s_on_w1 ~ normal(0, 1.32);
  intercept_s + s_on_w1 * w1_bar + 0.389 * y1_within_on_age ~ normal(0, 10.9);
  intercept_y1 + intercept_s * x1_bar + s_on_w1 * w1_bar * x1_bar + age_bar * y1_within_on_age
      + w1_bar * y1_between_on_w1 ~ normal(0.8, 12.9);
  y1_between_on_w1 + 1.177 * s_on_w1 ~ normal(0, 8.32);

  // the fixed part
  vector[N] mu = intercept_s * x1 + s_on_w1 * w1 .* x1 + y1_within_on_age * age + intercept_y1
      + y1_between_on_w1 * w1;
  // The covariance matrix of the random effects, and what each of them multiplies
  matrix[2, 2] Phi = diag_matrix(square([sd_y1_between, sd_s]'));
  matrix[N, 2] Z;
  Z[, 1] = rep_vector(1, N);  // y1_between
  Z[, 2] = x1;  // s
  for (j in 1:J) {
    int first = cluster_from[j];
    int last = cluster_to[j];
    int n = last - first + 1;
    matrix[n, n] Sigma = Z[first:last] * Phi * Z[first:last]'
        + square(sd_y1_within) * identity_matrix(n);
    Sigma = (Sigma + Sigma') / 2;  // rounding can break the symmetry on which Stan insists
    y1[first:last] ~ multi_normal(mu[first:last], Sigma);
  }
}
