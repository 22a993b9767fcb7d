// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   f ~~ g
//   f + g ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
// The groups are, in order: south, north, west.
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  array[G] vector[6] y_mean_all;  // means of x1, x2, x3, m1, m2, m3
  // The covariance matrix (divisor N) is y_root * y_root'.
  array[G] matrix[6, 6] y_root_all;
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings, except for x1
  array[G] vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings, except for m1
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
  vector[3] mean_f = append_row(0, mean_f_free);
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
    vector[6] y_mean = y_mean_all[g];
    matrix[6, 6] y_root = y_root_all[g];

    // Loadings. Columns: f, g
    matrix[6, 2] Lambda = [
        [lambda_x[1], 0],  // x1
        [lambda_x[2], 0],  // x2
        [lambda_x[3], 0],  // x3
        [0, lambda_m[1]],  // m1
        [0, lambda_m[2]],  // m2
        [0, lambda_m[3]]];  // m3
    // Cholesky factor for f and g
    matrix[2, 2] L_Phi = diag_pre_multiply([sd_f[g], sd_g[g]]',
        cholesky_decompose([[1, rho_f_g[g]], [rho_f_g[g], 1]]));
    // the implied covariance
    matrix[6, 6] Sigma = add_diag(tcrossprod(Lambda * L_Phi),
        square(append_row(psi_x[g], psi_m[g])));
    vector[6] mu = append_row(nu_x, nu_m) + Lambda * [mean_f[g], mean_g[g]]';

    // The normal likelihood of all rows, from their mean and covariance
    vector[6] residual_mean = y_mean - mu;
    matrix[6, 6] L = cholesky_decompose(Sigma);
    target += -N * sum(log(diagonal(L)))
        - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(y_root, residual_mean))));
  }
}
generated quantities {
  array[G] real cov_f_g;  // f ~~ g
  for (g in 1:G) cov_f_g[g] = rho_f_g[g] * sd_f[g] * sd_g[g];
}
