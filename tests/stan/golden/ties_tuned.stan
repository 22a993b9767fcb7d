// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   k =~ 1*k1 + k2 + k3
//   f ~~ r*g + r*k
//   g ~~ k
//   x1 ~~ e*x1; x2 ~~ d*x2
//   d == 2*e
//   r > 0.01
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> N;  // rows
  vector[9] y_mean;  // means of x1, x2, x3, m1, m2, m3, k1, k2, k3
  // The covariance matrix (divisor N) is y_root * y_root'.
  matrix[9, 9] y_root;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[6] lambda_prior_sd;
  vector[9] nu_prior_mean;
  vector[9] nu_prior_sd;
  vector[8] psi_prior_sd;
  vector[3] sigma_prior_sd;
  vector<lower=0>[8] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[8] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[3] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[6] lambda_floor;
  matrix[6, 3] lambda_weights;
}
parameters {
  // Loadings, before the scaling below: [1] f =~ x2, [2] f =~ x3, [3] g =~ m2, [4] g =~ m3,
  // [5] k =~ k2, [6] k =~ k3
  vector[6] lambda_scaled;
  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] m2 ~1, [6] m3 ~1, [7] k1 ~1,
  // [8] k2 ~1, [9] k3 ~1
  vector[9] nu;
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1 (e), [2] x3 ~~ x3, [3] m1 ~~ m1,
  // [4] m2 ~~ m2, [5] m3 ~~ m3, [6] k1 ~~ k1, [7] k2 ~~ k2, [8] k3 ~~ k3
  vector[8] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f, [2] g ~~ g, [3] k ~~ k
  vector[3] sigma_raw;
  vector<lower=-1, upper=1>[1] rho;  // Correlations: [1] g ~~ k
  vector<lower=0.01>[1] cov;  // Covariances: [1] f ~~ g (r)
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[8] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[3] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[6] lambda_multiplier = sqrt(lambda_floor + lambda_weights * square(sigma));
  vector[6] lambda = lambda_scaled ./ lambda_multiplier;
  real<lower=0> d_sd = sqrt(2 * square(psi[1]));  // x2 ~~ x2, set by a constraint
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  rho[1] ~ uniform(-1, 1);
  // on the correlation, with its Jacobian
  target += uniform_lpdf(cov[1] / sqrt(square(sigma[1]) * square(sigma[2])) | -1, 1)
      - log(sqrt(square(sigma[1]) * square(sigma[2])));
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling

  // Loadings. Columns: f, g, k
  matrix[9, 3] Lambda = [
      [1, 0, 0],  // x1
      [lambda[1], 0, 0],  // x2
      [lambda[2], 0, 0],  // x3
      [0, 1, 0],  // m1
      [0, lambda[3], 0],  // m2
      [0, lambda[4], 0],  // m3
      [0, 0, 1],  // k1
      [0, 0, lambda[5]],  // k2
      [0, 0, lambda[6]]];  // k3
  // Cholesky factor for f, g and k
  matrix[3, 3] L_Phi = cholesky_decompose([[square(sigma[1]), cov[1], cov[1]],
      [cov[1], square(sigma[2]), rho[1] * sigma[2] * sigma[3]],
      [cov[1], rho[1] * sigma[2] * sigma[3], square(sigma[3])]]);
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[9, 9] Sigma = add_diag(tcrossprod(Lambda * L_Phi),
      square([psi[1], d_sd, psi[2], psi[3], psi[4], psi[5], psi[6], psi[7], psi[8]]'));
  vector[9] mu = nu;  // the implied means

  // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
  // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
  // their covariance matrix. With Sigma = L * L', the first term is twice the sum of
  // log(diagonal(L)), and the second the squares of inverse(L) * r.
  vector[9] residual_mean = y_mean - mu;
  matrix[9, 9] L = cholesky_decompose(Sigma);
  target += -N * sum(log(diagonal(L)))
      - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(y_root, residual_mean))));
}
