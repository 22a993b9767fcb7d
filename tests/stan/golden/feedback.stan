// Written by semstan for this model:
//   y1 ~ m1 + x1
//   m1 ~ y1 + m2
//   y1 ~~ m1
// Each row's outcomes are multivariate normal, with the mean and the covariance matrix that the
// model implies.
data {
  int<lower=1> N;  // rows
  array[N] vector[2] y;  // each row's y1, m1
  array[N] vector[2] x;  // the predictors x1, m2
  real m1_bar;  // the mean of m1
  real x1_bar;  // the mean of x1
  real y1_bar;  // the mean of y1
  real m2_bar;  // the mean of m2
}
parameters {
  real intercept_y1;
  real y1_on_m1;
  real y1_on_x1;
  real<lower=0> sd_y1;
  real intercept_m1;
  real m1_on_y1;
  real m1_on_m2;
  real<lower=0> sd_m1;
  real<lower=-1, upper=1> rho_y1_m1;  // the correlation for y1 ~~ m1
}
model {
  // Priors
  y1_on_x1 ~ normal(0, 5.65);
  sd_y1 ~ normal(0, 3.23);  // half-normal
  m1_on_m2 ~ normal(0, 5.87);
  sd_m1 ~ normal(0, 2.84);  // half-normal
  rho_y1_m1 ~ uniform(-1, 1);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  // Predictors overlap, so a slope's prior is on the slope that it would be without the later ones.
  intercept_y1 + m1_bar * y1_on_m1 + x1_bar * y1_on_x1 ~ normal(0.8, 12.9);
  y1_on_m1 + 0.305 * y1_on_x1 ~ normal(0, 5.68);
  intercept_m1 + m1_on_y1 * y1_bar + m1_on_m2 * m2_bar ~ normal(1, 11.4);
  m1_on_y1 + 0.1782 * m1_on_m2 ~ normal(0, 4.4);

  // Regression slopes: a row for each outcome, and a column for each of y1, m1
  matrix[2, 2] B = [
      [0, y1_on_m1],  // y1
      [m1_on_y1, 0]];  // m1
  // The total effects of their residuals, along all paths
  matrix[2, 2] total = inverse(identity_matrix(2) - B);
  // The covariance matrix of the residuals of y1, m1
  matrix[2, 2] Phi = [[square(sd_y1), rho_y1_m1 * sd_m1 * sd_y1],
      [rho_y1_m1 * sd_m1 * sd_y1, square(sd_m1)]];
  // The covariance matrix that the model implies
  matrix[2, 2] Sigma = total * Phi * total';
  vector[2] mu = total * [intercept_y1, intercept_m1]';  // the implied intercepts
  // The slopes of y1, m1 on x1, m2, and those that they imply for the observed variables
  matrix[2, 2] Gamma = [
      [y1_on_x1, 0],  // y1
      [0, m1_on_m2]];  // m1
  matrix[2, 2] Pi = total * Gamma;
  array[N] vector[2] expected;
  for (n in 1:N) expected[n] = mu + Pi * x[n];

  y ~ multi_normal(expected, Sigma);
}
generated quantities {
  real cov_y1_m1 = rho_y1_m1 * sd_m1 * sd_y1;  // y1 ~~ m1
}
