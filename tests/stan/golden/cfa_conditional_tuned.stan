// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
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

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_prior_sd;
  vector[6] nu_prior_mean;
  vector[6] nu_prior_sd;
  vector[6] psi_prior_sd;
  vector[2] sigma_prior_sd;
}
parameters {
  vector[4] lambda;  // Loadings: [1] f =~ x2, [2] f =~ x3, [3] g =~ m2, [4] g =~ m3
  vector[6] nu;  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] m2 ~1, [6] m3 ~1
  // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] m1 ~~ m1, [5] m2 ~~ m2,
  // [6] m3 ~~ m3
  vector<lower=0>[6] psi;
  // SDs of latent variables or their disturbances: [1] f ~~ f, [2] g ~~ g
  vector<lower=0>[2] sigma;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  matrix[N, 2] z;  // standard normals behind f and g
}
transformed parameters {
  // standard normals times a Cholesky factor
  matrix[N, 2] correlated = z * diag_pre_multiply(sigma, L_Omega)';
  vector[N] f = correlated[, 1];
  vector[N] g = correlated[, 2];
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);

  // Latent variables
  to_vector(z) ~ std_normal();

  // Observed variables
  x1 ~ normal(nu[1] + f, psi[1]);
  x2 ~ normal(nu[2] + lambda[1] * f, psi[2]);
  x3 ~ normal(nu[3] + lambda[2] * f, psi[3]);
  m1 ~ normal(nu[4] + g, psi[4]);
  m2 ~ normal(nu[5] + lambda[3] * g, psi[5]);
  m3 ~ normal(nu[6] + lambda[4] * g, psi[6]);
}
