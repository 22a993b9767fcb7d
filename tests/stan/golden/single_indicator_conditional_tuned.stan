// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1
//   h =~ 2*y1
//   h ~ f + g
//   f ~~ g
//   m1 ~~ 0*m1; y1 ~~ 0*y1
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
  vector[N] x1;
  vector[N] x2;
  vector[N] x3;
  vector[N] m1;
  vector[N] y1;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] lambda_prior_sd;
  vector[2] beta_prior_sd;
  vector[5] nu_prior_mean;
  vector[5] nu_prior_sd;
  vector[3] psi_prior_sd;
  vector[3] sigma_prior_sd;
}
parameters {
  vector[2] lambda;  // Loadings: [1] f =~ x2, [2] f =~ x3
  vector[2] beta;  // Regression coefficients: [1] h ~ f, [2] h ~ g
  vector[5] nu;  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] y1 ~1
  vector<lower=0>[3] psi;  // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3
  // SDs of latent variables or their disturbances: [1] f ~~ f, [2] g ~~ g, [3] h ~~ h
  vector<lower=0>[3] sigma;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  vector[N] f;
}
transformed parameters {
  vector[N] g = m1 - nu[4];  // the equation of m1 has no residual, so it gives g exactly
  vector[N] h = (y1 - nu[5]) / 2;  // the equation of y1 has no residual, so it gives h exactly
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta ~ normal(0, beta_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);

  // Latent variables
  target += normal_rows_lpdf(append_col(f, g) | diag_pre_multiply(sigma[1:2], L_Omega));  // f and g
  h ~ normal(beta[1] * f + beta[2] * g, sigma[3]);

  // Observed variables
  x1 ~ normal(nu[1] + f, psi[1]);
  x2 ~ normal(nu[2] + lambda[1] * f, psi[2]);
  x3 ~ normal(nu[3] + lambda[2] * f, psi[3]);
}
