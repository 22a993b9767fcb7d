// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   f ~~ g
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> N;  // rows
  vector[6] y_mean;  // means of x1, x2, x3, m1, m2, m3
  // The covariance matrix (divisor N) is y_root * y_root'.
  matrix[6, 6] y_root;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_prior_sd;
  vector[6] nu_prior_mean;
  vector[6] nu_prior_sd;
  vector[6] psi_prior_sd;
  vector[2] sigma_prior_sd;
  vector<lower=0>[6] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[6] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[2] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[4] lambda_floor;
  matrix[4, 2] lambda_weights;
}
parameters {
  // Loadings, before the scaling below: [1] f =~ x2, [2] f =~ x3, [3] g =~ m2, [4] g =~ m3
  vector[4] lambda_scaled;
  vector[6] nu;  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] m2 ~1, [6] m3 ~1
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3,
  // [4] m1 ~~ m1, [5] m2 ~~ m2, [6] m3 ~~ m3
  vector[6] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f, [2] g ~~ g
  vector[2] sigma_raw;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[6] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[2] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[4] lambda_multiplier = sqrt(lambda_floor + lambda_weights * square(sigma));
  vector[4] lambda = lambda_scaled ./ lambda_multiplier;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling

  // Loadings. Columns: f, g
  matrix[6, 2] Lambda = [
      [1, 0],  // x1
      [lambda[1], 0],  // x2
      [lambda[2], 0],  // x3
      [0, 1],  // m1
      [0, lambda[3]],  // m2
      [0, lambda[4]]];  // m3
  matrix[2, 2] L_Phi = diag_pre_multiply(sigma, L_Omega);  // Cholesky factor for f and g
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  matrix[6, 6] Sigma = add_diag(tcrossprod(Lambda * L_Phi), square(psi));  // the implied covariance
  vector[6] mu = nu;  // the implied means

  // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
  // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
  // their covariance matrix. With Sigma = L * L', the first term is twice the sum of
  // log(diagonal(L)), and the second the squares of inverse(L) * r.
  vector[6] residual_mean = y_mean - mu;
  matrix[6, 6] L = cholesky_decompose(Sigma);
  target += -N * sum(log(diagonal(L)))
      - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(y_root, residual_mean))));
}
