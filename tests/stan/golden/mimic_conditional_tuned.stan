// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + z
//   f ~ age
//   y2 ~ age
//   k1 ~ f
//   h ~~ k1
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
  vector[N] age;
  vector[N] x1;
  vector[N] x2;
  vector[N] x3;
  vector[N] y1;
  vector[N] y2;
  vector[N] y3;
  vector[N] k1;
  vector[N] z;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_prior_sd;
  vector[5] beta_prior_sd;
  vector[7] nu_prior_mean;
  vector[7] nu_prior_sd;
  vector[7] psi_prior_sd;
  vector[2] sigma_prior_sd;
  real mean_age;
  real mean_z;
}
parameters {
  vector[4] lambda;  // Loadings: [1] f =~ x2, [2] f =~ x3, [3] h =~ y2, [4] h =~ y3
  // Regression coefficients: [1] h ~ f, [2] h ~ z, [3] f ~ age, [4] y2 ~ age, [5] k1 ~ f
  vector[5] beta;
  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] y1 ~1, [5] y2 ~1, [6] y3 ~1, [7] k1 ~1
  vector[7] nu_centred;
  // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] y1 ~~ y1, [5] y2 ~~ y2,
  // [6] y3 ~~ y3, [7] k1 ~~ k1
  vector<lower=0>[7] psi;
  // SDs of latent variables or their disturbances: [1] f ~~ f, [2] h ~~ h
  vector<lower=0>[2] sigma;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of k1, h
  vector[N] f_z;
  vector[N] h;
}
transformed parameters {
  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real f_shift = mean_age * beta[3];
  real h_shift = f_shift * beta[1] + mean_z * beta[2];
  vector[7] nu = nu_centred - [f_shift, f_shift * lambda[1], f_shift * lambda[2], h_shift,
      h_shift * lambda[3] + mean_age * beta[4], h_shift * lambda[4], f_shift * beta[5]]';

  vector[N] f = beta[3] * age + sigma[1] * f_z;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);

  // Latent variables
  f_z ~ std_normal();

  // Observed variables
  x1 ~ normal(nu[1] + f, psi[1]);
  x2 ~ normal(nu[2] + lambda[1] * f, psi[2]);
  x3 ~ normal(nu[3] + lambda[2] * f, psi[3]);
  y1 ~ normal(nu[4] + h, psi[4]);
  y2 ~ normal(nu[5] + lambda[3] * h + beta[4] * age, psi[5]);
  y3 ~ normal(nu[6] + lambda[4] * h, psi[6]);
  // k1 and h
  target += normal_rows_lpdf(append_col(k1 - nu[7] - beta[5] * f, h - beta[1] * f - beta[2] * z)
      | diag_pre_multiply([psi[7], sigma[2]]', L_Omega));
}
