// Written by semstan for this model:
//   i =~ 1*x1 + 1*x2 + 1*x3
//   s =~ 0*x1 + 1*x2 + 2*x3
//   i ~ age
//   s ~ age
//   i ~~ s
//   x1 + x2 + x3 ~ 0*1
//   i + s ~ 1
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
data {
  int<lower=1> N;  // rows
  vector[N] age;
  vector[N] x1;
  vector[N] x2;
  vector[N] x3;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] beta_prior_sd;
  vector[2] alpha_prior_sd;
  vector[3] psi_prior_sd;
  vector[2] sigma_prior_sd;
  matrix[2, 2] beta_basis;
  matrix[2, 2] alpha_basis;
  matrix[2, 2] i_basis;  // makes i and s from the orthogonalized ones, which have the priors
  real mean_age;
}
parameters {
  vector[2] beta_orthogonal;  // Regression coefficients: [1] i ~ age, [2] s ~ age
  vector[2] alpha_orthogonal;  // Latent means and intercepts: [1] i ~1, [2] s ~1
  vector<lower=0>[3] psi;  // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3
  // SDs of latent variables or their disturbances: [1] i ~~ i (orthogonalized), [2] s ~~ s
  vector<lower=0>[2] sigma;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of i, s
  matrix[N, 2] z;  // standard normals behind i and s
}
transformed parameters {
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[2] beta = beta_basis * beta_orthogonal;
  vector[2] alpha_centred = alpha_basis * alpha_orthogonal;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real i_shift = mean_age * beta[1];
  real s_shift = mean_age * beta[2];
  vector[2] alpha = alpha_centred - [i_shift, s_shift]';

  // standard normals times a Cholesky factor
  matrix[N, 2] correlated = z * (i_basis * diag_pre_multiply(sigma, L_Omega))';
  vector[N] i = alpha[1] + beta[1] * age + correlated[, 1];
  vector[N] s = alpha[2] + beta[2] * age + correlated[, 2];
}
model {
  // Priors
  beta_orthogonal ~ normal(0, beta_prior_sd);
  alpha_orthogonal ~ normal(0, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);

  // Latent variables
  to_vector(z) ~ std_normal();

  // Observed variables
  x1 ~ normal(i, psi[1]);
  x2 ~ normal(i + s, psi[2]);
  x3 ~ normal(i + 2 * s, psi[3]);
}
