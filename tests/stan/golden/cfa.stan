// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   f ~~ g
// The latent variables are integrated out, which leaves each row multivariate normal, with the mean
// and the covariance matrix that the model implies.
data {
  int<lower=1> N;  // rows
  array[N] vector[6] y;  // each row's x1, x2, x3, m1, m2, m3
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings on g, except for m1
  vector<lower=0>[3] psi_m;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  real<lower=-1, upper=1> rho_f_g;  // the correlation for f ~~ g
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  psi_x ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  nu_m ~ normal([1, 1.98, 2.9], [11.4, 9.94, 13.4]);
  lambda_m_free ~ normal(0, [2.63, 3.54]);
  psi_m ~ normal(0, [2.84, 2.49, 3.35]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  sd_g ~ normal(0, 2.84);  // half-normal
  rho_f_g ~ uniform(-1, 1);

  // Loadings on f, g
  matrix[6, 2] Lambda = [
      [lambda_x[1], 0],  // x1
      [lambda_x[2], 0],  // x2
      [lambda_x[3], 0],  // x3
      [0, lambda_m[1]],  // m1
      [0, lambda_m[2]],  // m2
      [0, lambda_m[3]]];  // m3
  // The covariance matrix of f, g
  matrix[2, 2] Phi = [[square(sd_f), rho_f_g * sd_f * sd_g], [rho_f_g * sd_f * sd_g, square(sd_g)]];
  // The covariance matrix of the observed variables' residuals
  matrix[6, 6] Theta = diag_matrix(square(append_row(psi_x, psi_m)));
  // The covariance matrix that the model implies
  matrix[6, 6] Sigma = Lambda * Phi * Lambda' + Theta;
  vector[6] mu = append_row(nu_x, nu_m);  // the implied means

  y ~ multi_normal(mu, Sigma);
}
generated quantities {
  real cov_f_g = rho_f_g * sd_f * sd_g;  // f ~~ g
}
