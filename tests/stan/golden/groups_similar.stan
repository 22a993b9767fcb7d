// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   f ~ c(0, NA, NA)*1
//   # loadings similar across groups (SD 0.1)
//   # intercepts similar across groups (SD 0.1)
// The groups are, in order: south, north, west.
// The latent variables are integrated out, which leaves each row multivariate normal, with the mean
// and the covariance matrix that the model implies.
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  array[sum(N_by_group)] vector[3] y_all;  // each row's x1, x2, x3
  // Where each group's values begin and end
  array[G] int first_row;
  array[G] int last_row;
}
parameters {
  array[G] vector[3] nu;  // the items' intercepts
  array[G] vector[2] lambda_free;  // the items' loadings, except for x1
  array[G] vector<lower=0>[3] psi;  // the items' residual SDs
  vector[2] mean_f_free;  // f ~1
  vector<lower=0>[G] sd_f;
}
transformed parameters {
  array[G] vector[3] lambda;  // all loadings; a fixed loading gives its factor a scale
  for (g in 1:G) lambda[g] = append_row(1, lambda_free[g]);
  // by group; a fixed one is the origin for the others
  vector[3] mean_f = append_row(0, mean_f_free);
}
model {
  // Priors
  for (g in 1:3) nu[g] ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  for (g in 1:3) lambda_free[g] ~ normal(0, [2.58, 3.56]);
  for (g in 1:3) psi[g] ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  mean_f_free ~ normal(0, [11.9, 12]);
  sd_f ~ normal(0, 2.98);  // half-normal
  // Approximate invariance: each group's value lies near the groups' mean. The difference between
  // two groups has sqrt(2) times the SD of one, which is why that divides.
  [lambda_free[1][1], lambda_free[2][1],
      lambda_free[3][1]]' ~ normal(mean([lambda_free[1][1], lambda_free[2][1], lambda_free[3][1]]'),
      0.1 / sqrt2());
  [lambda_free[1][2], lambda_free[2][2],
      lambda_free[3][2]]' ~ normal(mean([lambda_free[1][2], lambda_free[2][2], lambda_free[3][2]]'),
      0.1 / sqrt2());
  [nu[1][1], nu[2][1], nu[3][1]]' ~ normal(mean([nu[1][1], nu[2][1], nu[3][1]]'), 0.1 / sqrt2());
  [nu[1][2], nu[2][2], nu[3][2]]' ~ normal(mean([nu[1][2], nu[2][2], nu[3][2]]'), 0.1 / sqrt2());
  [nu[1][3], nu[2][3], nu[3][3]]' ~ normal(mean([nu[1][3], nu[2][3], nu[3][3]]'), 0.1 / sqrt2());

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    int N = N_by_group[g];
    array[N] vector[3] y = y_all[first_row[g]:last_row[g]];

    // Loadings on f
    vector[3] Lambda = lambda[g];
    // The covariance matrix that the model implies: what f explains, plus the residual variances
    matrix[3, 3] Sigma = square(sd_f[g]) * Lambda * Lambda' + diag_matrix(square(psi[g]));
    vector[3] mu = nu[g] + Lambda * mean_f[g];  // the implied means

    y ~ multi_normal(mu, Sigma);
  }
}
