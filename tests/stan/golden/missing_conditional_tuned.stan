// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   f ~ age + z
// Covariates with missing values or a cluster part have normal regressions of their own: z.
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
data {
  int<lower=1> N;  // rows
  vector[N] age;
  int<lower=0> z_n;  // how many values of z were observed
  vector[z_n] z_observed;
  int<lower=0> z_n_missing;
  array[N] int z_order;  // puts the observed and then the missing values in their rows
  int<lower=0> x1_n;  // how many values of x1 were observed
  vector[x1_n] x1_observed;
  array[x1_n] int x1_rows;  // where they are
  int<lower=0> x2_n;  // how many values of x2 were observed
  vector[x2_n] x2_observed;
  array[x2_n] int x2_rows;  // where they are
  int<lower=0> x3_n;  // how many values of x3 were observed
  vector[x3_n] x3_observed;
  array[x3_n] int x3_rows;  // where they are

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] lambda_prior_sd;
  vector[3] beta_prior_sd;
  vector[4] nu_prior_mean;
  vector[4] nu_prior_sd;
  vector[4] psi_prior_sd;
  vector[1] sigma_prior_sd;
  matrix[3, 3] beta_basis;
  real mean_age;
  real mean_z;
}
parameters {
  vector[2] lambda;  // Loadings: [1] f =~ x2, [2] f =~ x3
  vector[3] beta_orthogonal;  // Regression coefficients: [1] f ~ age, [2] f ~ z, [3] z ~ age
  vector[4] nu_centred;  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] z ~1
  vector<lower=0>[4] psi;  // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] z ~~ z
  vector<lower=0>[1] sigma;  // SDs of latent variables or their disturbances: [1] f ~~ f
  vector[N] f_z;
  vector[z_n_missing] z_missing;
}
transformed parameters {
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[3] beta = beta_basis * beta_orthogonal;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real f_shift = mean_age * beta[1] + mean_z * beta[2];
  vector[4] nu = nu_centred - [f_shift, f_shift * lambda[1], f_shift * lambda[2],
      mean_age * beta[3]]';

  vector[N] z = append_row(z_observed, z_missing)[z_order];
  vector[N] f = beta[1] * age + beta[2] * z + sigma[1] * f_z;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);

  // Latent variables
  f_z ~ std_normal();

  // Observed variables
  x1_observed ~ normal((nu[1] + f)[x1_rows], psi[1]);
  x2_observed ~ normal((nu[2] + lambda[1] * f)[x2_rows], psi[2]);
  x3_observed ~ normal((nu[3] + lambda[2] * f)[x3_rows], psi[3]);
  z ~ normal(nu[4] + beta[3] * age, psi[4]);
}
