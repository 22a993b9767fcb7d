// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   k =~ 1*k1 + k2 + k3
//   f ~~ r*g + r*k
//   g ~~ k
//   x1 ~~ e*x1; x2 ~~ d*x2
//   d == 2*e
//   r > 0.01
// The latent variables are integrated out, which leaves each row multivariate normal, with the mean
// and the covariance matrix that the model implies.
data {
  int<lower=1> N;  // rows
  array[N] vector[9] y;  // each row's x1, x2, x3, m1, m2, m3, k1, k2, k3
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  real<lower=0> sd_e;  // the SD for x1 ~~ x1
  real<lower=0> psi_x3;  // the SD for x3 ~~ x3
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings on g, except for m1
  vector<lower=0>[3] psi_m;  // the items' residual SDs
  vector[3] nu_k;  // the items' intercepts
  vector[2] lambda_k_free;  // the items' loadings on k, except for k1
  vector<lower=0>[3] psi_k;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  real<lower=0> sd_k;
  real<lower=0.01> r;  // f ~~ g, f ~~ k
  real<lower=-1, upper=1> rho_g_k;  // the correlation for g ~~ k
}
transformed parameters {
  real<lower=0> sd_d = sqrt(2 * square(sd_e));  // x2 ~~ x2, set by a constraint
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] psi_x = [sd_e, sd_d, psi_x3]';
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_k = append_row(1, lambda_k_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  sd_e ~ normal(0, 2.98);  // half-normal
  psi_x3 ~ normal(0, 3.54);  // half-normal
  nu_m ~ normal([1, 1.98, 2.9], [11.4, 9.94, 13.4]);
  lambda_m_free ~ normal(0, [2.63, 3.54]);
  psi_m ~ normal(0, [2.84, 2.49, 3.35]);  // half-normal
  nu_k ~ normal([1, 2.03, 3], [11.3, 9.72, 13.4]);
  lambda_k_free ~ normal(0, [2.58, 3.57]);
  psi_k ~ normal(0, [2.82, 2.43, 3.35]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  sd_g ~ normal(0, 2.84);  // half-normal
  sd_k ~ normal(0, 2.82);  // half-normal
  // on the correlation, with its Jacobian
  target += uniform_lpdf(r / sqrt(square(sd_f) * square(sd_g)) | -1, 1)
      - log(sqrt(square(sd_f) * square(sd_g)));
  rho_g_k ~ uniform(-1, 1);

  // This adds nothing, but factorizing the covariance matrix of f, g and k makes Stan reject values
  // for which it is not positive definite.
  target += 0 * sum(cholesky_decompose([[square(sd_f), r, r],
      [r, square(sd_g), rho_g_k * sd_g * sd_k], [r, rho_g_k * sd_g * sd_k, square(sd_k)]]));
  // Loadings on f, g, k
  matrix[9, 3] Lambda = [
      [lambda_x[1], 0, 0],  // x1
      [lambda_x[2], 0, 0],  // x2
      [lambda_x[3], 0, 0],  // x3
      [0, lambda_m[1], 0],  // m1
      [0, lambda_m[2], 0],  // m2
      [0, lambda_m[3], 0],  // m3
      [0, 0, lambda_k[1]],  // k1
      [0, 0, lambda_k[2]],  // k2
      [0, 0, lambda_k[3]]];  // k3
  // The covariance matrix of f, g, k
  matrix[3, 3] Phi = [[square(sd_f), r, r], [r, square(sd_g), rho_g_k * sd_g * sd_k],
      [r, rho_g_k * sd_g * sd_k, square(sd_k)]];
  // The covariance matrix of the observed variables' residuals
  matrix[9, 9] Theta = diag_matrix(square(append_row(append_row(psi_x, psi_m), psi_k)));
  // The covariance matrix that the model implies
  matrix[9, 9] Sigma = Lambda * Phi * Lambda' + Theta;
  vector[9] mu = append_row(append_row(nu_x, nu_m), nu_k);  // the implied means

  y ~ multi_normal(mu, Sigma);
}
generated quantities {
  real cov_g_k = rho_g_k * sd_g * sd_k;  // g ~~ k
  real e_v = square(psi_x[1]);  // x1 ~~ x1
  real d = square(psi_x[2]);  // x2 ~~ x2
}
