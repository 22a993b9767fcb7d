// Written by semstan for this model:
//   level: within
//     y ~ rv("s")*x
//   level: class
//     y ~ w
//     s ~~ y
//     y ~~ y; s ~~ s
//   level: school
//     y ~ v
//     s ~~ y
//     y ~~ y; s ~~ s
//     s ~ 1
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
data {
  int<lower=1> N;  // rows
  int<lower=1> N_class;  // units of the level class
  int<lower=1> N_school;  // units of the level school
  array[N] int<lower=1> class_of;  // of each row
  array[N] int<lower=1> school_of;  // of each row
  vector[N] x;
  vector[N] y;
  vector[N_class] w;
  vector[N_school] v;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] beta_prior_sd;
  vector[1] nu_prior_mean;
  vector[1] nu_prior_sd;
  vector[1] alpha_prior_sd;
  vector[3] psi_prior_sd;
  vector[2] sigma_prior_sd;
  matrix[2, 2] beta_basis;
  matrix[2, 2] y_class_basis;  // makes y and s from the orthogonalized ones, which have the priors
  matrix[2, 2] y_school_basis;  // makes y and s from the orthogonalized ones, which have the priors
  real mean_x;
  real mean_w;
  real mean_v;
}
parameters {
  vector[2] beta_orthogonal;  // Regression coefficients: [1] y ~ w [class], [2] y ~ v [school]
  vector[1] nu_centred;  // Intercepts: [1] y ~1 [school]
  vector[1] alpha;  // Latent means and intercepts: [1] s ~1 [school]
  // Residual SDs: [1] y ~~ y [within], [2] y ~~ y [class] (orthogonalized),
  // [3] y ~~ y [school] (orthogonalized)
  vector<lower=0>[3] psi;
  // SDs of latent variables or their disturbances: [1] s ~~ s [class], [2] s ~~ s [school]
  vector<lower=0>[2] sigma;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of y, s
  cholesky_factor_corr[2] L_Omega_2;  // Cholesky factor of the correlations of y, s
  matrix[N_school, 2] z;  // standard normals behind y and s
  matrix[N_class, 2] z_v;  // standard normals behind y and s
}
transformed parameters {
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[2] beta = beta_basis * beta_orthogonal;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real y_within_shift = mean_x * alpha[1];
  real y_class_shift = mean_w * beta[1];
  vector[1] nu = nu_centred - [y_within_shift + y_class_shift + mean_v * beta[2]]';

  // standard normals times a Cholesky factor
  matrix[N_school, 2] correlated =
      z * (y_school_basis * diag_pre_multiply([psi[3], sigma[2]]', L_Omega_2))';
  // standard normals times a Cholesky factor
  matrix[N_class, 2] correlated_v =
      z_v * (y_class_basis * diag_pre_multiply([psi[2], sigma[1]]', L_Omega))';
  vector[N_school] y_school = nu[1] + beta[2] * v + correlated[, 1];
  vector[N_school] s_school = alpha[1] + correlated[, 2];
  vector[N_class] y_class = beta[1] * w + correlated_v[, 1];
  vector[N_class] s_class = correlated_v[, 2];
}
model {
  // Priors
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  alpha ~ normal(0, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  L_Omega_2 ~ lkj_corr_cholesky(1);

  // Latent variables
  to_vector(z) ~ std_normal();
  to_vector(z_v) ~ std_normal();

  // Observed variables
  y ~ normal(s_class[class_of] .* x + s_school[school_of] .* x + y_class[class_of]
      + y_school[school_of], psi[1]);
}
