// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   f ~ age + z
// Covariates with missing values or a cluster part have normal regressions of their own: z.
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
data {
  int<lower=1> N;  // rows
  vector[N] age;
  int<lower=0> z_n;  // how many values of z were observed
  vector[z_n] z_observed;
  int<lower=0> z_n_missing;
  array[N] int z_order;  // puts the observed and then the missing values in their rows
  int<lower=0> x1_n;  // how many values of x1 were observed
  vector[x1_n] x1_observed;
  array[x1_n] int x1_rows;  // where they are
  int<lower=0> x2_n;  // how many values of x2 were observed
  vector[x2_n] x2_observed;
  array[x2_n] int x2_rows;  // where they are
  int<lower=0> x3_n;  // how many values of x3 were observed
  vector[x3_n] x3_observed;
  array[x3_n] int x3_rows;  // where they are
  real age_bar;  // the mean of age
  real z_bar;  // the mean of z
}
parameters {
  vector[3] nu;  // the items' intercepts
  vector[2] lambda_free;  // the items' loadings, except for x1
  vector<lower=0>[3] psi;  // the items' residual SDs
  real f_on_age;
  real f_on_z;
  real<lower=0> sd_f;
  real intercept_z;
  real z_on_age;
  real<lower=0> sd_z;
  vector[N] f_z;
  vector[z_n_missing] z_missing;
}
transformed parameters {
  vector[3] lambda = append_row(1, lambda_free);  // a fixed loading gives its factor a scale
  vector[N] z = append_row(z_observed, z_missing)[z_order];
  vector[N] f = f_on_age * age + f_on_z * z + sd_f * f_z;
}
model {
  // Priors
  lambda_free ~ normal(0, [2.58, 3.59]);
  psi ~ normal(0, [2.97, 2.55, 3.55]);  // half-normal
  f_on_z ~ normal(0, 5.76);
  sd_f ~ normal(0, 2.97);  // half-normal
  z_on_age ~ normal(0, 1.05);
  sd_z ~ normal(0, 2.58);  // half-normal
  // Priors on sums keep a predictor's origin, and its overlap with others, from mattering. An
  // intercept is taken at the predictors' means, and a slope as if later terms were left out.
  // what its predictors add to f at their means
  real f_shift = age_bar * f_on_age + f_on_z * z_bar;
  nu[1] + f_shift ~ normal(1, 11.9);
  nu[2] + f_shift * lambda[2] ~ normal(2, 10.2);
  nu[3] + f_shift * lambda[3] ~ normal(3, 14.2);
  f_on_age + 0.0131 * f_on_z ~ normal(0, 1.2);
  intercept_z + age_bar * z_on_age ~ normal(-0.1, 10.3);

  // Latent variables
  f_z ~ std_normal();

  // Observed variables
  x1_observed ~ normal((nu[1] + lambda[1] * f)[x1_rows], psi[1]);
  x2_observed ~ normal((nu[2] + lambda[2] * f)[x2_rows], psi[2]);
  x3_observed ~ normal((nu[3] + lambda[3] * f)[x3_rows], psi[3]);
  z ~ normal(intercept_z + z_on_age * age, sd_z);
}
