// Written by semstan for this model:
//   level: within
//     y ~ rv("s")*x
//   level: class
//     y ~ w
//     s ~~ y
//     y ~~ y; s ~~ s
//   level: school
//     y ~ v
//     s ~~ y
//     y ~~ y; s ~~ s
//     s ~ 1
// Conditional form: each class and each school has latent values of its own, which are sampled too.
data {
  int<lower=1> N;  // rows
  int<lower=1> N_class;  // units of the level class
  int<lower=1> N_school;  // units of the level school
  array[N] int<lower=1, upper=N_class> class_of;  // the class of each row
  array[N] int<lower=1, upper=N_school> school_of;  // the school of each row
  vector[N] x;
  vector[N] y;
  vector[N_class] w;
  vector[N_school] v;
  real x_bar;  // the mean of x
  real w_bar;  // the mean of w
  real v_bar;  // the mean of v
}
parameters {
  real<lower=0> sd_y_within;
  real<lower=0> sd_s_class;
  real y_class_on_w;
  // No prior should depend on where x is 0. So this SD and the correlation are those of the
  // adjusted intercept, y_class + x_bar * s.
  real<lower=0> sd_y_class_adjusted;
  real mean_s;
  real<lower=0> sd_s_school;
  real intercept_y;
  real y_school_on_v;
  // No prior should depend on where x is 0. So this SD and the correlation are those of the
  // adjusted intercept, y_school + x_bar * s.
  real<lower=0> sd_y_school_adjusted;
  // Cholesky factor of the correlations of the adjusted y_class, s_class
  cholesky_factor_corr[2] L_Omega;
  // Cholesky factor of the correlations of the adjusted y_school, s_school
  cholesky_factor_corr[2] L_Omega_2;
  matrix[N_school, 2] z_y_school;  // non-centred: independent z-scores behind y_school and s_school
  matrix[N_class, 2] z_y_class;  // non-centred: independent z-scores behind y_class and s_class
}
transformed parameters {
  // Cholesky factor of the adjusted covariance matrix
  matrix[2, 2] L_Sigma_y_school = diag_pre_multiply([sd_y_school_adjusted, sd_s_school]',
      L_Omega_2);
  // If z is standard normal, z * L' has the covariance matrix L * L'.
  matrix[N_school, 2] deviation_y_school = z_y_school * L_Sigma_y_school';
  // each school's intercept of y, moved back from x_bar to 0
  vector[N_school] y_school = intercept_y + y_school_on_v * v + deviation_y_school[, 1]
      - x_bar * deviation_y_school[, 2];
  vector[N_school] s_school = mean_s + deviation_y_school[, 2];  // each school's slope of y on x
  // Cholesky factor of the adjusted covariance matrix
  matrix[2, 2] L_Sigma_y_class = diag_pre_multiply([sd_y_class_adjusted, sd_s_class]', L_Omega);
  // If z is standard normal, z * L' has the covariance matrix L * L'.
  matrix[N_class, 2] deviation_y_class = z_y_class * L_Sigma_y_class';
  // each class's part of the intercept of y, moved back from x_bar to 0
  vector[N_class] y_class = y_class_on_w * w + deviation_y_class[, 1]
      - x_bar * deviation_y_class[, 2];
  vector[N_class] s_class = deviation_y_class[, 2];  // each class's part of the slope of y on x
}
model {
  // Priors
  sd_y_within ~ normal(0, 3.05);  // half-normal
  sd_s_class ~ normal(0, 0.834);  // half-normal
  sd_y_class_adjusted ~ normal(0, 0.861);  // half-normal
  mean_s ~ normal(0, 11.8);
  sd_s_school ~ normal(0, 0.834);  // half-normal
  y_school_on_v ~ normal(0, 14.4);
  sd_y_school_adjusted ~ normal(0, 0.861);  // half-normal
  L_Omega ~ lkj_corr_cholesky(1);
  L_Omega_2 ~ lkj_corr_cholesky(1);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  // Predictors overlap, so a slope's prior is on the slope that it would be without the later ones.
  y_class_on_w + 0.5758 * y_school_on_v ~ normal(0, 11.7);
  intercept_y + mean_s * x_bar + w_bar * y_class_on_w + v_bar * y_school_on_v ~ normal(0.3, 12.2);

  to_vector(z_y_school) ~ std_normal();
  to_vector(z_y_class) ~ std_normal();
  y ~ normal(y_class[class_of] + y_school[school_of] + s_class[class_of] .* x
      + s_school[school_of] .* x, sd_y_within);
}
generated quantities {
  // y_class is the adjusted intercept less x_bar * s_class, so by the rules for sums:
  real cov_s_y_class_adjusted = sd_s_class * sd_y_class_adjusted * L_Omega[2, 1];
  real cov_s_y_class = cov_s_y_class_adjusted - square(sd_s_class) * x_bar;
  real var_y_class = square(sd_y_class_adjusted) - 2 * cov_s_y_class_adjusted * x_bar
      + square(sd_s_class) * square(x_bar);
  // y_school is the adjusted intercept less x_bar * s_school, so by the rules for sums:
  real cov_s_y_school_adjusted = sd_s_school * sd_y_school_adjusted * L_Omega_2[2, 1];
  real cov_s_y_school = cov_s_y_school_adjusted - square(sd_s_school) * x_bar;
  real var_y_school = square(sd_y_school_adjusted) - 2 * cov_s_y_school_adjusted * x_bar
      + square(sd_s_school) * square(x_bar);
}
