// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   f ~ age + z
// Covariates with missing values or a cluster part have normal regressions of their own: z.
// The latent variables are integrated out, which leaves each row multivariate normal, with the mean
// and the covariance matrix that the model implies.
data {
  int<lower=1> N;  // rows
  array[N] vector[4] y;  // each row's x1, x2, x3, z, with 0 for a missing value
  vector[N] x;  // the predictor age
  int<lower=0> P;  // missingness patterns, by which the rows are sorted
  array[P] int pattern_from;  // each pattern's first row
  array[P] int pattern_to;  // and its last
  array[P] int n_observed;  // how many variables it has
  array[P, 4] int observed;  // which those are, and then zeros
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
}
transformed parameters {
  vector[3] lambda = append_row(1, lambda_free);  // a fixed loading gives its factor a scale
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

  // Loadings on z, f. z stands for itself, with a loading of 1.
  matrix[4, 2] Lambda = [
      [0, lambda[1]],  // x1
      [0, lambda[2]],  // x2
      [0, lambda[3]],  // x3
      [1, 0]];  // z
  // Regression slopes: a row for each outcome, and a column for each of z, f
  matrix[2, 2] B = [
      [0, 0],  // z
      [f_on_z, 0]];  // f
  // The total effects of their residuals, along all paths
  matrix[4, 2] total = Lambda * inverse(identity_matrix(2) - B);
  // The covariance matrix of the residuals of z, f
  matrix[2, 2] Phi = diag_matrix(square([sd_z, sd_f]'));
  // The covariance matrix of the observed variables' residuals; 0 for z, whose variance is in Phi
  matrix[4, 4] Theta = diag_matrix(square([psi[1], psi[2], psi[3], 0]'));
  // The covariance matrix that the model implies
  matrix[4, 4] Sigma = total * Phi * total' + Theta;
  vector[4] mu = [nu[1], nu[2], nu[3], 0]' + total * [intercept_z, 0]';  // the implied intercepts
  // The slopes of z, f on age, and those that they imply for the observed variables
  vector[2] Gamma = [z_on_age, f_on_age]';
  vector[4] Pi = total * Gamma;
  array[N] vector[4] expected;
  for (n in 1:N) expected[n] = mu + Pi * x[n];

  // A row has the density of the values that it has: the others drop out of the mean and of Sigma.
  for (k in 1:P) {
    int first = pattern_from[k];
    int last = pattern_to[k];
    array[n_observed[k]] int has = observed[k, 1:n_observed[k]];
    y[first:last, has] ~ multi_normal(expected[first:last, has], Sigma[has, has]);
  }
}
