// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1
//   h =~ 2*y1
//   h ~ f + g
//   f ~~ g
//   m1 ~~ 0*m1; y1 ~~ 0*y1
// The latent variables are integrated out, which leaves each row multivariate normal, with the mean
// and the covariance matrix that the model implies.
data {
  int<lower=1> N;  // rows
  array[N] vector[5] y;  // each row's x1, x2, x3, m1, y1
}
parameters {
  vector[5] nu;  // the items' intercepts
  vector[2] lambda_free;  // the items' loadings on f, except for x1, m1 and y1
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

  // Loadings on f, g, h
  matrix[5, 3] Lambda = [
      [lambda[1], 0, 0],  // x1
      [lambda[2], 0, 0],  // x2
      [lambda[3], 0, 0],  // x3
      [0, lambda[4], 0],  // m1
      [0, 0, lambda[5]]];  // y1
  // Regression slopes: a row for each outcome, and a column for each of f, g, h
  matrix[3, 3] B = [
      [0, 0, 0],  // f
      [0, 0, 0],  // g
      [h_on_f, h_on_g, 0]];  // h
  // The total effects of their residuals, along all paths
  matrix[5, 3] total = Lambda * inverse(identity_matrix(3) - B);
  // The covariance matrix of the residuals of f, g, h
  matrix[3, 3] Phi = diag_matrix(square([sd_f, sd_g, sd_h]'));
  // f and g covary
  Phi[1:2, 1:2] = [[square(sd_f), rho_f_g * sd_f * sd_g], [rho_f_g * sd_f * sd_g, square(sd_g)]];
  // The covariance matrix of the observed variables' residuals
  matrix[5, 5] Theta = diag_matrix(square([psi[1], psi[2], psi[3], 0, 0]'));
  // The covariance matrix that the model implies
  matrix[5, 5] Sigma = total * Phi * total' + Theta;
  vector[5] mu = nu;  // the implied means

  y ~ multi_normal(mu, Sigma);
}
generated quantities {
  real cov_f_g = rho_f_g * sd_f * sd_g;  // f ~~ g
}
