// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   g =~ 1*om1 + om2 + om3 + om4
//   f ~ age + z
//   g ~ age + z
//   f ~~ g
// Conditional form: each row has latent values of its own, which are sampled too.
// It stands in for the marginal form, whose formula is too long or too slow for this model.
data {
  int<lower=1> N;  // rows
  vector[N] age;
  vector[N] z;
  array[3, N] int<lower=1, upper=4> ox;  // ox1, ox2, ox3
  array[2, N] int<lower=0, upper=1> item;  // ox4, om4
  array[3, N] int<lower=1, upper=4> om;  // om1, om2, om3
  real age_bar;  // the mean of age
  real z_bar;  // the mean of z
}
parameters {
  vector[2] lambda_ox_free;  // the items' loadings on f, except for ox1
  array[3] ordered[3] tau_ox;  // the items' thresholds
  vector[2] lambda_om_free;  // the items' loadings on g, except for om1
  array[3] ordered[3] tau_om;  // the items' thresholds
  vector[2] lambda_item;  // the items' loadings on f and g
  vector[2] tau_item;  // the items' thresholds
  real f_on_age;
  real f_on_z;
  real<lower=0> sd_f;
  real g_on_age;
  real g_on_z;
  real<lower=0> sd_g;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  matrix[N, 2] z_rows;  // non-centred: independent z-scores behind f and g
}
transformed parameters {
  vector[3] lambda_ox = append_row(1, lambda_ox_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_om = append_row(1, lambda_om_free);  // a fixed loading gives its factor a scale
  // Cholesky factor of the covariance matrix
  matrix[2, 2] L_Sigma_rows = diag_pre_multiply([sd_f, sd_g]', L_Omega);
  // If z is standard normal, z * L' has the covariance matrix L * L'.
  matrix[N, 2] deviation_rows = z_rows * L_Sigma_rows';
  vector[N] f = f_on_age * age + f_on_z * z + deviation_rows[, 1];  // each row's latent score
  vector[N] g = g_on_age * age + g_on_z * z + deviation_rows[, 2];  // each row's latent score
}
model {
  // Priors
  lambda_ox_free ~ normal(0, 3);
  lambda_om_free ~ normal(0, 3);
  lambda_item ~ normal(0, 3);
  f_on_z ~ normal(0, 6.59);
  sd_f ~ normal(0, 3.5);  // half-normal
  g_on_z ~ normal(0, 6.59);
  sd_g ~ normal(0, 3.5);  // half-normal
  L_Omega ~ lkj_corr_cholesky(1);
  // A threshold's prior is on its value at the predictors' means, whatever their origin.
  // Predictors overlap, so a slope's prior is on the slope that it would be without the later ones.
  // what its predictors add to f at their means
  real f_shift = age_bar * f_on_age + f_on_z * z_bar;
  // what its predictors add to g at their means
  real g_shift = age_bar * g_on_age + g_on_z * z_bar;
  tau_ox[1] - f_shift ~ normal(0, 5.6);
  for (i in 2:3) tau_ox[i] - f_shift * lambda_ox[i] ~ normal(0, 5.6);
  tau_om[1] - g_shift ~ normal(0, 5.6);
  for (i in 2:3) tau_om[i] - g_shift * lambda_om[i] ~ normal(0, 5.6);
  tau_item[1] - f_shift * lambda_item[1] ~ normal(0, 5.6);
  tau_item[2] - g_shift * lambda_item[2] ~ normal(0, 5.6);
  f_on_age + 0.019 * f_on_z ~ normal(0, 1.43);
  g_on_age + 0.019 * g_on_z ~ normal(0, 1.43);

  to_vector(z_rows) ~ std_normal();
  for (i in 1:3) ox[i] ~ ordered_probit(lambda_ox[i] * f, tau_ox[i]);
  item[1] ~ bernoulli(Phi(lambda_item[1] * f - tau_item[1]));
  item[2] ~ bernoulli(Phi(lambda_item[2] * g - tau_item[2]));
  for (i in 1:3) om[i] ~ ordered_probit(lambda_om[i] * g, tau_om[i]);
}
generated quantities {
  real cov_f_g = sd_f * sd_g * L_Omega[2, 1];  // f ~~ g
}
