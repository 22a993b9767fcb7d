// Written by semstan for this model:
//   level: within
//     y ~ rv("yy")*lag(y) + lag(z)
//     z ~ rv("zy")*lag(y) + lag(z)
//     y ~~ z
//     y ~~ rv("v")*y
//   level: between
//     y ~~ y; yy ~~ yy; zy ~~ zy; v ~~ v
//     yy + zy + v ~ 1
// Conditional form: each cluster has latent values of its own, which are sampled too.
functions {
  // A series has a stationary distribution only if its largest root lies between -1 and 1. For its
  // start alone, its lagged effects are multiplied by this: 1 for a root up to about 0.99, and
  // beyond that just small enough to leave a wide distribution.
  real shrinkage(real root) {
    real r = fmax(square(root), 0.98);
    return sqrt((1 - 0.0004 / (r - 0.96)) / r);
  }

  // The largest absolute eigenvalue of A, which is the rate at which its powers grow
  real spectral_radius(matrix A) {
    matrix[rows(A), rows(A)] power = A;
    real log_radius = 0;
    for (k in 1:30) {
      real squares = sum(square(power)) + 1e-30;
      log_radius += log(squares) * 0.5 ^ k;
      power = power * power / squares;
    }
    return exp(log_radius);
  }

  // The P with P = A * P * A' + Q, which is Q + A * Q * A' + ... Each turn doubles the terms.
  matrix stationary_cov(matrix A, matrix Q) {
    matrix[rows(A), rows(A)] power = A;
    matrix[rows(A), rows(A)] P = Q;
    for (k in 1:20) {
      P += power * P * power';
      power = power * power;
    }
    return 0.5 * (P + P');
  }

  // The m with m = b + A * m
  vector stationary_mean(matrix A, vector b) {
    return (identity_matrix(rows(b)) - A) \ b;
  }
}
data {
  int<lower=1> N;  // occasions, in order and with the skipped ones
  int<lower=1> J;  // clusters
  array[N] int<lower=1, upper=J> cluster;  // the cluster of each occasion
  real z_origin;  // the sample mean of z, near which a series begins if it is not stationary
  vector[N] y_given;  // with 0 in place of a missing value
  int<lower=0> y_n_missing;
  array[y_n_missing] int<lower=1> y_missing_rows;
  vector[N] z_given;  // with 0 in place of a missing value
  int<lower=0> z_n_missing;
  array[z_n_missing] int<lower=1> z_missing_rows;
  array[J] int<lower=1> first;  // the row at which each series begins
  array[J] int<lower=1> last;  // and at which it ends
  real z_bar;  // the mean of z
}
parameters {
  real y_within_on_lag_z;
  real intercept_z;
  real z_on_lag_z;
  real<lower=0> sd_z;
  real mean_yy;
  real<lower=0> sd_yy;
  real mean_zy;
  real<lower=0> sd_zy;
  real mean_v;
  real<lower=0> sd_v;
  real intercept_y;
  real<lower=0> sd_y_between;
  real<lower=-1, upper=1> rho_y_z;  // the correlation for y ~~ z [within]
  vector[J] y_between_z;  // non-centred: y_between is computed from these z-scores
  vector[J] yy_z;  // non-centred: yy is computed from these z-scores
  vector[J] zy_z;  // non-centred: zy is computed from these z-scores
  vector[J] v_z;  // non-centred: v is computed from these z-scores
  vector[y_n_missing] y_missing;  // parameters, since other variables need y in every row
  vector[z_n_missing] z_missing;  // parameters, since other variables need z in every row
}
transformed parameters {
  vector[J] y_between = intercept_y + sd_y_between * y_between_z;  // each cluster's intercept of y
  vector[J] yy = mean_yy + sd_yy * yy_z;  // each cluster's slope of y on lag(y)
  vector[J] zy = mean_zy + sd_zy * zy_z;  // each cluster's slope of z on lag(y)
  vector[J] v = mean_v + sd_v * v_z;  // each cluster's log residual variance of y
}
model {
  // Priors
  y_within_on_lag_z ~ normal(0, 0.76);
  z_on_lag_z ~ normal(0, 1);
  sd_z ~ normal(0, 4.52);  // half-normal
  mean_yy ~ normal(0, 1);
  sd_yy ~ normal(0, 0.5);  // half-normal
  mean_zy ~ normal(0, 1.32);
  sd_zy ~ normal(0, 0.658);  // half-normal
  mean_v ~ normal(0.64, 3);
  sd_v ~ normal(0, 2.5);  // half-normal
  sd_y_between ~ normal(0, 3.43);  // half-normal
  rho_y_z ~ uniform(-1, 1);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  intercept_z + mean_zy * (y_within_on_lag_z * z_bar / (1 - mean_yy))
      + z_bar * z_on_lag_z ~ normal(-0.1, 18.1);
  intercept_y + (y_within_on_lag_z * z_bar / (1 - mean_yy)) ~ normal(-0.1, 13.7);

  vector[N] y = y_given;
  y[y_missing_rows] = y_missing;
  vector[N] y_within = y - y_between[cluster];  // y around its latent mean
  vector[N] z = z_given;
  z[z_missing_rows] = z_missing;
  y_between_z ~ std_normal();
  yy_z ~ std_normal();
  zy_z ~ std_normal();
  v_z ~ std_normal();

  // y and z start from their stationary distribution, and each later value depends on the last.
  for (j in 1:J) {  // each cluster's series
    // The effects of the last values of y and z (columns) on the next (rows)
    matrix[2, 2] A = [[yy[j], y_within_on_lag_z], [zy[j], z_on_lag_z]];
    matrix[2, 2] A_start = A * shrinkage(spectral_radius(A));  // changes it only beyond 0.99
    // the innovations' covariances
    matrix[2, 2] Q = [[exp(v[j]), rho_y_z * sd_z * exp(0.5 * v[j])],
        [rho_y_z * sd_z * exp(0.5 * v[j]), square(sd_z)]];
    matrix[2, 2] P = stationary_cov(A_start, Q);  // the stationary covariances
    vector[2] mean_start = stationary_mean(A_start,
        [0, intercept_z]' + (A - A_start) * [0, z_origin]');
    [y_within[first[j]], z[first[j]]]' ~ multi_normal(mean_start, P);
    for (n in (first[j] + 1):last[j]) {
      [y_within[n], z[n]]' ~ multi_normal([0, intercept_z]' + A * [y_within[n - 1], z[n - 1]]', Q);
    }
  }
}
generated quantities {
  real cov_y_z = rho_y_z * sd_z;  // y ~~ z
}
