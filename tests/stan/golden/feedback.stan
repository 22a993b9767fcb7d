// Written by semstan for this model:
//   y1 ~ m1 + x1
//   m1 ~ y1 + m2
//   y1 ~~ m1
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> N;  // rows
  vector[2] y_mean;  // means of y1, m1
  vector[2] x_mean;  // means of x1, m2
  // The covariance matrix (divisor N) is append_row(x_root, y_root) times its transpose.
  matrix[2, 4] x_root;
  matrix[2, 4] y_root;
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
  // Priors on sums keep a predictor's origin, and its overlap with others, from mattering. An
  // intercept is taken at the predictors' means, and a slope as if later terms were left out.
  intercept_y1 + m1_bar * y1_on_m1 + x1_bar * y1_on_x1 ~ normal(0.8, 12.9);
  y1_on_m1 + 0.305 * y1_on_x1 ~ normal(0, 5.68);
  intercept_m1 + m1_on_y1 * y1_bar + m1_on_m2 * m2_bar ~ normal(1, 11.4);
  m1_on_y1 + 0.1782 * m1_on_m2 ~ normal(0, 4.4);

  // Paths. Columns: y1, m1
  matrix[2, 2] B = [
      [0, y1_on_m1],  // y1
      [m1_on_y1, 0]];  // m1
  matrix[2, 2] total = inverse(identity_matrix(2) - B);  // total effects
  // Cholesky factor for y1 and m1
  matrix[2, 2] L_Phi = diag_pre_multiply([sd_y1, sd_m1]',
      cholesky_decompose([[1, rho_y1_m1], [rho_y1_m1, 1]]));
  matrix[2, 2] Sigma = tcrossprod(total * L_Phi);  // the implied covariance
  vector[2] mu = total * [intercept_y1, intercept_m1]';
  // Slopes. Columns: x1, m2
  matrix[2, 2] Gamma = [
      [y1_on_x1, 0],  // y1
      [0, m1_on_m2]];  // m1
  matrix[2, 2] Pi = total * Gamma;  // reduced-form slopes

  // The normal likelihood of all rows, from their mean and covariance
  matrix[2, 4] residual_root = y_root - Pi * x_root;
  vector[2] residual_mean = y_mean - mu - Pi * x_mean;
  matrix[2, 2] L = cholesky_decompose(Sigma);
  target += -N * sum(log(diagonal(L)))
      - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(residual_root, residual_mean))));
}
generated quantities {
  real cov_y1_m1 = rho_y1_m1 * sd_m1 * sd_y1;  // y1 ~~ m1
}
