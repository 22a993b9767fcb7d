// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1
//   h =~ 2*y1
//   h ~ f + g
//   f ~~ g
//   m1 ~~ 0*m1; y1 ~~ 0*y1
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> N;  // rows
  vector[5] y_mean;  // means of x1, x2, x3, m1, y1
  // The covariance matrix (divisor N) is y_root * y_root'.
  matrix[5, 5] y_root;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] lambda_prior_sd;
  vector[2] beta_prior_sd;
  vector[5] nu_prior_mean;
  vector[5] nu_prior_sd;
  vector[3] psi_prior_sd;
  vector[3] sigma_prior_sd;
  vector<lower=0>[3] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[3] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[2] lambda_floor;
  matrix[2, 3] lambda_weights;
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[2] beta_floor;
  matrix[2, 3] beta_weights;
}
parameters {
  vector[2] lambda_scaled;  // Loadings, before the scaling below: [1] f =~ x2, [2] f =~ x3
  vector[2] beta_scaled;  // Regression coefficients, before the scaling below: [1] h ~ f, [2] h ~ g
  vector[5] nu;  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] y1 ~1
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3
  vector[3] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f, [2] g ~~ g, [3] h ~~ h
  vector[3] sigma_raw;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[3] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[3] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[2] lambda_multiplier = sqrt(lambda_floor + lambda_weights * square(sigma));
  vector[2] lambda = lambda_scaled ./ lambda_multiplier;
  vector[2] beta_multiplier = sqrt(beta_floor + beta_weights * square(sigma));
  vector[2] beta = beta_scaled ./ beta_multiplier;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta ~ normal(0, beta_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling
  target += -sum(log(beta_multiplier));  // the Jacobian of that scaling

  // Loadings. Columns: f, g, h
  matrix[5, 3] Lambda = [
      [1, 0, 0],  // x1
      [lambda[1], 0, 0],  // x2
      [lambda[2], 0, 0],  // x3
      [0, 1, 0],  // m1
      [0, 0, 2]];  // y1
  // Paths. Columns: f, g, h
  matrix[3, 3] B = [
      [0, 0, 0],  // f
      [0, 0, 0],  // g
      [beta[1], beta[2], 0]];  // h
  // total effects, along all paths; A / B is A * inverse(B)
  matrix[5, 3] total = Lambda / (identity_matrix(3) - B);
  matrix[3, 3] L_Phi = diag_matrix([0, 0, sigma[3]]');  // Cholesky factor for f, g and h
  L_Phi[1:2, 1:2] = diag_pre_multiply(sigma[1:2], L_Omega);  // f, g
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[5, 5] Sigma = add_diag(tcrossprod(total * L_Phi), square([psi[1], psi[2], psi[3], 0, 0]'));
  vector[5] mu = nu;  // the implied means

  // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
  // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
  // their covariance matrix. With Sigma = L * L', the first term is twice the sum of
  // log(diagonal(L)), and the second the squares of inverse(L) * r.
  vector[5] residual_mean = y_mean - mu;
  matrix[5, 5] L = cholesky_decompose(Sigma);
  target += -N * sum(log(diagonal(L)))
      - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(y_root, residual_mean))));
}
