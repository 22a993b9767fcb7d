// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + g + f:g
//   f ~~ g
// Conditional form: each row has latent values of its own, which are sampled too.
data {
  int<lower=1> N;  // rows
  array[3] vector[N] x;  // x1, x2, x3
  array[3] vector[N] m;  // m1, m2, m3
  array[3] vector[N] y;  // y1, y2, y3
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings on g, except for m1
  vector<lower=0>[3] psi_m;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings on h, except for y1
  vector<lower=0>[3] psi_y;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  real h_on_f;
  real h_on_g;
  real h_on_f_by_g;
  real<lower=0> sd_h;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  matrix[N, 2] z;  // non-centred: independent z-scores behind f and g
  vector[N] h;  // each row's latent score
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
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
  nu_y ~ normal([0.8, 1.9, 2.9], [12.9, 10.9, 13.9]);
  lambda_y_free ~ normal(0, [2.53, 3.24]);
  psi_y ~ normal(0, [3.23, 2.72, 3.49]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  sd_g ~ normal(0, 2.84);  // half-normal
  h_on_f ~ normal(0, 5.4);
  h_on_g ~ normal(0, 5.68);
  h_on_f_by_g ~ normal(0, 4.76);
  sd_h ~ normal(0, 3.23);  // half-normal
  L_Omega ~ lkj_corr_cholesky(1);

  // Latent variables
  to_vector(z) ~ std_normal();
  h ~ normal(h_on_f * f + h_on_g * g + h_on_f_by_g * f .* g, sd_h);

  // Observed variables
  for (i in 1:3) x[i] ~ normal(nu_x[i] + lambda_x[i] * f, psi_x[i]);
  for (i in 1:3) m[i] ~ normal(nu_m[i] + lambda_m[i] * g, psi_m[i]);
  for (i in 1:3) y[i] ~ normal(nu_y[i] + lambda_y[i] * h, psi_y[i]);
}
generated quantities {
  real cov_f_g = sd_f * sd_g * L_Omega[2, 1];  // f ~~ g
}
