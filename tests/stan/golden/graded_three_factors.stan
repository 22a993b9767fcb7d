// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   g =~ 1*om1 + om2 + om3 + om4
//   k =~ 1*ok1 + ok2 + ok3 + ok4
//   h =~ 1*y1 + y2 + y3
//   f ~~ g + k + h
//   g ~~ k + h
//   k ~~ h
// Conditional form: each row has latent values of its own, which are sampled too.
// It stands in for the marginal form, whose formula is too long or too slow for this model.
data {
  int<lower=1> N;  // rows
  array[3, N] int<lower=1, upper=4> ox;  // ox1, ox2, ox3
  array[3, N] int<lower=0, upper=1> item;  // ox4, om4, ok4
  array[3, N] int<lower=1, upper=4> om;  // om1, om2, om3
  array[3, N] int<lower=1, upper=4> ok;  // ok1, ok2, ok3
  array[3] vector[N] y;  // y1, y2, y3
}
parameters {
  vector[2] lambda_ox_free;  // the items' loadings on f, except for ox1
  array[3] ordered[3] tau_ox;  // the items' thresholds
  vector[2] lambda_om_free;  // the items' loadings on g, except for om1
  array[3] ordered[3] tau_om;  // the items' thresholds
  vector[2] lambda_ok_free;  // the items' loadings on k, except for ok1
  array[3] ordered[3] tau_ok;  // the items' thresholds
  vector[3] lambda_item;  // the items' loadings on f, g and k
  vector[3] tau_item;  // the items' thresholds
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings on h, except for y1
  vector<lower=0>[3] psi_y;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  real<lower=0> sd_k;
  real<lower=0> sd_h;
  cholesky_factor_corr[4] L_Omega;  // Cholesky factor of the correlations of f, g, k, h
  matrix[N, 4] z;  // non-centred: independent z-scores behind f, g, k and h
}
transformed parameters {
  vector[3] lambda_ox = append_row(1, lambda_ox_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_om = append_row(1, lambda_om_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_ok = append_row(1, lambda_ok_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
  // Cholesky factor of the covariance matrix
  matrix[4, 4] L_Sigma = diag_pre_multiply([sd_f, sd_g, sd_k, sd_h]', L_Omega);
  // If z is standard normal, z * L' has the covariance matrix L * L'.
  matrix[N, 4] deviation = z * L_Sigma';
  vector[N] f = deviation[, 1];  // each row's latent score
  vector[N] g = deviation[, 2];  // each row's latent score
  vector[N] k = deviation[, 3];  // each row's latent score
  vector[N] h = deviation[, 4];  // each row's latent score
}
model {
  // Priors
  lambda_ox_free ~ normal(0, 3);
  for (i in 1:3) tau_ox[i] ~ normal(0, 5.6);
  lambda_om_free ~ normal(0, 3);
  for (i in 1:3) tau_om[i] ~ normal(0, 5.6);
  lambda_ok_free ~ normal(0, 3);
  for (i in 1:3) tau_ok[i] ~ normal(0, 5.6);
  lambda_item ~ normal(0, 3);
  tau_item ~ normal(0, 5.6);
  nu_y ~ normal([0.8, 1.9, 2.9], [12.9, 10.9, 13.9]);
  lambda_y_free ~ normal(0, [2.53, 3.24]);
  psi_y ~ normal(0, [3.23, 2.72, 3.49]);  // half-normal
  sd_f ~ normal(0, 3.5);  // half-normal
  sd_g ~ normal(0, 3.5);  // half-normal
  sd_k ~ normal(0, 3.5);  // half-normal
  sd_h ~ normal(0, 3.23);  // half-normal
  L_Omega ~ lkj_corr_cholesky(1);

  to_vector(z) ~ std_normal();
  for (i in 1:3) ox[i] ~ ordered_probit(lambda_ox[i] * f, tau_ox[i]);
  item[1] ~ bernoulli(Phi(lambda_item[1] * f - tau_item[1]));
  item[2] ~ bernoulli(Phi(lambda_item[2] * g - tau_item[2]));
  item[3] ~ bernoulli(Phi(lambda_item[3] * k - tau_item[3]));
  for (i in 1:3) om[i] ~ ordered_probit(lambda_om[i] * g, tau_om[i]);
  for (i in 1:3) ok[i] ~ ordered_probit(lambda_ok[i] * k, tau_ok[i]);
  for (i in 1:3) y[i] ~ normal(nu_y[i] + lambda_y[i] * h, psi_y[i]);
}
generated quantities {
  // the covariance matrix of f, g, k and h
  matrix[4, 4] Cov_f_g_k = quad_form_diag(tcrossprod(L_Omega), [sd_f, sd_g, sd_k, sd_h]');
}
