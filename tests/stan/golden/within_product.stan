// Written by semstan for this model:
//   level: within
//     f =~ 1*x1 + x2 + x3
//     g =~ 1*m1 + m2 + m3
//     y1 ~ rv("s")*f + g + f:g
//     f ~~ g
//   level: between
//     y1 ~~ s
//     s ~ 1
//
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
data {
  int<lower=1> N;  // rows
  int<lower=1> J;  // clusters
  array[N] int<lower=1> cluster;  // of each row
  vector[N] x1;
  vector[N] x2;
  vector[N] x3;
  vector[N] m1;
  vector[N] m2;
  vector[N] m3;
  vector[N] y1;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_prior_sd;
  vector[2] beta_prior_sd;
  vector[7] nu_prior_mean;
  vector[7] nu_prior_sd;
  vector[1] alpha_prior_sd;
  vector[8] psi_prior_sd;
  vector[3] sigma_prior_sd;
  vector<lower=0>[8] psi_knee;  // where the softplus bends
  vector<lower=0>[3] sigma_knee;  // where the softplus bends
}
parameters {
  // Loadings: [1] f =~ x2 [within], [2] f =~ x3 [within], [3] g =~ m2 [within],
  // [4] g =~ m3 [within]
  vector[4] lambda;
  vector[2] beta;  // Regression coefficients: [1] y1 ~ g [within], [2] y1 ~ f:g [within]
  // Intercepts: [1] x1 ~1 [within], [2] x2 ~1 [within], [3] x3 ~1 [within], [4] m1 ~1 [within],
  // [5] m2 ~1 [within], [6] m3 ~1 [within], [7] y1 ~1 [between]
  vector[7] nu;
  vector[1] alpha;  // Latent means and intercepts: [1] s ~1 [between]
  // Residual SDs: [1] x1 ~~ x1 [within], [2] x2 ~~ x2 [within], [3] x3 ~~ x3 [within],
  // [4] m1 ~~ m1 [within], [5] m2 ~~ m2 [within], [6] m3 ~~ m3 [within], [7] y1 ~~ y1 [within],
  // [8] y1 ~~ y1 [between]
  vector[8] psi_raw;
  // SDs of latent variables or their disturbances: [1] f ~~ f [within], [2] g ~~ g [within],
  // [3] s ~~ s [between]
  vector[3] sigma_raw;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  cholesky_factor_corr[2] L_Omega_2;  // Cholesky factor of the correlations of y1, s
  matrix[J, 2] z;  // standard normals behind y1 and s
  matrix[N, 2] z_v;  // standard normals behind f and g
}
transformed parameters {
  // A softplus keeps SDs positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[8] psi = psi_knee .* log1p_exp(psi_raw);
  vector<lower=0>[3] sigma = sigma_knee .* log1p_exp(sigma_raw);
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta ~ normal(0, beta_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  alpha ~ normal(0, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  L_Omega_2 ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_raw));  // the softplus's Jacobian

  // standard normals times a Cholesky factor
  matrix[J, 2] correlated = z * diag_pre_multiply([psi[8], sigma[3]]', L_Omega_2)';
  // standard normals times a Cholesky factor
  matrix[N, 2] correlated_v = z_v * diag_pre_multiply(sigma[1:2], L_Omega)';
  vector[J] y1_between = nu[7] + correlated[, 1];
  vector[J] s = alpha[1] + correlated[, 2];
  vector[N] f = correlated_v[, 1];
  vector[N] g = correlated_v[, 2];
  // Latent variables
  to_vector(z) ~ std_normal();
  to_vector(z_v) ~ std_normal();

  // Observed variables
  x1 ~ normal(nu[1] + f, psi[1]);
  x2 ~ normal(nu[2] + lambda[1] * f, psi[2]);
  x3 ~ normal(nu[3] + lambda[2] * f, psi[3]);
  m1 ~ normal(nu[4] + g, psi[4]);
  m2 ~ normal(nu[5] + lambda[3] * g, psi[5]);
  m3 ~ normal(nu[6] + lambda[4] * g, psi[6]);
  y1 ~ normal(s[cluster] .* f + beta[1] * g + beta[2] * f .* g + y1_between[cluster], psi[7]);
}
