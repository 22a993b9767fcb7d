// Written by semstan for this model:
//   y1 ~ m1 + x1
//   m1 ~ y1 + m2
//   y1 ~~ m1
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
functions {
  // Each row of `residuals` is multivariate normal with mean 0 and covariance root * root'
  real normal_rows_lpdf(matrix residuals, matrix root) {
    return -rows(residuals) * sum(log(diagonal(root)))
        - 0.5 * sum(square(mdivide_left_tri_low(root, residuals')));
  }
}
data {
  int<lower=1> N;  // rows
  vector[N] y1;
  vector[N] m1;
  vector[N] x1;
  vector[N] m2;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] beta_prior_sd;
  vector[2] nu_prior_mean;
  vector[2] nu_prior_sd;
  vector[2] psi_prior_sd;
  matrix[4, 4] beta_basis;
  real mean_m1;
  real mean_x1;
  real mean_y1;
  real mean_m2;
}
parameters {
  // Regression coefficients: [1] y1 ~ m1, [2] y1 ~ x1, [3] m1 ~ y1, [4] m1 ~ m2
  vector[4] beta_orthogonal;
  vector[2] nu_centred;  // Intercepts: [1] y1 ~1, [2] m1 ~1
  vector<lower=0>[2] psi;  // Residual SDs: [1] y1 ~~ y1, [2] m1 ~~ m1
  vector<lower=-1, upper=1>[1] rho;  // Correlations: [1] y1 ~~ m1
}
transformed parameters {
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[4] beta = beta_basis * beta_orthogonal;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  vector[2] nu = nu_centred - [mean_m1 * beta[1] + mean_x1 * beta[2],
      mean_y1 * beta[3] + mean_m2 * beta[4]]';
}
model {
  // Priors
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  rho[1] ~ uniform(-1, 1);

  // Observed variables
  // y1 and m1
  target += normal_rows_lpdf(append_col(y1 - nu[1] - beta[1] * m1 - beta[2] * x1,
      m1 - nu[2] - beta[3] * y1 - beta[4] * m2)
      | diag_pre_multiply(psi, cholesky_decompose([[1, rho[1]], [rho[1], 1]])));

  // Jacobians
  // y1 and m1 cause each other, with slopes B, so their residuals are (I - B) times them
  target += N * log_determinant([[1, -beta[1]], [-beta[3], 1]]);
}
