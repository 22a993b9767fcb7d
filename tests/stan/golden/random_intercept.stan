// Written by semstan for this model:
//   level: within
//     y1 ~ x1 + z + x1:z + age
//   level: between
//     y1 ~ w1
//     y1 ~~ y1
// The likelihood is exact. Latent variables and cluster effects are integrated out: the rows enter
// through one pooled cross-product, and the cluster means through one for each distinct cluster
// size.
data {
  real<lower=0> within_df;  // rows minus clusters
  // A root of the cross-product of deviations from the cluster means
  matrix[4, 5] within_x;  // x1, z, x1:z, age
  matrix[1, 5] within_y;  // y1
  int<lower=1> S;  // distinct cluster sizes
  vector[S] cluster_size;
  vector[S] clusters;  // how many have each size
  // For each size, a root of the cross-product of the cluster means
  array[S] matrix[6, 7] between_x;  // 1, w1, x1, z, x1:z, age
  array[S] matrix[1, 7] between_y;  // y1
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
  // Priors on sums keep a predictor's origin, and its overlap with others, from mattering. An
  // intercept is taken at the predictors' means, and a slope as if later terms were left out.
  y1_within_on_x1 - 0.0119 * y1_within_on_z + 0.389 * y1_within_on_age + 0.053 * y1_between_on_w1
      - 0.142 * y1_within_on_x1_by_z ~ normal(0, 5.4);
  y1_within_on_z + 0.408 * y1_within_on_age - 0.0072 * y1_between_on_w1
      + 0.895 * y1_within_on_x1_by_z ~ normal(0, 6.05);
  y1_within_on_age - 0.0011 * y1_between_on_w1 - 0.0285 * y1_within_on_x1_by_z ~ normal(0, 1.33);
  intercept_y1 + x1_bar * y1_within_on_x1 + y1_within_on_z * z_bar
      + x1_bar * y1_within_on_x1_by_z * z_bar + age_bar * y1_within_on_age
      + w1_bar * y1_between_on_w1 ~ normal(0.8, 12.9);
  y1_between_on_w1 + 0.094 * y1_within_on_x1_by_z ~ normal(0, 8.32);

  // Within clusters
  matrix[1, 1] Sigma_within = diag_matrix(square([sd_y1_within]'));  // the implied covariance
  vector[1] mu_within = rep_vector(0, 1);
  // Slopes. Columns: x1, z, x1:z, age
  matrix[1, 4] Pi_within = [
      [y1_within_on_x1, y1_within_on_z, y1_within_on_x1_by_z, y1_within_on_age]];  // y1

  // Between clusters
  matrix[1, 1] Sigma_between = diag_matrix(square([sd_y1_between]'));  // the implied covariance
  vector[1] mu_between = [intercept_y1]';
  // Slopes. Columns: w1
  matrix[1, 1] Pi_between = [
      [y1_between_on_w1]];  // y1

  // Deviations from the cluster means have the within covariance alone.
  matrix[1, 1] L_within = cholesky_decompose(Sigma_within);
  target += -within_df * sum(log(diagonal(L_within)))
      - 0.5 * sum(square(mdivide_left_tri_low(L_within, within_y - Pi_within * within_x)));

  // The cluster means' regression on the rows of between_x
  matrix[1, 6] slopes = append_col(append_col(mu_between + mu_within, Pi_between), Pi_within);

  // A cluster's mean has the between covariance, plus the within covariance over the cluster's
  // size.
  for (s in 1:S) {
    matrix[1, 1] L = cholesky_decompose(Sigma_between + Sigma_within / cluster_size[s]);
    target += -clusters[s] * sum(log(diagonal(L)))
        - 0.5 * sum(square(mdivide_left_tri_low(L, between_y[s] - slopes * between_x[s])));
  }
}
