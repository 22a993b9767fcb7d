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
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings, except for m1
  vector<lower=0>[3] psi_m;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  corr_matrix[2] Omega;  // correlations of f, g
  array[N] vector[2] factors;  // f and g
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  vector[N] f = to_vector(factors[, 1]);
  vector[N] g = to_vector(factors[, 2]);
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
  Omega ~ lkj_corr(1);

  // Latent variables
  factors ~ multi_normal(rep_vector(0, 2), quad_form_diag(Omega, [sd_f, sd_g]'));

  // Observed variables
  x1 ~ normal(nu_x[1] + lambda_x[1] * f, psi_x[1]);
  x2 ~ normal(nu_x[2] + lambda_x[2] * f, psi_x[2]);
  x3 ~ normal(nu_x[3] + lambda_x[3] * f, psi_x[3]);
  m1 ~ normal(nu_m[1] + lambda_m[1] * g, psi_m[1]);
  m2 ~ normal(nu_m[2] + lambda_m[2] * g, psi_m[2]);
  m3 ~ normal(nu_m[3] + lambda_m[3] * g, psi_m[3]);
}
generated quantities {
  real cov_f_g = sd_f * sd_g * Omega[2, 1];  // f ~~ g
}
