// Written by semstan for this model:
//   y ~ lag(y) + lag(y,2)
//   z ~ lag(y)
//   y ~~ z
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
  real y_origin;  // the sample mean of y, near which a series begins if it is not stationary
  vector[N] y_given;  // with 0 in place of a missing value
  int<lower=0> y_n_missing;
  array[y_n_missing] int<lower=1> y_missing_rows;
  vector[N] z_given;  // with 0 in place of a missing value
  int<lower=0> z_n_missing;
  array[z_n_missing] int<lower=1> z_missing_rows;
  real y_bar;  // the mean of y
}
parameters {
  real intercept_y;
  real y_on_lag_y;
  real y_on_lag_y_2;
  real<lower=0> sd_y;
  real intercept_z;
  real z_on_lag_y;
  real<lower=0> sd_z;
  real<lower=-1, upper=1> rho_y_z;  // the correlation for y ~~ z
  vector[y_n_missing] y_missing;  // parameters, since other variables need y in every row
  real y_0;  // y at the occasion before the first
  real y_minus_1;  // y, 2 occasions before the first
  vector[z_n_missing] z_missing;  // parameters, since other variables need z in every row
}
model {
  // Priors
  y_on_lag_y ~ normal(0, 1);
  y_on_lag_y_2 ~ normal(0, 1);
  sd_y ~ normal(0, 2.66);  // half-normal
  z_on_lag_y ~ normal(0, 0.88);
  sd_z ~ normal(0, 2.34);  // half-normal
  rho_y_z ~ uniform(-1, 1);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  intercept_y + y_bar * y_on_lag_y + y_bar * y_on_lag_y_2 ~ normal(-0.1, 10.6);
  intercept_z + y_bar * z_on_lag_y ~ normal(0.44, 9.35);

  vector[N] y = y_given;
  y[y_missing_rows] = y_missing;
  vector[N] lag_y = append_row(y_0, head(y, N - 1));  // y, one occasion earlier
  vector[N] lag2_y = append_row(y_minus_1, head(lag_y, N - 1));  // y, 2 occasions earlier
  vector[N] z = z_given;
  z[z_missing_rows] = z_missing;
  // y and z covary around their means
  vector[N] mu_y = intercept_y + y_on_lag_y * lag_y + y_on_lag_y_2 * lag2_y;
  vector[N] mu_z = intercept_z + z_on_lag_y * lag_y;
  // their covariance matrix
  matrix[2, 2] Sigma = [[square(sd_y), rho_y_z * sd_y * sd_z],
      [rho_y_z * sd_y * sd_z, square(sd_z)]];
  for (n in 1:N) {
    [y[n], z[n]]' ~ multi_normal([mu_y[n], mu_z[n]]', Sigma);
  }

  // The values before the first occasion come from the stationary distribution.
  // The state has lag(y), lag(y, 2), and A takes it to the next occasion
  matrix[2, 2] A = [[y_on_lag_y, y_on_lag_y_2], [1, 0]];
  real shrink = shrinkage(spectral_radius(A));  // 1, unless a root is beyond 0.99
  matrix[2, 2] A_start = shrink * A;
  matrix[2, 2] Q = [[square(sd_y), 0], [0, 0]];  // the innovations' covariances
  matrix[2, 2] P = stationary_cov(A_start, Q);  // the stationary covariances
  [y_0, y_minus_1]' ~ multi_normal(shrink * stationary_mean(A_start,
      [intercept_y, 0]' + (A - A_start) * [y_origin, y_origin]')
      + (1 - shrink) * [y_origin, y_origin]', square(shrink) * P);
}
generated quantities {
  real cov_y_z = rho_y_z * sd_y * sd_z;  // y ~~ z
}
