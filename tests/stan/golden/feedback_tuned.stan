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

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] beta_prior_sd;
  vector[2] nu_prior_mean;
  vector[2] nu_prior_sd;
  vector[2] psi_prior_sd;
  vector<lower=0>[2] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] psi_sharpness;  // more data bend it more sharply
  matrix[4, 4] beta_basis;
  real mean_m1;
  real mean_x1;
  real mean_y1;
  real mean_m2;
}
parameters {
  // Regression coefficients: [1] y1 ~ m1, [2] y1 ~ x1, [3] m1 ~ y1, [4] m1 ~ m2
  vector[4] beta_orthogonal;
  vector[2] nu_centred;  // Intercepts: [1] y1 ~1, [2] m1 ~1
  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1, [2] m1 ~~ m1
  vector[2] psi_raw;
  vector<lower=-1, upper=1>[1] rho;  // Correlations: [1] y1 ~~ m1
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[2] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[4] beta = beta_basis * beta_orthogonal;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  vector[2] nu = nu_centred - [mean_m1 * beta[1] + mean_x1 * beta[2],
      mean_y1 * beta[3] + mean_m2 * beta[4]]';
}
model {
  // Priors
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  rho[1] ~ uniform(-1, 1);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian

  // Paths. Columns: y1, m1
  matrix[2, 2] B = [
      [0, beta[1]],  // y1
      [beta[3], 0]];  // m1
  // total effects, along all paths; A / B is A * inverse(B)
  matrix[2, 2] total = inverse(identity_matrix(2) - B);
  // Cholesky factor for y1 and m1
  matrix[2, 2] L_Phi = diag_pre_multiply(psi, cholesky_decompose([[1, rho[1]], [rho[1], 1]]));
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  matrix[2, 2] Sigma = tcrossprod(total * L_Phi);  // the implied covariance
  vector[2] mu = total * nu;  // the implied means
  // Slopes. Columns: x1, m2
  matrix[2, 2] Gamma = [
      [beta[2], 0],  // y1
      [0, beta[4]]];  // m1
  matrix[2, 2] Pi = total * Gamma;  // reduced-form slopes

  // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
  // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
  // their covariance matrix. With Sigma = L * L', the first term is twice the sum of
  // log(diagonal(L)), and the second the squares of inverse(L) * r.
  matrix[2, 4] residual_root = y_root - Pi * x_root;
  vector[2] residual_mean = y_mean - mu - Pi * x_mean;
  matrix[2, 2] L = cholesky_decompose(Sigma);
  target += -N * sum(log(diagonal(L)))
      - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(residual_root, residual_mean))));
}
