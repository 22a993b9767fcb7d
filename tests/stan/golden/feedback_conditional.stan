// Written by semstan for this model:
//   y1 ~ m1 + x1
//   m1 ~ y1 + m2
//   y1 ~~ m1
data {
  int<lower=1> N;  // rows
  vector[N] m1;
  vector[N] x1;
  vector[N] y1;
  vector[N] m2;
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

  // y1 and m1 covary around their means
  vector[N] mu_y1 = intercept_y1 + y1_on_m1 * m1 + y1_on_x1 * x1;
  vector[N] mu_m1 = intercept_m1 + m1_on_y1 * y1 + m1_on_m2 * m2;
  // their covariance matrix
  matrix[2, 2] Sigma = [[square(sd_y1), rho_y1_m1 * sd_m1 * sd_y1],
      [rho_y1_m1 * sd_m1 * sd_y1, square(sd_m1)]];
  for (n in 1:N) {
    [y1[n], m1[n]]' ~ multi_normal([mu_y1[n], mu_m1[n]]', Sigma);
  }

  // A change of variables stretches the density, so the log of its Jacobian is added.
  // y1 and m1 cause each other, with slopes B, so their residuals are (I - B) times them
  target += N * log_determinant([[1, -y1_on_m1], [-m1_on_y1, 1]]);
}
generated quantities {
  real cov_y1_m1 = rho_y1_m1 * sd_m1 * sd_y1;  // y1 ~~ m1
}
