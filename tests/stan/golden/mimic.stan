// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + z
//   f ~ age
//   y2 ~ age
//   k1 ~ f
//   h ~~ k1
// The latent variables are integrated out, which leaves each row multivariate normal, with the mean
// and the covariance matrix that the model implies.
data {
  int<lower=1> N;  // rows
  array[N] vector[7] y;  // each row's x1, x2, x3, y1, y2, y3, k1
  array[N] vector[2] x;  // the predictors age, z
  real age_bar;  // the mean of age
  real z_bar;  // the mean of z
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings on h, except for y1
  vector<lower=0>[3] psi_y;  // the items' residual SDs
  real f_on_age;
  real<lower=0> sd_f;
  real h_on_f;
  real h_on_z;
  real<lower=0> sd_h;
  real y2_on_age;
  real intercept_k1;
  real k1_on_f;
  real<lower=0> sd_k1;
  real<lower=-1, upper=1> rho_h_k1;  // the correlation for h ~~ k1
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  psi_x ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  lambda_y_free ~ normal(0, [2.53, 3.24]);
  psi_y ~ normal(0, [3.23, 2.72, 3.49]);  // half-normal
  f_on_age ~ normal(0, 1.22);
  sd_f ~ normal(0, 2.98);  // half-normal
  h_on_f ~ normal(0, 5.4);
  h_on_z ~ normal(0, 6.05);
  sd_h ~ normal(0, 3.23);  // half-normal
  y2_on_age ~ normal(0, 1.11);
  k1_on_f ~ normal(0, 4.73);
  sd_k1 ~ normal(0, 2.82);  // half-normal
  rho_h_k1 ~ uniform(-1, 1);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  // what its predictors add to h at their means
  real h_shift = age_bar * f_on_age * h_on_f + h_on_z * z_bar;
  nu_x[1] + age_bar * f_on_age ~ normal(1, 11.9);
  nu_x[2] + age_bar * f_on_age * lambda_x[2] ~ normal(2, 10.3);
  nu_x[3] + age_bar * f_on_age * lambda_x[3] ~ normal(3, 14.2);
  nu_y[1] + h_shift ~ normal(0.8, 12.9);
  nu_y[2] + h_shift * lambda_y[2] + age_bar * y2_on_age ~ normal(1.9, 10.9);
  nu_y[3] + h_shift * lambda_y[3] ~ normal(2.9, 13.9);
  intercept_k1 + age_bar * f_on_age * k1_on_f ~ normal(1, 11.3);

  // Loadings on k1, f, h. k1 stands for itself, with a loading of 1.
  matrix[7, 3] Lambda = [
      [0, lambda_x[1], 0],  // x1
      [0, lambda_x[2], 0],  // x2
      [0, lambda_x[3], 0],  // x3
      [0, 0, lambda_y[1]],  // y1
      [0, 0, lambda_y[2]],  // y2
      [0, 0, lambda_y[3]],  // y3
      [1, 0, 0]];  // k1
  // Regression slopes: a row for each outcome, and a column for each of k1, f, h
  matrix[3, 3] B = [
      [0, k1_on_f, 0],  // k1
      [0, 0, 0],  // f
      [0, h_on_f, 0]];  // h
  // The total effects of their residuals, along all paths
  matrix[7, 3] total = Lambda * inverse(identity_matrix(3) - B);
  // The covariance matrix of the residuals of k1, f, h
  matrix[3, 3] Phi = diag_matrix(square([sd_k1, sd_f, sd_h]'));
  // k1 and h covary
  Phi[{1, 3}, {1, 3}] = [[square(sd_k1), rho_h_k1 * sd_h * sd_k1],
      [rho_h_k1 * sd_h * sd_k1, square(sd_h)]];
  // The covariance matrix of the observed variables' residuals; 0 for k1, whose variance is in Phi
  matrix[7, 7] Theta = diag_matrix(square([psi_x[1], psi_x[2], psi_x[3], psi_y[1], psi_y[2],
      psi_y[3], 0]'));
  // The covariance matrix that the model implies
  matrix[7, 7] Sigma = total * Phi * total' + Theta;
  // the implied intercepts
  vector[7] mu = [nu_x[1], nu_x[2], nu_x[3], nu_y[1], nu_y[2], nu_y[3], 0]'
      + total * [intercept_k1, 0, 0]';
  // The observed variables' direct slopes on age, z
  matrix[7, 2] Pi_direct = [
      [0, 0],  // x1
      [0, 0],  // x2
      [0, 0],  // x3
      [0, 0],  // y1
      [y2_on_age, 0],  // y2
      [0, 0],  // y3
      [0, 0]];  // k1
  // The slopes of k1, f, h on age, z, and those that they imply for the observed variables
  matrix[3, 2] Gamma = [
      [0, 0],  // k1
      [f_on_age, 0],  // f
      [0, h_on_z]];  // h
  matrix[7, 2] Pi = Pi_direct + total * Gamma;
  array[N] vector[7] expected;
  for (n in 1:N) expected[n] = mu + Pi * x[n];

  y ~ multi_normal(expected, Sigma);
}
generated quantities {
  real cov_h_k1 = rho_h_k1 * sd_h * sd_k1;  // h ~~ k1
}
