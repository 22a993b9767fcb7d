// Written by semstan for this model:
//   f =~ NA*x1 + x2 + x3
//   g =~ NA*m1 + m2 + m3
//   f ~ age
//   f + g ~ 1
//   `f =~ x1` + `f =~ x2` + `f =~ x3` == 3
//   `g =~ m1` + `g =~ m2` + `g =~ m3` == 3
//   `x1 ~1` + `x2 ~1` + `x3 ~1` == 0
//   `m1 ~1` + `m2 ~1` + `m3 ~1` == 0
// The latent variables are integrated out, which leaves each row multivariate normal, with the mean
// and the covariance matrix that the model implies.
data {
  int<lower=1> N;  // rows
  array[N] vector[6] y;  // each row's x1, x2, x3, m1, m2, m3
  vector[N] x;  // the predictor age
  real age_bar;  // the mean of age
}
parameters {
  vector[2] nu_x_free;  // the items' intercepts, except for x1
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[2] nu_m_free;  // the items' intercepts, except for m1
  vector[2] lambda_m_free;  // the items' loadings on g, except for m1
  vector<lower=0>[3] psi_m;  // the items' residual SDs
  real intercept_f;
  real f_on_age;
  real<lower=0> sd_f;
  real mean_g;
  real<lower=0> sd_g;
}
transformed parameters {
  real lambda_x1 = 3 - lambda_x_free[1] - lambda_x_free[2];  // f =~ x1, set by a constraint
  real lambda_m1 = 3 - lambda_m_free[1] - lambda_m_free[2];  // g =~ m1, set by a constraint
  real nu_x1 = -nu_x_free[1] - nu_x_free[2];  // x1 ~1, set by a constraint
  real nu_m1 = -nu_m_free[1] - nu_m_free[2];  // m1 ~1, set by a constraint
  vector[3] nu_x = append_row(nu_x1, nu_x_free);
  vector[3] lambda_x = append_row(lambda_x1, lambda_x_free);
  vector[3] nu_m = append_row(nu_m1, nu_m_free);
  vector[3] lambda_m = append_row(lambda_m1, lambda_m_free);
}
model {
  // Priors
  nu_x_free ~ normal([2, 3], [11.5, 15.9]);
  lambda_x_free ~ normal(0, [2.54, 3.5]);
  psi_x ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  nu_m_free ~ normal([2, 2.9], [11.1, 15.2]);
  lambda_m_free ~ normal(0, [2.58, 3.48]);
  psi_m ~ normal(0, [2.84, 2.49, 3.35]);  // half-normal
  f_on_age ~ normal(0, 1.24);
  sd_f ~ normal(0, 3.03);  // half-normal
  mean_g ~ normal(0, 12.9);
  sd_g ~ normal(0, 2.89);  // half-normal
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  intercept_f + age_bar * f_on_age ~ normal(0, 13.6);

  // Loadings on f, g
  matrix[6, 2] Lambda = [
      [lambda_x[1], 0],  // x1
      [lambda_x[2], 0],  // x2
      [lambda_x[3], 0],  // x3
      [0, lambda_m[1]],  // m1
      [0, lambda_m[2]],  // m2
      [0, lambda_m[3]]];  // m3
  // The covariance matrix of the residuals of f, g
  matrix[2, 2] Phi = diag_matrix(square([sd_f, sd_g]'));
  // The covariance matrix of the observed variables' residuals
  matrix[6, 6] Theta = diag_matrix(square(append_row(psi_x, psi_m)));
  // The covariance matrix that the model implies
  matrix[6, 6] Sigma = Lambda * Phi * Lambda' + Theta;
  // the implied intercepts
  vector[6] mu = append_row(nu_x, nu_m) + Lambda * [intercept_f, mean_g]';
  // The slopes of f, g on age, and those that they imply for the observed variables
  vector[2] Gamma = [f_on_age, 0]';
  vector[6] Pi = Lambda * Gamma;
  array[N] vector[6] expected;
  for (n in 1:N) expected[n] = mu + Pi * x[n];

  y ~ multi_normal(expected, Sigma);
}
