// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   f ~~ g
//   f + g ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
// The groups are, in order: south, north, west.
// The latent variables are integrated out, which leaves each row multivariate normal, with the mean
// and the covariance matrix that the model implies.
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  array[sum(N_by_group)] vector[6] y_all;  // each row's x1, x2, x3, m1, m2, m3
  // Where each group's values begin and end
  array[G] int first_row;
  array[G] int last_row;
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  array[G] vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings on g, except for m1
  array[G] vector<lower=0>[3] psi_m;  // the items' residual SDs
  vector[2] mean_f_free;  // f ~1
  vector<lower=0>[G] sd_f;
  vector[2] mean_g_free;  // g ~1
  vector<lower=0>[G] sd_g;
  vector<lower=-1, upper=1>[G] rho_f_g;  // the correlation for f ~~ g
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  // by group; a fixed one is the origin for the others
  vector[3] mean_f = append_row(0, mean_f_free);
  // by group; a fixed one is the origin for the others
  vector[3] mean_g = append_row(0, mean_g_free);
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  for (g in 1:3) psi_x[g] ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  nu_m ~ normal([1, 1.98, 2.9], [11.4, 9.94, 13.4]);
  lambda_m_free ~ normal(0, [2.63, 3.54]);
  for (g in 1:3) psi_m[g] ~ normal(0, [2.84, 2.49, 3.35]);  // half-normal
  mean_f_free ~ normal(0, [11.9, 12]);
  sd_f ~ normal(0, 2.98);  // half-normal
  mean_g_free ~ normal(0, 11.4);
  sd_g ~ normal(0, 2.84);  // half-normal
  rho_f_g ~ uniform(-1, 1);

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    int N = N_by_group[g];
    array[N] vector[6] y = y_all[first_row[g]:last_row[g]];

    // Loadings on f, g
    matrix[6, 2] Lambda = [
        [lambda_x[1], 0],  // x1
        [lambda_x[2], 0],  // x2
        [lambda_x[3], 0],  // x3
        [0, lambda_m[1]],  // m1
        [0, lambda_m[2]],  // m2
        [0, lambda_m[3]]];  // m3
    // The covariance matrix of f, g
    matrix[2, 2] Phi = [[square(sd_f[g]), rho_f_g[g] * sd_f[g] * sd_g[g]],
        [rho_f_g[g] * sd_f[g] * sd_g[g], square(sd_g[g])]];
    // The covariance matrix of the observed variables' residuals
    matrix[6, 6] Theta = diag_matrix(square(append_row(psi_x[g], psi_m[g])));
    // The covariance matrix that the model implies
    matrix[6, 6] Sigma = Lambda * Phi * Lambda' + Theta;
    vector[6] mu = append_row(nu_x, nu_m) + Lambda * [mean_f[g], mean_g[g]]';  // the implied means

    y ~ multi_normal(mu, Sigma);
  }
}
generated quantities {
  array[G] real cov_f_g;  // f ~~ g
  for (g in 1:G) cov_f_g[g] = rho_f_g[g] * sd_f[g] * sd_g[g];
}
