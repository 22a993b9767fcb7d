// Written by semstan for this model:
//   level: within
//     y1 ~ x1 + z + x1:z + age
//   level: between
//     y1 ~ w1
//     y1 ~~ y1
// The clusters' random intercepts are integrated out. A cluster's rows are then multivariate
// normal, and any two of them covary by the variance of the intercept that they share.
data {
  int<lower=0> N;  // rows, sorted by cluster
  int<lower=0> J;  // clusters
  array[J] int cluster_from;  // each cluster's first row
  array[J] int cluster_to;  // and its last
  vector[N] y1;
  vector[N] x1;
  vector[N] z;
  vector[N] age;
  vector[N] w1;
  real x1_bar;  // the mean of x1
  real z_bar;  // the mean of z
  real age_bar;  // the mean of age
  real w1_bar;  // the mean of w1
}
parameters {
  real y1_within_on_x1;
  real y1_within_on_z;
  real y1_within_on_x1_by_z;
  real y1_within_on_age;
  real<lower=0> sd_y1_within;
  real intercept_y1;
  real y1_between_on_w1;
  real<lower=0> sd_y1_between;
}
model {
  // Priors
  y1_within_on_x1_by_z ~ normal(0, 5.2);
  sd_y1_within ~ normal(0, 3.23);  // half-normal
  sd_y1_between ~ normal(0, 3.23);  // half-normal
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  // Predictors overlap, so a slope's prior is on the slope that it would be without the later ones.
  y1_within_on_x1 - 0.0119 * y1_within_on_z + 0.389 * y1_within_on_age + 0.053 * y1_between_on_w1
      - 0.142 * y1_within_on_x1_by_z ~ normal(0, 5.4);
  y1_within_on_z + 0.408 * y1_within_on_age - 0.0072 * y1_between_on_w1
      + 0.895 * y1_within_on_x1_by_z ~ normal(0, 6.05);
  y1_within_on_age - 0.0011 * y1_between_on_w1 - 0.0285 * y1_within_on_x1_by_z ~ normal(0, 1.33);
  intercept_y1 + x1_bar * y1_within_on_x1 + y1_within_on_z * z_bar
      + x1_bar * y1_within_on_x1_by_z * z_bar + age_bar * y1_within_on_age
      + w1_bar * y1_between_on_w1 ~ normal(0.8, 12.9);
  y1_between_on_w1 + 0.094 * y1_within_on_x1_by_z ~ normal(0, 8.32);

  // the fixed part
  vector[N] mu = y1_within_on_x1 * x1 + y1_within_on_z * z + y1_within_on_x1_by_z * x1 .* z
      + y1_within_on_age * age + intercept_y1 + y1_between_on_w1 * w1;
  for (j in 1:J) {
    int first = cluster_from[j];
    int last = cluster_to[j];
    int n = last - first + 1;
    matrix[n, n] Sigma = rep_matrix(square(sd_y1_between), n, n)
        + square(sd_y1_within) * identity_matrix(n);
    y1[first:last] ~ multi_normal(mu[first:last], Sigma);
  }
}
