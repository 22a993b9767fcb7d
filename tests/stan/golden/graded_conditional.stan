// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   f ~~ 1*f
// The data fit equally well if f changes sign, with its loadings and slopes. Start all chains on
// one side, or reflect the draws afterwards, as semstan does.
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
data {
  int<lower=1> N;  // rows
  array[N] int ox1;
  int<lower=0> ox2_n;  // how many values of ox2 were observed
  array[ox2_n] int ox2_observed;
  array[ox2_n] int ox2_rows;  // where they are
  array[N] int ox3;
  array[N] int ox4;
}
parameters {
  vector[3] lambda;  // the items' loadings
  array[3] ordered[3] tau;  // the items' thresholds
  real ox4_on_f;
  real tau_ox4;  // a threshold of ox4
  vector[N] f;
}
model {
  // Priors
  lambda ~ normal(0, 4.2);
  for (i in 1:3) tau[i] ~ normal(0, 5.6);
  ox4_on_f ~ normal(0, 4.2);
  tau_ox4 ~ normal(0, 5.6);

  // Latent variables
  f ~ normal(0, 1);

  // Observed variables
  ox1 ~ ordered_probit(lambda[1] * f, tau[1]);
  ox2_observed ~ ordered_probit((lambda[2] * f)[ox2_rows], tau[2]);
  ox3 ~ ordered_probit(lambda[3] * f, tau[3]);
  ox4 ~ ordered_probit(ox4_on_f * f, [tau_ox4]');
}
