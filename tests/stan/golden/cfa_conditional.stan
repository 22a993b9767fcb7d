// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   f ~~ g
// Conditional form: each row has latent values of its own, which are sampled too.
data {
  int<lower=1> N;  // rows
  array[3] vector[N] x;  // x1, x2, x3
  array[3] vector[N] m;  // m1, m2, m3
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings on g, except for m1
  vector<lower=0>[3] psi_m;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  matrix[N, 2] z;  // non-centred: independent z-scores behind f and g
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  // Cholesky factor of the covariance matrix
  matrix[2, 2] L_Sigma = diag_pre_multiply([sd_f, sd_g]', L_Omega);
  // If z is standard normal, z * L' has the covariance matrix L * L'.
  matrix[N, 2] deviation = z * L_Sigma';
  vector[N] f = deviation[, 1];  // each row's latent score
  vector[N] g = deviation[, 2];  // each row's latent score
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  psi_x ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  nu_m ~ normal([1, 1.98, 2.9], [11.4, 9.94, 13.4]);
  lambda_m_free ~ normal(0, [2.63, 3.54]);
  psi_m ~ normal(0, [2.84, 2.49, 3.35]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  sd_g ~ normal(0, 2.84);  // half-normal
  L_Omega ~ lkj_corr_cholesky(1);

  to_vector(z) ~ std_normal();
  for (i in 1:3) x[i] ~ normal(nu_x[i] + lambda_x[i] * f, psi_x[i]);
  for (i in 1:3) m[i] ~ normal(nu_m[i] + lambda_m[i] * g, psi_m[i]);
}
generated quantities {
  real cov_f_g = sd_f * sd_g * L_Omega[2, 1];  // f ~~ g
}
