// Written by semstan for this model:
//   level: within
//     f =~ 1*x1 + x2 + x3
//     g =~ 1*m1 + m2 + m3
//     y1 ~ rv("s")*f + g + f:g
//     f ~~ g
//   level: between
//     y1 ~~ s
//     y1 ~~ y1; s ~~ s
//     s ~ 1
// Conditional form: each row and each cluster has latent values of its own, which are sampled too.
// It stands in for the marginal form, whose formula is too long or too slow for this model.
data {
  int<lower=1> N;  // rows
  int<lower=1> J;  // clusters
  array[N] int<lower=1, upper=J> cluster;  // the cluster of each row
  array[3] vector[N] x;  // x1, x2, x3
  array[3] vector[N] m;  // m1, m2, m3
  vector[N] y1;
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
  real y1_within_on_g;
  real y1_within_on_f_by_g;
  real<lower=0> sd_y1_within;
  real mean_s;
  real<lower=0> sd_s;
  real intercept_y1;
  real<lower=0> sd_y1_between;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  cholesky_factor_corr[2] L_Omega_2;  // Cholesky factor of the correlations of y1_between, s
  matrix[J, 2] z_y1;  // non-centred: independent z-scores behind y1_between and s
  matrix[N, 2] z_f;  // non-centred: independent z-scores behind f and g
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  // Cholesky factor of the covariance matrix
  matrix[2, 2] L_Sigma_y1 = diag_pre_multiply([sd_y1_between, sd_s]', L_Omega_2);
  // If z is standard normal, z * L' has the covariance matrix L * L'.
  matrix[J, 2] deviation_y1 = z_y1 * L_Sigma_y1';
  vector[J] y1_between = intercept_y1 + deviation_y1[, 1];  // each cluster's intercept of y1
  vector[J] s = mean_s + deviation_y1[, 2];  // each cluster's slope of y1 on f
  // Cholesky factor of the covariance matrix
  matrix[2, 2] L_Sigma_f = diag_pre_multiply([sd_f, sd_g]', L_Omega);
  // If z is standard normal, z * L' has the covariance matrix L * L'.
  matrix[N, 2] deviation_f = z_f * L_Sigma_f';
  vector[N] f = deviation_f[, 1];  // each row's latent score
  vector[N] g = deviation_f[, 2];  // each row's latent score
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
  y1_within_on_g ~ normal(0, 5.68);
  y1_within_on_f_by_g ~ normal(0, 4.76);
  sd_y1_within ~ normal(0, 3.23);  // half-normal
  mean_s ~ normal(0, 10.9);
  sd_s ~ normal(0, 0.764);  // half-normal
  intercept_y1 ~ normal(0.8, 12.9);
  sd_y1_between ~ normal(0, 0.912);  // half-normal
  L_Omega ~ lkj_corr_cholesky(1);
  L_Omega_2 ~ lkj_corr_cholesky(1);

  // Latent variables
  to_vector(z_y1) ~ std_normal();
  to_vector(z_f) ~ std_normal();

  // Observed variables
  for (i in 1:3) x[i] ~ normal(nu_x[i] + lambda_x[i] * f, psi_x[i]);
  for (i in 1:3) m[i] ~ normal(nu_m[i] + lambda_m[i] * g, psi_m[i]);
  y1 ~ normal(y1_between[cluster] + s[cluster] .* f + y1_within_on_g * g
      + y1_within_on_f_by_g * f .* g, sd_y1_within);
}
generated quantities {
  real cov_f_g = sd_f * sd_g * L_Omega[2, 1];  // f ~~ g
  real cov_y1_s = sd_s * sd_y1_between * L_Omega_2[2, 1];  // y1 ~~ s
}
