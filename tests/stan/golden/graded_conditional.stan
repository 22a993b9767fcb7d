// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   f ~~ 1*f
// The data fit equally well if f changes sign, with its loadings and slopes. Start all chains on
// one side, or reflect the draws afterwards, as semstan does.
// Conditional form: each row has latent values of its own, which are sampled too.
data {
  int<lower=1> N;  // rows
  // ox1, ox2, ox3; a placeholder stands for each missing value
  array[3, N] int<lower=1, upper=4> ox;
  array[3] int<lower=0> ox_n;  // how many values of each item were observed
  array[3, N] int<lower=0> ox_rows;  // for each item, where they are, padded with zeros
  array[N] int<lower=0, upper=1> ox4;
}
parameters {
  vector[3] lambda;  // the items' loadings
  array[3] ordered[3] tau;  // the items' thresholds
  real ox4_on_f;
  real tau_ox4;  // a threshold of ox4
  vector[N] f;  // each row's latent score
}
model {
  // Priors
  lambda ~ normal(0, 4.2);
  for (i in 1:3) tau[i] ~ normal(0, 5.6);
  ox4_on_f ~ normal(0, 4.2);
  tau_ox4 ~ normal(0, 5.6);

  f ~ normal(0, 1);
  for (i in 1:3) {
    array[ox_n[i]] int seen = ox_rows[i, 1:ox_n[i]];  // missing values are left out
    ox[i, seen] ~ ordered_probit(lambda[i] * f[seen], tau[i]);
  }
  ox4 ~ bernoulli(Phi(ox4_on_f * f - tau_ox4));
}
