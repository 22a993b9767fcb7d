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
  cov_matrix[2] Phi_cov_scale;
}
parameters {
  vector[4] lambda;  // Loadings: [1] f =~ x2, [2] f =~ x3, [3] g =~ m2, [4] g =~ m3
  vector[6] nu;  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] m2 ~1, [6] m3 ~1
  // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] m1 ~~ m1, [5] m2 ~~ m2,
  // [6] m3 ~~ m3
  vector<lower=0>[6] psi;
  cov_matrix[2] Phi_cov;  // covariance matrix of f, g
  array[N] vector[2] factors;  // f and g
}
transformed parameters {
  vector[N] f = to_vector(factors[, 1]);
  vector[N] g = to_vector(factors[, 2]);
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  Phi_cov ~ inv_wishart(3, Phi_cov_scale);

  // Latent variables
  factors ~ multi_normal(rep_vector(0, 2), Phi_cov);

  // Observed variables
  x1 ~ normal(nu[1] + f, psi[1]);
  x2 ~ normal(nu[2] + lambda[1] * f, psi[2]);
  x3 ~ normal(nu[3] + lambda[2] * f, psi[3]);
  m1 ~ normal(nu[4] + g, psi[4]);
  m2 ~ normal(nu[5] + lambda[3] * g, psi[5]);
  m3 ~ normal(nu[6] + lambda[4] * g, psi[6]);
}
