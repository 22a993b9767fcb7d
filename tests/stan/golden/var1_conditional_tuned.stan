// Written by semstan for this model:
//   level: within
//     y ~ rv("yy")*lag(y) + lag(z)
//     z ~ rv("zy")*lag(y) + lag(z)
//     y ~~ z
//     y ~~ rv("v")*y
//   level: between
//     y ~~ y; yy ~~ yy; zy ~~ zy; v ~~ v
//     yy + zy + v ~ 1
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
functions {
  // A series has a stationary distribution only if its largest root lies between -1 and 1. For its
  // start alone, its lagged effects are multiplied by this: 1 for a root up to about 0.99, and
  // beyond
  // that just small enough to leave a wide distribution.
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
  array[N] int<lower=1> cluster;  // of each occasion
  int<lower=0> y_n;  // how many values of y were observed
  vector[y_n] y_observed;
  int<lower=0> y_n_missing;
  array[N] int y_order;  // puts the observed and then the missing values in their rows
  array[J] int<lower=1> first;  // the row at which each series begins
  int<lower=0> z_n;  // how many values of z were observed
  vector[z_n] z_observed;
  int<lower=0> z_n_missing;
  array[N] int z_order;  // puts the observed and then the missing values in their rows

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] beta_prior_sd;
  vector[2] nu_prior_mean;
  vector[2] nu_prior_sd;
  vector[3] alpha_prior_mean;
  vector[3] alpha_prior_sd;
  vector[2] psi_prior_sd;
  vector[3] sigma_prior_sd;
  real mean_z;
}
parameters {
  vector[2] beta;  // Regression coefficients: [1] y ~ lag(z) [within], [2] z ~ lag(z) [within]
  vector[2] nu_centred;  // Intercepts: [1] z ~1 [within], [2] y ~1 [between]
  // Latent means and intercepts: [1] yy ~1 [between], [2] zy ~1 [between], [3] v ~1 [between]
  vector[3] alpha;
  vector<lower=0>[2] psi;  // Residual SDs: [1] z ~~ z [within], [2] y ~~ y [between]
  // SDs of latent variables or their disturbances: [1] yy ~~ yy [between], [2] zy ~~ zy [between],
  // [3] v ~~ v [between]
  vector<lower=0>[3] sigma;
  vector<lower=-1, upper=1>[1] rho;  // Correlations: [1] y ~~ z [within]
  vector[J] y_between_z;
  vector[J] yy_z;
  vector[J] zy_z;
  vector[J] v_z;
  vector[y_n_missing] y_missing;
  vector[J] y_0;  // y at the occasion before the first
  vector[z_n_missing] z_missing;
  vector[J] z_0;  // z at the occasion before the first
}
transformed parameters {
  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real y_within_shift = (mean_z * beta[1] / (1 - alpha[1]));
  vector[2] nu = nu_centred - [y_within_shift * alpha[2] + mean_z * beta[2], y_within_shift]';

  vector[J] y_between = nu[2] + psi[2] * y_between_z;
  vector[J] yy = alpha[1] + sigma[1] * yy_z;
  vector[J] zy = alpha[2] + sigma[2] * zy_z;
  vector[J] v = alpha[3] + sigma[3] * v_z;
}
model {
  // Priors
  beta ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  alpha ~ normal(alpha_prior_mean, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  rho[1] ~ uniform(-1, 1);

  vector[N] y = append_row(y_observed, y_missing)[y_order];
  vector[N] z = append_row(z_observed, z_missing)[z_order];
  vector[N] sd_y_within = exp(0.5 * v)[cluster];  // the residual SD of y, from its log variance
  vector[N] y_within = y - y_between[cluster];  // y around its latent mean
  vector[N] lag_z = append_row(0, head(z, N - 1));  // z, one occasion earlier
  lag_z[first] = z_0;  // a lag never reaches into another series
  vector[N] lag_y = append_row(0, head(y_within, N - 1));  // y, one occasion earlier
  lag_y[first] = y_0 - y_between;  // a lag never reaches into another series
  // Latent variables
  y_between_z ~ std_normal();
  yy_z ~ std_normal();
  zy_z ~ std_normal();
  v_z ~ std_normal();

  // Observed variables
  y ~ normal(lag_y .* yy[cluster] + beta[1] * lag_z + y_between[cluster], sd_y_within);
  // its residual given the earlier ones, standardized
  vector[N] y_within_innovation = (y - lag_y .* yy[cluster] - beta[1] * lag_z
      - y_between[cluster]) .* inv(sd_y_within);
  z ~ normal(nu[1] + lag_y .* zy[cluster] + beta[2] * lag_z + psi[1] * rho[1] * y_within_innovation,
      psi[1] * sqrt(1 - square(rho[1])));

  // The values before the first occasion come from the stationary distribution.
  for (j in 1:J) {  // each cluster's series
    // The effects of the last values of y and z (columns) on the next (rows)
    matrix[2, 2] A = [[yy[j], beta[1]], [zy[j], beta[2]]];
    real shrink = shrinkage(spectral_radius(A));  // 1, unless a root is beyond 0.99
    matrix[2, 2] A_start = shrink * A;
    // the innovations' covariances
    matrix[2, 2] Q = [[square(exp(0.5 * v[j])), psi[1] * rho[1] * exp(0.5 * v[j])],
        [psi[1] * rho[1] * exp(0.5 * v[j]), square(psi[1])]];
    matrix[2, 2] P = stationary_cov(A_start, Q);
    [y_0[j] - y_between[j], z_0[j]]' ~ multi_normal(shrink * stationary_mean(A_start, [0, nu[1]]'),
        square(shrink) * P);
  }
}
