// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1
//   h =~ 2*y1
//   h ~ f + g
//   f ~~ g
//   m1 ~~ 0*m1; y1 ~~ 0*y1
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> N;  // rows
  vector[5] y_mean;  // means of x1, x2, x3, m1, y1
  // The covariance matrix (divisor N) is y_root * y_root'.
  matrix[5, 5] y_root;
}
parameters {
  vector[5] nu;  // the items' intercepts
  vector[2] lambda_free;  // the items' loadings, except for x1, m1 and y1
  vector<lower=0>[3] psi_free;  // the items' residual SDs, except for m1 and y1
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  real h_on_f;
  real h_on_g;
  real<lower=0> sd_h;
  real<lower=-1, upper=1> rho_f_g;  // the correlation for f ~~ g
}
transformed parameters {
  // a fixed loading gives its factor a scale
  vector[5] lambda = [1, lambda_free[1], lambda_free[2], 1, 2]';
  vector[5] psi = [psi_free[1], psi_free[2], psi_free[3], 0, 0]';
}
model {
  // Priors
  nu ~ normal([1, 2, 3, 1, 0.8], [11.9, 10.3, 14.2, 11.4, 12.9]);
  lambda_free ~ normal(0, [2.58, 3.56]);
  psi_free ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  sd_g ~ normal(0, 2.84);  // half-normal
  h_on_f ~ normal(0, 2.7);
  h_on_g ~ normal(0, 2.84);
  sd_h ~ normal(0, 1.61);  // half-normal
  rho_f_g ~ uniform(-1, 1);

  // Loadings. Columns: f, g, h
  matrix[5, 3] Lambda = [
      [lambda[1], 0, 0],  // x1
      [lambda[2], 0, 0],  // x2
      [lambda[3], 0, 0],  // x3
      [0, lambda[4], 0],  // m1
      [0, 0, lambda[5]]];  // y1
  // Paths. Columns: f, g, h
  matrix[3, 3] B = [
      [0, 0, 0],  // f
      [0, 0, 0],  // g
      [h_on_f, h_on_g, 0]];  // h
  matrix[5, 3] total = Lambda / (identity_matrix(3) - B);  // total effects
  matrix[3, 3] L_Phi = diag_matrix([0, 0, sd_h]');  // Cholesky factor for f, g and h
  // f, g
  L_Phi[1:2, 1:2] = diag_pre_multiply([sd_f, sd_g]',
      cholesky_decompose([[1, rho_f_g], [rho_f_g, 1]]));
  // the implied covariance
  matrix[5, 5] Sigma = add_diag(tcrossprod(total * L_Phi), square([psi[1], psi[2], psi[3], 0, 0]'));
  vector[5] mu = nu;

  // The normal likelihood of all rows, from their mean and covariance
  vector[5] residual_mean = y_mean - mu;
  matrix[5, 5] L = cholesky_decompose(Sigma);
  target += -N * sum(log(diagonal(L)))
      - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(y_root, residual_mean))));
}
generated quantities {
  real cov_f_g = rho_f_g * sd_f * sd_g;  // f ~~ g
}
