// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   f ~~ 1*f
// The data fit equally well if f changes sign, with its loadings and slopes. Start all chains on
// one side, or reflect the draws afterwards, as semstan does.
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
functions {
  // Vectors of one length, end to end
  vector stacked(array[] vector parts) {
    int n = rows(parts[1]);
    vector[size(parts) * n] whole;
    for (i in 1:size(parts)) {
      whole[((i - 1) * n + 1):(i * n)] = parts[i];
    }
    return whole;
  }
}
data {
  int<lower=1> N;  // rows
  array[N] int ox1;
  int<lower=0> ox2_n;  // how many values of ox2 were observed
  array[ox2_n] int ox2_observed;
  array[ox2_n] int ox2_rows;  // where they are
  array[N] int ox3;
  array[N] int ox4;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_prior_sd;
  vector[9] tau_prior_sd;
  vector[1] tau_2_prior_sd;
}
parameters {
  vector[4] lambda;  // Loadings: [1] f =~ ox1, [2] f =~ ox2, [3] f =~ ox3, [4] f =~ ox4
  // Thresholds: [1] ox1 | t1, [2] ox1 | t2, [3] ox1 | t3, [4] ox2 | t1, [5] ox2 | t2, [6] ox2 | t3,
  // [7] ox3 | t1, [8] ox3 | t2, [9] ox3 | t3
  array[3] ordered[3] tau_ordered;
  vector[1] tau_2;  // Thresholds: [1] ox4 | t1
  vector[N] f;
}
transformed parameters {
  vector[9] tau = stacked(tau_ordered);
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  tau ~ normal(0, tau_prior_sd);
  tau_2 ~ normal(0, tau_2_prior_sd);

  // Latent variables
  f ~ normal(0, 1);

  // Observed variables
  ox1 ~ ordered_probit(lambda[1] * f, tau[1:3]);
  ox2_observed ~ ordered_probit((lambda[2] * f)[ox2_rows], tau[4:6]);
  ox3 ~ ordered_probit(lambda[3] * f, tau[7:9]);
  ox4 ~ ordered_probit(lambda[4] * f, tau_2);
}
