// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   g =~ NA*om1 + om2 + om3 + om4
//   all =~ NA*ox1 + ox2 + ox3 + ox4 + om1 + om2 + om3 + om4 + ok1 + ok2
//   f ~~ 0*g + 0*all
//   g ~~ 0*all
//   f ~~ 1*f; g ~~ 1*g; all ~~ 1*all
// The data fit equally well if f, g or all changes sign, with its loadings and slopes. Start all
// chains on one side, or reflect the draws afterwards, as semstan does.
// Conditional form: each row has latent values of its own, which are sampled too.
// It stands in for the marginal form, whose formula is too long or too slow for this model.
data {
  int<lower=1> N;  // rows
  array[3, N] int<lower=1, upper=4> ox;  // ox1, ox2, ox3
  array[2, N] int<lower=0, upper=1> item;  // ox4, om4
  array[3, N] int<lower=1, upper=4> om;  // om1, om2, om3
  array[2, N] int<lower=1, upper=4> ok;  // ok1, ok2
}
parameters {
  vector[3] lambda_f_ox;  // the items' loadings on f
  vector[3] lambda_all_ox;  // the items' loadings on all
  array[3] ordered[3] tau_ox;  // the items' thresholds
  vector[3] lambda_g_om;  // the items' loadings on g
  vector[3] lambda_all_om;  // the items' loadings on all
  array[3] ordered[3] tau_om;  // the items' thresholds
  vector[2] lambda_ok;  // the items' loadings on all
  array[2] ordered[3] tau_ok;  // the items' thresholds
  vector[2] lambda_item;  // the items' loadings on f and all
  vector[2] lambda_2_item;  // the items' loadings on all and g
  vector[2] tau_item;  // the items' thresholds
  vector[N] f;  // each row's latent score
  vector[N] g;  // each row's latent score
  vector[N] all;  // each row's latent score
}
model {
  // Priors
  lambda_f_ox ~ normal(0, 4.2);
  lambda_all_ox ~ normal(0, 4.2);
  for (i in 1:3) tau_ox[i] ~ normal(0, 5.6);
  lambda_g_om ~ normal(0, 4.2);
  lambda_all_om ~ normal(0, 4.2);
  for (i in 1:3) tau_om[i] ~ normal(0, 5.6);
  lambda_ok ~ normal(0, 4.2);
  for (i in 1:2) tau_ok[i] ~ normal(0, 5.6);
  lambda_item ~ normal(0, 4.2);
  lambda_2_item ~ normal(0, 4.2);
  tau_item ~ normal(0, 5.6);

  // Latent variables
  f ~ normal(0, 1);
  g ~ normal(0, 1);
  all ~ normal(0, 1);

  // Observed variables
  for (i in 1:3) ox[i] ~ ordered_probit(lambda_f_ox[i] * f + lambda_all_ox[i] * all, tau_ox[i]);
  item[1] ~ bernoulli(Phi(lambda_item[1] * f + lambda_2_item[1] * all - tau_item[1]));
  item[2] ~ bernoulli(Phi(lambda_2_item[2] * g + lambda_item[2] * all - tau_item[2]));
  for (i in 1:3) om[i] ~ ordered_probit(lambda_g_om[i] * g + lambda_all_om[i] * all, tau_om[i]);
  for (i in 1:2) ok[i] ~ ordered_probit(lambda_ok[i] * all, tau_ok[i]);
}
