// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   f ~ c(0, NA, NA)*1
//   # loadings similar across groups (SD 0.1)
//   # intercepts similar across groups (SD 0.1)
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  array[G] vector[3] y_mean_all;  // means of x1, x2, x3
  // The covariance matrix (divisor N) is y_root * y_root'.
  array[G] matrix[3, 3] y_root_all;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[6] lambda_free_prior_sd;
  vector[9] nu_free_prior_mean;
  vector[9] nu_free_prior_sd;
  vector[2] alpha_free_prior_sd;
  vector[9] psi_free_prior_sd;
  vector[3] sigma_free_prior_sd;
  array[15] int similar_at;  // sets of similar parameters, end to end
  array[6] int similar_from;
  vector[5] similar_sd;
  vector<lower=0>[9] psi_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[9] psi_free_sharpness;  // more data bend it more sharply
  vector<lower=0>[3] sigma_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] sigma_free_sharpness;  // more data bend it more sharply
  array[G, 2] int lambda_at;  // where each group's lambda stands in values
  array[G, 3] int psi_at;  // where each group's psi stands in values
  array[G, 1] int sigma_at;  // where each group's sigma stands in values
  array[G, 3] int nu_at;  // where each group's nu stands in values
  array[G, 1] int alpha_at;  // where each group's alpha stands in values
}
parameters {
  vector[6] lambda_free;  // Loadings, of all groups
  vector[9] nu_free;  // Intercepts, of all groups
  vector[2] alpha_free;  // Latent means and intercepts, of all groups
  vector[9] psi_free_raw;  // Residual SDs, of all groups
  vector[3] sigma_free_raw;  // SDs of latent variables or their disturbances, of all groups
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[9] psi_free =
      psi_free_softplus_scale .* log1p_exp(psi_free_sharpness .* psi_free_raw);
  vector<lower=0>[3] sigma_free =
      sigma_free_softplus_scale .* log1p_exp(sigma_free_sharpness .* sigma_free_raw);
  // Every distinct value, free or fixed. Groups that share a parameter point to the same entry.
  vector[30] values = append_row(append_row(append_row(lambda_free, nu_free), alpha_free),
      append_row(append_row(square(psi_free), square(sigma_free)), [0]'));
}
model {
  // Priors
  lambda_free ~ normal(0, lambda_free_prior_sd);
  nu_free ~ normal(nu_free_prior_mean, nu_free_prior_sd);
  alpha_free ~ normal(0, alpha_free_prior_sd);
  psi_free ~ normal(0, psi_free_prior_sd);
  sigma_free ~ normal(0, sigma_free_prior_sd);
  // Approximate invariance: the difference between any two groups is normal(0, similar_sd).
  for (i in 1:5) {
    vector[similar_from[i + 1] - similar_from[i]] alike =
        values[similar_at[similar_from[i]:(similar_from[i + 1] - 1)]];
    target += normal_lpdf(alike - mean(alike) | 0, similar_sd[i] / sqrt2());
  }
  target += sum(log_inv_logit(psi_free_sharpness .* psi_free_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_free_sharpness .* sigma_free_raw));  // the softplus's Jacobian

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    vector[2] lambda = values[lambda_at[g]];  // Loadings: [1] f =~ x2, [2] f =~ x3
    // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3
    vector[3] psi = sqrt(values[psi_at[g]]);
    // SDs of latent variables or their disturbances: [1] f ~~ f
    vector[1] sigma = sqrt(values[sigma_at[g]]);
    vector[3] nu = values[nu_at[g]];  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1
    vector[1] alpha = values[alpha_at[g]];  // Latent means and intercepts: [1] f ~1
    int N = N_by_group[g];
    vector[3] y_mean = y_mean_all[g];
    matrix[3, 3] y_root = y_root_all[g];

    vector[3] Lambda = [1, lambda[1], lambda[2]]';  // loadings on f
    vector[3] common = sigma[1] * Lambda;  // loadings on the standardized factor
    matrix[3, 3] Sigma = add_diag(common * common', square(psi));  // the implied covariance
    vector[3] mu = nu + Lambda * alpha[1];  // the implied means

    // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
    // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
    // their covariance matrix. With Sigma = L * L', the first term is twice the sum of
    // log(diagonal(L)), and the second the squares of inverse(L) * r.
    vector[3] residual_mean = y_mean - mu;
    matrix[3, 3] L = cholesky_decompose(Sigma);
    target += -N * sum(log(diagonal(L)))
        - 0.5 * N * sum(square(mdivide_left_tri_low(L, append_col(y_root, residual_mean))));
  }
}
