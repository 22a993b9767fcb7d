// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + age
//   x1 ~~ y1
//   f + h ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
// The groups are, in order: south, north, west.
// The latent variables are integrated out, which leaves each row multivariate normal, with the mean
// and the covariance matrix that the model implies.
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  // each row's x1, x2, x3, y1, y2, y3, with 0 for a missing value
  array[sum(N_by_group)] vector[6] y_all;
  vector[sum(N_by_group)] x_all;  // the predictor age
  array[G] int<lower=0> P_by_group;  // missingness patterns, by which the rows are sorted
  array[sum(P_by_group)] int pattern_from_all;  // each pattern's first row
  array[sum(P_by_group)] int pattern_to_all;  // and its last
  array[sum(P_by_group)] int n_observed_all;  // how many variables it has
  array[sum(P_by_group), 6] int observed_all;  // which those are, and then zeros
  // Where each group's values begin and end
  array[G] int first_row;
  array[G] int last_row;
  array[G] int P_from;
  array[G] int P_to;
  array[G] real age_bar;  // the mean of age
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  array[G] vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings on h, except for y1
  array[G] vector<lower=0>[3] psi_y;  // the items' residual SDs
  vector[2] mean_f_free;  // f ~1
  vector<lower=0>[G] sd_f;
  vector[2] intercept_h_free;  // h ~1
  vector[G] h_on_f;
  vector[G] h_on_age;
  vector<lower=0>[G] sd_h;
  vector<lower=-1, upper=1>[G] rho_x1_y1;  // the correlation for x1 ~~ y1
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
  // by group; a fixed one is the origin for the others
  vector[3] mean_f = append_row(0, mean_f_free);
  // by group; a fixed one is the origin for the others
  vector[3] intercept_h = append_row(0, intercept_h_free);
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.59, 3.58]);
  for (g in 1:3) psi_x[g] ~ normal(0, [2.97, 2.57, 3.54]);  // half-normal
  lambda_y_free ~ normal(0, [2.57, 3.24]);
  for (g in 1:3) psi_y[g] ~ normal(0, [3.23, 2.76, 3.49]);  // half-normal
  mean_f_free ~ normal(0, 11.9);
  sd_f ~ normal(0, 2.97);  // half-normal
  h_on_f ~ normal(0, 5.43);
  h_on_age ~ normal(0, [1.19, 1.37, 1.44]);
  sd_h ~ normal(0, 3.23);  // half-normal
  rho_x1_y1 ~ uniform(-1, 1);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  nu_y[1] + age_bar[1] * h_on_age[1] ~ normal(0.8, 12.9);
  nu_y[2] + age_bar[1] * h_on_age[1] * lambda_y[2] ~ normal(1.9, 11);
  nu_y[3] + age_bar[1] * h_on_age[1] * lambda_y[3] ~ normal(2.9, 13.9);
  intercept_h_free[1] + age_bar[2] * h_on_age[2] - age_bar[1] * h_on_age[1] ~ normal(0, 13.1);
  intercept_h_free[2] + age_bar[3] * h_on_age[3] - age_bar[1] * h_on_age[1] ~ normal(0, 12.9);

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    int N = N_by_group[g];
    array[N] vector[6] y = y_all[first_row[g]:last_row[g]];
    vector[N] x = x_all[first_row[g]:last_row[g]];
    int P = P_by_group[g];
    array[P] int pattern_from = pattern_from_all[P_from[g]:P_to[g]];
    array[P] int pattern_to = pattern_to_all[P_from[g]:P_to[g]];
    array[P] int n_observed = n_observed_all[P_from[g]:P_to[g]];
    array[P, 6] int observed = observed_all[P_from[g]:P_to[g]];

    // Loadings on f, h
    matrix[6, 2] Lambda = [
        [lambda_x[1], 0],  // x1
        [lambda_x[2], 0],  // x2
        [lambda_x[3], 0],  // x3
        [0, lambda_y[1]],  // y1
        [0, lambda_y[2]],  // y2
        [0, lambda_y[3]]];  // y3
    // Regression slopes: a row for each outcome, and a column for each of f, h
    matrix[2, 2] B = [
        [0, 0],  // f
        [h_on_f[g], 0]];  // h
    // The total effects of their residuals, along all paths
    matrix[6, 2] total = Lambda * inverse(identity_matrix(2) - B);
    // The covariance matrix of the residuals of f, h
    matrix[2, 2] Phi = diag_matrix(square([sd_f[g], sd_h[g]]'));
    // The covariance matrix of the observed variables' residuals
    matrix[6, 6] Theta = diag_matrix(square(append_row(psi_x[g], psi_y[g])));
    // x1 and y1 covary
    Theta[{1, 4}, {1, 4}] = [[square(psi_x[g][1]), psi_x[g][1] * psi_y[g][1] * rho_x1_y1[g]],
        [psi_x[g][1] * psi_y[g][1] * rho_x1_y1[g], square(psi_y[g][1])]];
    // The covariance matrix that the model implies
    matrix[6, 6] Sigma = total * Phi * total' + Theta;
    // the implied intercepts
    vector[6] mu = append_row(nu_x, nu_y) + total * [mean_f[g], intercept_h[g]]';
    // The slopes of f, h on age, and those that they imply for the observed variables
    vector[2] Gamma = [0, h_on_age[g]]';
    vector[6] Pi = total * Gamma;
    array[N] vector[6] expected;
    for (n in 1:N) expected[n] = mu + Pi * x[n];

    // A row has the density of the values that it has: the others drop out of the mean and of
    // Sigma.
    for (k in 1:P) {
      int first = pattern_from[k];
      int last = pattern_to[k];
      array[n_observed[k]] int has = observed[k, 1:n_observed[k]];
      y[first:last, has] ~ multi_normal(expected[first:last, has], Sigma[has, has]);
    }
  }
}
generated quantities {
  array[G] real cov_x1_y1;  // x1 ~~ y1
  for (g in 1:G) cov_x1_y1[g] = psi_x[g][1] * psi_y[g][1] * rho_x1_y1[g];
}
