// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + z
//   f ~ age
//   y2 ~ age
//   k1 ~ f
//   h ~~ k1
// Conditional form: each row has latent values of its own, which are sampled too.
data {
  int<lower=1> N;  // rows
  vector[N] age;
  array[3] vector[N] x;  // x1, x2, x3
  array[3] vector[N] y;  // y1, y2, y3
  vector[N] z;
  vector[N] k1;
  real age_bar;  // the mean of age
  real z_bar;  // the mean of z
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings on h, except for y1
  vector<lower=0>[3] psi_y;  // the items' residual SDs
  real f_on_age;
  real<lower=0> sd_f;
  real h_on_f;
  real h_on_z;
  real<lower=0> sd_h;
  real y2_on_age;
  real intercept_k1;
  real k1_on_f;
  real<lower=0> sd_k1;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of k1, h
  vector[N] f_z;  // non-centred: f is computed from these z-scores
  vector[N] h;  // each row's latent score
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
  vector[N] f = f_on_age * age + sd_f * f_z;  // each row's latent score
}
model {
  // Priors
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  psi_x ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  lambda_y_free ~ normal(0, [2.53, 3.24]);
  psi_y ~ normal(0, [3.23, 2.72, 3.49]);  // half-normal
  f_on_age ~ normal(0, 1.22);
  sd_f ~ normal(0, 2.98);  // half-normal
  h_on_f ~ normal(0, 5.4);
  h_on_z ~ normal(0, 6.05);
  sd_h ~ normal(0, 3.23);  // half-normal
  y2_on_age ~ normal(0, 1.11);
  k1_on_f ~ normal(0, 4.73);
  sd_k1 ~ normal(0, 2.82);  // half-normal
  L_Omega ~ lkj_corr_cholesky(1);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  // what its predictors add to h at their means
  real h_shift = age_bar * f_on_age * h_on_f + h_on_z * z_bar;
  nu_x[1] + age_bar * f_on_age ~ normal(1, 11.9);
  nu_x[2] + age_bar * f_on_age * lambda_x[2] ~ normal(2, 10.3);
  nu_x[3] + age_bar * f_on_age * lambda_x[3] ~ normal(3, 14.2);
  nu_y[1] + h_shift ~ normal(0.8, 12.9);
  nu_y[2] + h_shift * lambda_y[2] + age_bar * y2_on_age ~ normal(1.9, 10.9);
  nu_y[3] + h_shift * lambda_y[3] ~ normal(2.9, 13.9);
  intercept_k1 + age_bar * f_on_age * k1_on_f ~ normal(1, 11.3);

  f_z ~ std_normal();
  for (i in 1:3) x[i] ~ normal(nu_x[i] + lambda_x[i] * f, psi_x[i]);
  y[1] ~ normal(nu_y[1] + lambda_y[1] * h, psi_y[1]);
  y[2] ~ normal(nu_y[2] + lambda_y[2] * h + y2_on_age * age, psi_y[2]);
  y[3] ~ normal(nu_y[3] + lambda_y[3] * h, psi_y[3]);
  // k1 and h covary around their means
  vector[N] mu_k1 = intercept_k1 + k1_on_f * f;
  vector[N] mu_h = h_on_f * f + h_on_z * z;
  // Cholesky factor of their covariance matrix
  matrix[2, 2] L_Sigma = diag_pre_multiply([sd_k1, sd_h]', L_Omega);
  for (n in 1:N) {
    [k1[n], h[n]]' ~ multi_normal_cholesky([mu_k1[n], mu_h[n]]', L_Sigma);
  }
}
generated quantities {
  real cov_h_k1 = sd_h * sd_k1 * L_Omega[2, 1];  // h ~~ k1
}
