// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + z
//   f ~ age
//   y2 ~ age
//   k1 ~ f
//   h ~~ k1
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> N;  // rows
  vector[7] y_mean;  // means of x1, x2, x3, y1, y2, y3, k1
  vector[2] x_mean;  // means of age, z
  // The covariance matrix (divisor N) is append_row(x_root, y_root) times its transpose.
  matrix[2, 9] x_root;
  matrix[7, 9] y_root;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_prior_sd;
  vector[5] beta_prior_sd;
  vector[7] nu_prior_mean;
  vector[7] nu_prior_sd;
  vector[7] psi_prior_sd;
  vector[2] sigma_prior_sd;
  vector<lower=0>[7] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[7] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[2] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[4] lambda_floor;
  matrix[4, 7] lambda_weights;
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[5] beta_floor;
  matrix[5, 7] beta_weights;
  real mean_age;
  real mean_z;
}
parameters {
  // Loadings, before the scaling below: [1] f =~ x2, [2] f =~ x3, [3] h =~ y2, [4] h =~ y3
  vector[4] lambda_scaled;
  // Regression coefficients, before the scaling below: [1] h ~ f, [2] h ~ z, [3] f ~ age,
  // [4] y2 ~ age, [5] k1 ~ f
  vector[5] beta_scaled;
  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] y1 ~1, [5] y2 ~1, [6] y3 ~1, [7] k1 ~1
  vector[7] nu_centred;
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3,
  // [4] y1 ~~ y1, [5] y2 ~~ y2, [6] y3 ~~ y3, [7] k1 ~~ k1
  vector[7] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f, [2] h ~~ h
  vector[2] sigma_raw;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of k1, h
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[7] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[2] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[4] lambda_multiplier = sqrt(lambda_floor
      + lambda_weights * square(append_row(beta_scaled, sigma)));
  vector[4] lambda = lambda_scaled ./ lambda_multiplier;
  vector[5] beta_multiplier = sqrt(beta_floor
      + beta_weights * square(append_row(beta_scaled, sigma)));
  vector[5] beta = beta_scaled ./ beta_multiplier;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real f_shift = mean_age * beta[3];
  real h_shift = f_shift * beta[1] + mean_z * beta[2];
  vector[7] nu = nu_centred - [f_shift, f_shift * lambda[1], f_shift * lambda[2], h_shift,
      h_shift * lambda[3] + mean_age * beta[4], h_shift * lambda[4], f_shift * beta[5]]';
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling
  target += -sum(log(beta_multiplier));  // the Jacobian of that scaling

  // Loadings. Columns: k1, f, h
  matrix[7, 3] Lambda = [
      [0, 1, 0],  // x1
      [0, lambda[1], 0],  // x2
      [0, lambda[2], 0],  // x3
      [0, 0, 1],  // y1
      [0, 0, lambda[3]],  // y2
      [0, 0, lambda[4]],  // y3
      [1, 0, 0]];  // k1
  // Paths. Columns: k1, f, h
  matrix[3, 3] B = [
      [0, beta[5], 0],  // k1
      [0, 0, 0],  // f
      [0, beta[1], 0]];  // h
  // total effects, along all paths; A / B is A * inverse(B)
  matrix[7, 3] total = Lambda / (identity_matrix(3) - B);
  matrix[3, 3] L_Phi = diag_matrix([0, sigma[1], 0]');  // Cholesky factor for k1, f and h
  L_Phi[{1, 3}, {1, 3}] = diag_pre_multiply([psi[7], sigma[2]]', L_Omega);  // k1, h
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[7, 7] Sigma = add_diag(tcrossprod(total * L_Phi), square(append_row(psi[1:6], 0)));
  vector[7] mu = append_row(nu[1:6], 0) + total * [nu[7], 0, 0]';  // the implied means
  // Direct slopes. Columns: age, z
  matrix[7, 2] Pi_direct = [
      [0, 0],  // x1
      [0, 0],  // x2
      [0, 0],  // x3
      [0, 0],  // y1
      [beta[4], 0],  // y2
      [0, 0],  // y3
      [0, 0]];  // k1
  // Slopes. Columns: age, z
  matrix[3, 2] Gamma = [
      [0, 0],  // k1
      [beta[3], 0],  // f
      [0, beta[2]]];  // h
  matrix[7, 2] Pi = Pi_direct + total * Gamma;  // reduced-form slopes

  // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
  // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
  // their covariance matrix. With Sigma = L * L', the first term is twice the sum of
  // log(diagonal(L)), and the second the squares of inverse(L) * r.
  matrix[7, 9] residual_root = y_root - Pi * x_root;
  vector[7] residual_mean = y_mean - mu - Pi * x_mean;
  matrix[7, 7] L = cholesky_decompose(Sigma);
  target += -N * sum(log(diagonal(L)))
      - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(residual_root, residual_mean))));
}
