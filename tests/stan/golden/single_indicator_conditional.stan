// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1
//   h =~ 2*y1
//   h ~ f + g
//   f ~~ g
//   m1 ~~ 0*m1; y1 ~~ 0*y1
// Conditional form: each row has latent values of its own, which are sampled too.
data {
  int<lower=1> N;  // rows
  array[5] vector[N] item;  // x1, x2, x3, m1, y1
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
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  vector[N] f;  // each row's latent score
}
transformed parameters {
  // a fixed loading gives its factor a scale
  vector[5] lambda = [1, lambda_free[1], lambda_free[2], 1, 2]';
  vector[5] psi = [psi_free[1], psi_free[2], psi_free[3], 0, 0]';
  vector[N] g = item[4] - nu[4];  // the equation of m1 has no residual, so it gives g exactly
  vector[N] h = (item[5] - nu[5]) / 2;  // the equation of y1 has no residual, so it gives h exactly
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
  L_Omega ~ lkj_corr_cholesky(1);

  // f and g covary around their means
  // Cholesky factor of their covariance matrix
  matrix[2, 2] L_Sigma = diag_pre_multiply([sd_f, sd_g]', L_Omega);
  for (n in 1:N) {
    [f[n], g[n]]' ~ multi_normal_cholesky(rep_vector(0, 2), L_Sigma);
  }
  h ~ normal(h_on_f * f + h_on_g * g, sd_h);
  for (i in 1:3) item[i] ~ normal(nu[i] + lambda[i] * f, psi[i]);
}
generated quantities {
  real cov_f_g = sd_f * sd_g * L_Omega[2, 1];  // f ~~ g
}
