// Written by semstan for this model:
//   i =~ 1*x1 + 1*x2 + 1*x3
//   s =~ 0*x1 + 1*x2 + 2*x3
//   i ~ age
//   s ~ age
//   i ~~ s
//   x1 + x2 + x3 ~ 0*1
//   i + s ~ 1
// Conditional form: each row has latent values of its own, which are sampled too.
data {
  int<lower=1> N;  // rows
  vector[N] age;
  array[3] vector[N] x;  // x1, x2, x3
  real age_bar;  // the mean of age
  real time_bar;  // the mean of the time scores that s multiplies
}
transformed data {
  vector[3] lambda_s = [0, 1, 2]';  // fixed loadings
}
parameters {
  vector<lower=0>[3] psi;  // the items' residual SDs
  real intercept_i;
  real i_on_age;
  // No prior should depend on where time is 0. So this SD and the correlation are those of the
  // adjusted intercept, i + time_bar * s.
  real<lower=0> sd_i_adjusted;
  real intercept_s;
  real s_on_age;
  real<lower=0> sd_s;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of the adjusted i, s
  matrix[N, 2] z;  // non-centred: independent z-scores behind i and s
}
transformed parameters {
  // Cholesky factor of the adjusted covariance matrix
  matrix[2, 2] L_Sigma = diag_pre_multiply([sd_i_adjusted, sd_s]', L_Omega);
  // If z is standard normal, z * L' has the covariance matrix L * L'.
  matrix[N, 2] deviation = z * L_Sigma';
  // each row's latent score, moved back from time_bar to 0
  vector[N] i = intercept_i + i_on_age * age + deviation[, 1] - time_bar * deviation[, 2];
  vector[N] s = intercept_s + s_on_age * age + deviation[, 2];  // each row's latent score
}
model {
  // Priors
  psi ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  sd_i_adjusted ~ normal(0, 3.06);  // half-normal
  s_on_age ~ normal(0, 1.53);
  sd_s ~ normal(0, 3.74);  // half-normal
  L_Omega ~ lkj_corr_cholesky(1);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  // Predictors overlap, so a slope's prior is on the slope that it would be without the later ones.
  intercept_i + age_bar * i_on_age + intercept_s + age_bar * s_on_age ~ normal(0, 13.6);
  i_on_age + s_on_age ~ normal(0, 1.25);
  intercept_s + age_bar * s_on_age ~ normal(0, 15.3);

  to_vector(z) ~ std_normal();
  for (k in 1:3) x[k] ~ normal(i + lambda_s[k] * s, psi[k]);
}
generated quantities {
  // i is the adjusted intercept less time_bar * s, so by the rules for sums:
  real cov_i_s_adjusted = sd_i_adjusted * sd_s * L_Omega[2, 1];
  real cov_i_s = cov_i_s_adjusted - square(sd_s) * time_bar;
  real var_i = square(sd_i_adjusted) - 2 * cov_i_s_adjusted * time_bar
      + square(sd_s) * square(time_bar);
}
