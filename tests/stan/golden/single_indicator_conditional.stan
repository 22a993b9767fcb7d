// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1
//   h =~ 2*y1
//   h ~ f + g
//   f ~~ g
//   m1 ~~ 0*m1; y1 ~~ 0*y1
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
functions {
  // Each row of `residuals` is multivariate normal with mean 0 and covariance root * root'
  real normal_rows_lpdf(matrix residuals, matrix root) {
    return -rows(residuals) * sum(log(diagonal(root)))
        - 0.5 * sum(square(mdivide_left_tri_low(root, residuals')));
  }
}
data {
  int<lower=1> N;  // rows
  vector[N] x1;
  vector[N] x2;
  vector[N] x3;
  vector[N] m1;
  vector[N] y1;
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
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  vector[N] f;
}
transformed parameters {
  // a fixed loading gives its factor a scale
  vector[5] lambda = [1, lambda_free[1], lambda_free[2], 1, 2]';
  vector[5] psi = [psi_free[1], psi_free[2], psi_free[3], 0, 0]';
  vector[N] g = (m1 - nu[4]) / lambda[4];  // no residual in the equation of m1
  vector[N] h = (y1 - nu[5]) / lambda[5];  // no residual in the equation of y1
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
  L_Omega ~ lkj_corr_cholesky(1);

  // Latent variables
  // f and g
  target += normal_rows_lpdf(append_col(f, g) | diag_pre_multiply([sd_f, sd_g]', L_Omega));
  h ~ normal(h_on_f * f + h_on_g * g, sd_h);

  // Observed variables
  x1 ~ normal(nu[1] + lambda[1] * f, psi[1]);
  x2 ~ normal(nu[2] + lambda[2] * f, psi[2]);
  x3 ~ normal(nu[3] + lambda[3] * f, psi[3]);

  // Jacobians
  target += -N * log(abs(lambda[4]));  // for computing g from the data
  target += -N * log(abs(lambda[5]));  // for computing h from the data
}
generated quantities {
  real cov_f_g = sd_f * sd_g * L_Omega[2, 1];  // f ~~ g
}
