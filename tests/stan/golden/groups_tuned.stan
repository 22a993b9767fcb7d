// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   f ~~ g
//   f + g ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  array[G] vector[6] y_mean_all;  // means of x1, x2, x3, m1, m2, m3
  // The covariance matrix (divisor N) is y_root * y_root'.
  array[G] matrix[6, 6] y_root_all;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_free_prior_sd;
  vector[6] nu_free_prior_mean;
  vector[6] nu_free_prior_sd;
  vector[4] alpha_free_prior_sd;
  vector[18] psi_free_prior_sd;
  vector[6] sigma_free_prior_sd;
  vector<lower=0>[18] psi_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[18] psi_free_sharpness;  // more data bend it more sharply
  vector<lower=0>[6] sigma_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[6] sigma_free_sharpness;  // more data bend it more sharply
  array[G, 4] int lambda_at;  // where each group's lambda stands in values
  array[G, 6] int psi_at;  // where each group's psi stands in values
  array[G, 2] int sigma_at;  // where each group's sigma stands in values
  array[G, 6] int nu_at;  // where each group's nu stands in values
  array[G, 2] int alpha_at;  // where each group's alpha stands in values
}
parameters {
  vector[4] lambda_free;  // Loadings, of all groups
  vector[6] nu_free;  // Intercepts, of all groups
  vector[4] alpha_free;  // Latent means and intercepts, of all groups
  vector[18] psi_free_raw;  // Residual SDs, of all groups
  vector[6] sigma_free_raw;  // SDs of latent variables or their disturbances, of all groups
  array[G] cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[18] psi_free =
      psi_free_softplus_scale .* log1p_exp(psi_free_sharpness .* psi_free_raw);
  vector<lower=0>[6] sigma_free =
      sigma_free_softplus_scale .* log1p_exp(sigma_free_sharpness .* sigma_free_raw);
  // Every distinct value, free or fixed. Groups that share a parameter point to the same entry.
  vector[39] values = append_row(append_row(append_row(lambda_free, nu_free), alpha_free),
      append_row(append_row(square(psi_free), square(sigma_free)), [0]'));
}
model {
  // Priors
  lambda_free ~ normal(0, lambda_free_prior_sd);
  nu_free ~ normal(nu_free_prior_mean, nu_free_prior_sd);
  alpha_free ~ normal(0, alpha_free_prior_sd);
  psi_free ~ normal(0, psi_free_prior_sd);
  sigma_free ~ normal(0, sigma_free_prior_sd);
  for (g in 1:G) L_Omega[g] ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(psi_free_sharpness .* psi_free_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_free_sharpness .* sigma_free_raw));  // the softplus's Jacobian

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    // Loadings: [1] f =~ x2, [2] f =~ x3, [3] g =~ m2, [4] g =~ m3
    vector[4] lambda = values[lambda_at[g]];
    // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] m1 ~~ m1, [5] m2 ~~ m2,
    // [6] m3 ~~ m3
    vector[6] psi = sqrt(values[psi_at[g]]);
    // SDs of latent variables or their disturbances: [1] f ~~ f, [2] g ~~ g
    vector[2] sigma = sqrt(values[sigma_at[g]]);
    // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] m2 ~1, [6] m3 ~1
    vector[6] nu = values[nu_at[g]];
    vector[2] alpha = values[alpha_at[g]];  // Latent means and intercepts: [1] f ~1, [2] g ~1
    int N = N_by_group[g];
    vector[6] y_mean = y_mean_all[g];
    matrix[6, 6] y_root = y_root_all[g];

    // Loadings. Columns: f, g
    matrix[6, 2] Lambda = [
        [1, 0],  // x1
        [lambda[1], 0],  // x2
        [lambda[2], 0],  // x3
        [0, 1],  // m1
        [0, lambda[3]],  // m2
        [0, lambda[4]]];  // m3
    matrix[2, 2] L_Phi = diag_pre_multiply(sigma, L_Omega[g]);  // Cholesky factor for f and g
    // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
    // this is Lambda * Phi * Lambda' + Theta.
    // the implied covariance
    matrix[6, 6] Sigma = add_diag(tcrossprod(Lambda * L_Phi), square(psi));
    vector[6] mu = nu + Lambda * alpha;  // the implied means

    // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
    // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
    // their covariance matrix. With Sigma = L * L', the first term is twice the sum of
    // log(diagonal(L)), and the second the squares of inverse(L) * r.
    vector[6] residual_mean = y_mean - mu;
    matrix[6, 6] L = cholesky_decompose(Sigma);
    target += -N * sum(log(diagonal(L)))
        - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(y_root, residual_mean))));
  }
}
