// Written by semstan for this model:
//   f =~ NA*x1 + x2 + x3
//   g =~ NA*m1 + m2 + m3
//   f ~ age
//   f + g ~ 1
//   `f =~ x1` + `f =~ x2` + `f =~ x3` == 3
//   `g =~ m1` + `g =~ m2` + `g =~ m3` == 3
//   `x1 ~1` + `x2 ~1` + `x3 ~1` == 0
//   `m1 ~1` + `m2 ~1` + `m3 ~1` == 0
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> N;  // rows
  vector[6] y_mean;  // means of x1, x2, x3, m1, m2, m3
  vector[1] x_mean;  // means of age
  // The covariance matrix (divisor N) is append_row(x_root, y_root) times its transpose.
  matrix[1, 7] x_root;
  matrix[6, 7] y_root;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_prior_sd;
  vector[1] beta_prior_sd;
  vector[4] nu_prior_mean;
  vector[4] nu_prior_sd;
  vector[2] alpha_prior_sd;
  vector[6] psi_prior_sd;
  vector[2] sigma_prior_sd;
  vector<lower=0>[6] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[6] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[2] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] sigma_sharpness;  // more data bend it more sharply
  real mean_age;
}
parameters {
  vector[4] lambda;  // Loadings: [1] f =~ x2, [2] f =~ x3, [3] g =~ m2, [4] g =~ m3
  vector[1] beta;  // Regression coefficients: [1] f ~ age
  vector[4] nu;  // Intercepts: [1] x2 ~1, [2] x3 ~1, [3] m2 ~1, [4] m3 ~1
  vector[2] alpha_centred;  // Latent means and intercepts: [1] f ~1, [2] g ~1
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3,
  // [4] m1 ~~ m1, [5] m2 ~~ m2, [6] m3 ~~ m3
  vector[6] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f, [2] g ~~ g
  vector[2] sigma_raw;
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[6] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[2] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);
  real loading_x1 = 3 - lambda[1] - lambda[2];  // f =~ x1, set by a constraint
  real loading_m1 = 3 - lambda[3] - lambda[4];  // g =~ m1, set by a constraint
  real intercept_x1 = -nu[1] - nu[2];  // x1 ~1, set by a constraint
  real intercept_m1 = -nu[3] - nu[4];  // m1 ~1, set by a constraint

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real f_shift = mean_age * beta[1];
  vector[2] alpha = alpha_centred - [f_shift, 0]';
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta ~ normal(0, beta_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  alpha_centred ~ normal(0, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian

  // Loadings. Columns: f, g
  matrix[6, 2] Lambda = [
      [loading_x1, 0],  // x1
      [lambda[1], 0],  // x2
      [lambda[2], 0],  // x3
      [0, loading_m1],  // m1
      [0, lambda[3]],  // m2
      [0, lambda[4]]];  // m3
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[6, 6] Sigma = add_diag(tcrossprod(diag_post_multiply(Lambda, sigma)), square(psi));
  // the implied means
  vector[6] mu = [intercept_x1, nu[1], nu[2], intercept_m1, nu[3], nu[4]]' + Lambda * alpha;
  // Slopes. Columns: age
  matrix[2, 1] Gamma = [
      [beta[1]],  // f
      [0]];  // g
  matrix[6, 1] Pi = Lambda * Gamma;  // reduced-form slopes

  // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
  // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
  // their covariance matrix. With Sigma = L * L', the first term is twice the sum of
  // log(diagonal(L)), and the second the squares of inverse(L) * r.
  matrix[6, 7] residual_root = y_root - Pi * x_root;
  vector[6] residual_mean = y_mean - mu - Pi * x_mean;
  matrix[6, 6] L = cholesky_decompose(Sigma);
  target += -N * sum(log(diagonal(L)))
      - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(residual_root, residual_mean))));
}
