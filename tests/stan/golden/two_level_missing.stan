// Written by semstan for this model:
//   level: within
//     h =~ 1*y1 + y2 + y3
//     h ~ z
//   level: between
//     h =~ 1*y1 + y2 + y3
//     w1 ~ h
//     y1 ~~ y1; y2 ~~ y2; y3 ~~ y3; w1 ~~ w1
//     h ~~ h
// The latent variables of both levels are integrated out, which leaves all the values observed in a
// cluster multivariate normal. Two values covary by their variables' entry of Sigma_between, and if
// they are of one row also by that of Sigma_within.
data {
  int<lower=0> M;  // observed values, sorted by cluster
  vector[M] y;
  array[M] int variable;  // what each is a value of: 1 for y1, 2 for y2, 3 for y3, 4 for w1
  array[M] int row_number;  // its row, counted within its cluster
  vector[M] x;  // that row's z
  int<lower=0> J;  // clusters
  array[J] int cluster_from;  // each cluster's first value
  array[J] int cluster_to;  // and its last
  real z_bar;  // the mean of z
}
parameters {
  vector[2] lambda_within_free;  // the items' loadings on h, except for y1
  vector<lower=0>[3] psi_within;  // the items' residual SDs
  vector[3] nu;  // the items' intercepts
  vector[2] lambda_between_free;  // the items' loadings on h, except for y1
  vector<lower=0>[3] psi_between;  // the items' residual SDs
  real h_within_on_z;
  real<lower=0> sd_h_within;
  real<lower=0> sd_h_between;
  real intercept_w1;
  real w1_on_h;
  real<lower=0> sd_w1;
}
transformed parameters {
  // a fixed loading gives its factor a scale
  vector[3] lambda_within = append_row(1, lambda_within_free);
  // a fixed loading gives its factor a scale
  vector[3] lambda_between = append_row(1, lambda_between_free);
}
model {
  // Priors
  lambda_within_free ~ normal(0, [2.58, 3.19]);
  psi_within ~ normal(0, [3.22, 2.76, 3.42]);  // half-normal
  lambda_between_free ~ normal(0, [2.58, 3.19]);
  psi_between ~ normal(0, [3.22, 2.76, 3.42]);  // half-normal
  h_within_on_z ~ normal(0, 6.16);
  sd_h_within ~ normal(0, 3.22);  // half-normal
  sd_h_between ~ normal(0, 3.22);  // half-normal
  intercept_w1 ~ normal(-0.45, 6.62);
  w1_on_h ~ normal(0, 2.57);
  sd_w1 ~ normal(0, 1.66);  // half-normal
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  nu[1] + h_within_on_z * z_bar ~ normal(0.7, 12.9);
  nu[2] + h_within_on_z * lambda_within[2] * z_bar ~ normal(1.9, 11);
  nu[3] + h_within_on_z * lambda_within[3] * z_bar ~ normal(2.9, 13.7);

  // Within clusters, where the clusters' own variables have zeros
  // Loadings on h
  vector[4] Lambda_within = [lambda_within[1], lambda_within[2], lambda_within[3], 0]';
  // The covariance matrix of the observed variables' residuals
  matrix[4, 4] Theta_within = diag_matrix(square([psi_within[1], psi_within[2], psi_within[3],
      0]'));
  // The covariance matrix that the model implies
  matrix[4, 4] Sigma_within = square(sd_h_within) * Lambda_within * Lambda_within' + Theta_within;
  // The slopes of h on z, and those that they imply for the observed variables
  real Gamma_within = h_within_on_z;
  vector[4] Pi_within = Lambda_within * Gamma_within;

  // Between clusters
  // Loadings on h
  vector[4] Lambda_between = [lambda_between[1], lambda_between[2], lambda_between[3], w1_on_h]';
  // The covariance matrix that the model implies: what h explains, plus the residual variances
  matrix[4, 4] Sigma_between = square(sd_h_between) * Lambda_between * Lambda_between'
      + diag_matrix(square([psi_between[1], psi_between[2], psi_between[3], sd_w1]'));
  vector[4] mu_between = [nu[1], nu[2], nu[3], intercept_w1]';  // the implied means

  vector[M] expected = mu_between[variable] + Pi_within[variable] .* x;
  for (j in 1:J) {
    int first = cluster_from[j];
    int last = cluster_to[j];
    int n = last - first + 1;
    array[n] int v = variable[first:last];
    array[n] int r = row_number[first:last];
    matrix[n, n] same_row = identity_matrix(r[n])[r, r];  // 1 for two values of one row, else 0
    y[first:last] ~ multi_normal(expected[first:last],
        Sigma_between[v, v] + same_row .* Sigma_within[v, v]);
  }
}
