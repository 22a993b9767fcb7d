// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + g + f:g
//   f ~~ g
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
data {
  int<lower=1> N;  // rows
  vector[N] x1;
  vector[N] x2;
  vector[N] x3;
  vector[N] m1;
  vector[N] m2;
  vector[N] m3;
  vector[N] y1;
  vector[N] y2;
  vector[N] y3;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[6] lambda_prior_sd;
  vector[3] beta_prior_sd;
  vector[9] nu_prior_mean;
  vector[9] nu_prior_sd;
  vector[9] psi_prior_sd;
  vector[3] sigma_prior_sd;
}
parameters {
  // Loadings: [1] f =~ x2, [2] f =~ x3, [3] g =~ m2, [4] g =~ m3, [5] h =~ y2, [6] h =~ y3
  vector[6] lambda;
  vector[3] beta;  // Regression coefficients: [1] h ~ f, [2] h ~ g, [3] h ~ f:g
  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] m2 ~1, [6] m3 ~1, [7] y1 ~1,
  // [8] y2 ~1, [9] y3 ~1
  vector[9] nu;
  // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] m1 ~~ m1, [5] m2 ~~ m2,
  // [6] m3 ~~ m3, [7] y1 ~~ y1, [8] y2 ~~ y2, [9] y3 ~~ y3
  vector<lower=0>[9] psi;
  // SDs of latent variables or their disturbances: [1] f ~~ f, [2] g ~~ g, [3] h ~~ h
  vector<lower=0>[3] sigma;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  matrix[N, 2] z;  // standard normals behind f and g
  vector[N] h;
}
transformed parameters {
  // standard normals times a Cholesky factor
  matrix[N, 2] correlated = z * diag_pre_multiply(sigma[1:2], L_Omega)';
  vector[N] f = correlated[, 1];
  vector[N] g = correlated[, 2];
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
  to_vector(z) ~ std_normal();
  h ~ normal(beta[1] * f + beta[2] * g + beta[3] * f .* g, sigma[3]);

  // Observed variables
  x1 ~ normal(nu[1] + f, psi[1]);
  x2 ~ normal(nu[2] + lambda[1] * f, psi[2]);
  x3 ~ normal(nu[3] + lambda[2] * f, psi[3]);
  m1 ~ normal(nu[4] + g, psi[4]);
  m2 ~ normal(nu[5] + lambda[3] * g, psi[5]);
  m3 ~ normal(nu[6] + lambda[4] * g, psi[6]);
  y1 ~ normal(nu[7] + h, psi[7]);
  y2 ~ normal(nu[8] + lambda[5] * h, psi[8]);
  y3 ~ normal(nu[9] + lambda[6] * h, psi[9]);
}
