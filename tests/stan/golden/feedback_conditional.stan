// Written by semstan for this model:
//   y1 ~ m1 + x1
//   m1 ~ y1 + m2
//   y1 ~~ m1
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
  vector[N] y1;
  vector[N] m1;
  vector[N] x1;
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
  // Priors on sums keep a predictor's origin, and its overlap with others, from mattering. An
  // intercept is taken at the predictors' means, and a slope as if later terms were left out.
  intercept_y1 + m1_bar * y1_on_m1 + x1_bar * y1_on_x1 ~ normal(0.8, 12.9);
  y1_on_m1 + 0.305 * y1_on_x1 ~ normal(0, 5.68);
  intercept_m1 + m1_on_y1 * y1_bar + m1_on_m2 * m2_bar ~ normal(1, 11.4);
  m1_on_y1 + 0.1782 * m1_on_m2 ~ normal(0, 4.4);

  // Observed variables
  // y1 and m1
  target += normal_rows_lpdf(append_col(y1 - intercept_y1 - y1_on_m1 * m1 - y1_on_x1 * x1, m1
      - intercept_m1 - m1_on_y1 * y1 - m1_on_m2 * m2)
      | diag_pre_multiply([sd_y1, sd_m1]', cholesky_decompose([[1, rho_y1_m1], [rho_y1_m1, 1]])));

  // Jacobians
  // log|det(I - B)| for the feedback loop of y1 and m1
  target += N * log_determinant([[1, -y1_on_m1], [-m1_on_y1, 1]]);
}
generated quantities {
  real cov_y1_m1 = rho_y1_m1 * sd_m1 * sd_y1;  // y1 ~~ m1
}
