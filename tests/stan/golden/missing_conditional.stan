// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   f ~ age + z
// Covariates with missing values or a cluster part have normal regressions of their own: z.
// Conditional form: each row has latent values of its own, which are sampled too.
data {
  int<lower=1> N;  // rows
  vector[N] age;
  vector[N] z_given;  // with 0 in place of a missing value
  int<lower=0> z_n_missing;
  array[z_n_missing] int<lower=1> z_missing_rows;
  array[3] vector[N] x;  // x1, x2, x3; a placeholder stands for each missing value
  array[3] int<lower=0> x_n;  // how many values of each item were observed
  array[3, N] int<lower=0> x_rows;  // for each item, where they are, padded with zeros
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
  vector[N] f_z;  // non-centred: f is computed from these z-scores
  vector[z_n_missing] z_missing;  // parameters, since other variables need z in every row
}
transformed parameters {
  vector[3] lambda = append_row(1, lambda_free);  // a fixed loading gives its factor a scale
  vector[N] z = z_given;
  z[z_missing_rows] = z_missing;
  vector[N] f = f_on_age * age + f_on_z * z + sd_f * f_z;  // each row's latent score
}
model {
  // Priors
  lambda_free ~ normal(0, [2.58, 3.59]);
  psi ~ normal(0, [2.97, 2.55, 3.55]);  // half-normal
  f_on_z ~ normal(0, 5.76);
  sd_f ~ normal(0, 2.97);  // half-normal
  z_on_age ~ normal(0, 1.05);
  sd_z ~ normal(0, 2.58);  // half-normal
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  // Predictors overlap, so a slope's prior is on the slope that it would be without the later ones.
  // what its predictors add to f at their means
  real f_shift = age_bar * f_on_age + f_on_z * z_bar;
  nu[1] + f_shift ~ normal(1, 11.9);
  nu[2] + f_shift * lambda[2] ~ normal(2, 10.2);
  nu[3] + f_shift * lambda[3] ~ normal(3, 14.2);
  f_on_age + 0.0131 * f_on_z ~ normal(0, 1.2);
  intercept_z + age_bar * z_on_age ~ normal(-0.1, 10.3);

  f_z ~ std_normal();
  for (i in 1:3) {
    array[x_n[i]] int seen = x_rows[i, 1:x_n[i]];  // missing values are left out
    x[i, seen] ~ normal(nu[i] + lambda[i] * f[seen], psi[i]);
  }
  z ~ normal(intercept_z + z_on_age * age, sd_z);
}
