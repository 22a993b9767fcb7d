// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   f ~ age + z
// Covariates with missing values or a cluster part have normal regressions of their own: z.
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances, with a correction for each missingness pattern.
data {
  int<lower=1> N;  // rows
  vector[4] y_mean;  // means of x1, x2, x3, z
  vector[1] x_mean;  // means of age
  // The covariance matrix (divisor N) is append_row(x_root, y_root) times its transpose.
  matrix[1, 5] x_root;
  matrix[4, 5] y_root;
  real N_filled;  // the rows that these moments describe, with means in place of missing values
  int<lower=0> missing_patterns;  // the missingness patterns of those rows
  int<lower=0> missing_length;
  int<lower=0> missing_height;
  vector[missing_patterns] missing_count;  // the rows of each pattern
  // its missing outcomes, which stand at missing_from:missing_to
  array[missing_length] int missing;
  array[missing_patterns] int missing_from;
  array[missing_patterns] int missing_to;
  matrix[missing_height, 6] missing_root;  // a root of its cross-product of (1, x, y)
  array[missing_patterns] int missing_root_from;
  array[missing_patterns] int missing_root_to;
  int<lower=0> observed_patterns;  // the patterns of the other rows
  int<lower=0> observed_length;
  int<lower=0> observed_height;
  vector[observed_patterns] observed_count;  // the rows of each pattern
  // its observed outcomes, which stand at observed_from:observed_to
  array[observed_length] int observed;
  array[observed_patterns] int observed_from;
  array[observed_patterns] int observed_to;
  matrix[observed_height, 6] observed_root;  // a root of its cross-product of (1, x, y)
  array[observed_patterns] int observed_root_from;
  array[observed_patterns] int observed_root_to;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] lambda_prior_sd;
  vector[3] beta_prior_sd;
  vector[4] nu_prior_mean;
  vector[4] nu_prior_sd;
  vector[4] psi_prior_sd;
  vector[1] sigma_prior_sd;
  vector<lower=0>[4] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[4] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[1] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[1] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[2] lambda_floor;
  matrix[2, 4] lambda_weights;
  matrix[3, 3] beta_basis;
  real mean_age;
  real mean_z;
}
parameters {
  vector[2] lambda_scaled;  // Loadings, before the scaling below: [1] f =~ x2, [2] f =~ x3
  vector[3] beta_orthogonal;  // Regression coefficients: [1] f ~ age, [2] f ~ z, [3] z ~ age
  vector[4] nu_centred;  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] z ~1
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3,
  // [4] z ~~ z
  vector[4] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma: [1] f ~~ f
  vector[1] sigma_raw;
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[4] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[1] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[2] lambda_multiplier = sqrt(lambda_floor
      + lambda_weights * square(append_row(beta_orthogonal, sigma)));
  vector[2] lambda = lambda_scaled ./ lambda_multiplier;
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[3] beta = beta_basis * beta_orthogonal;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real f_shift = mean_age * beta[1] + mean_z * beta[2];
  vector[4] nu = nu_centred - [f_shift, f_shift * lambda[1], f_shift * lambda[2],
      mean_age * beta[3]]';
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling

  // Loadings. Columns: z, f
  matrix[4, 2] Lambda = [
      [0, 1],  // x1
      [0, lambda[1]],  // x2
      [0, lambda[2]],  // x3
      [1, 0]];  // z
  // Paths. Columns: z, f
  matrix[2, 2] B = [
      [0, 0],  // z
      [beta[2], 0]];  // f
  // total effects, along all paths; A / B is A * inverse(B)
  matrix[4, 2] total = Lambda / (identity_matrix(2) - B);
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[4, 4] Sigma = add_diag(tcrossprod(diag_post_multiply(total, [psi[4], sigma[1]]')),
      square([psi[1], psi[2], psi[3], 0]'));
  vector[4] mu = [nu[1], nu[2], nu[3], 0]' + total * [nu[4], 0]';  // the implied means
  // Slopes. Columns: age
  matrix[2, 1] Gamma = [
      [beta[3]],  // z
      [beta[1]]];  // f
  matrix[4, 1] Pi = total * Gamma;  // reduced-form slopes

  // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
  // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
  // their covariance matrix. With Sigma = L * L', the first term is twice the sum of
  // log(diagonal(L)), and the second the squares of inverse(L) * r.
  matrix[4, 5] residual_root = y_root - Pi * x_root;
  vector[4] residual_mean = y_mean - mu - Pi * x_mean;
  matrix[4, 4] L = cholesky_decompose(Sigma);
  target += -N_filled * sum(log(diagonal(L)))
      - 0.5 * N_filled * sum(square(mdivide_left_tri_low(L,
      append_col(residual_root, residual_mean))));

  // A row with few missing values was counted above as if complete. Integrating those values out
  // again needs only their block of the precision matrix, and their part of the information vector
  // precision * residual.
  matrix[4, 4] precision = crossprod(mdivide_left_tri_low(L, identity_matrix(4)));
  matrix[4, 6] to_information = append_col(-(precision * append_col(mu, Pi)), precision);
  for (p in 1:missing_patterns) {
    int n = missing_to[p] - missing_from[p] + 1;
    array[n] int lacks = missing[missing_from[p]:missing_to[p]];
    matrix[n, n] L_missing = cholesky_decompose(precision[lacks, lacks]);
    // Near a singular covariance matrix this cancels a huge term. 1e-10 is more than its rounding
    // error and too little to matter, so with it rounding can only lower the density, and makes no
    // false peak.
    target += -missing_count[p] * sum(log(diagonal(L_missing)))
        + 0.5 * (1 - 1e-10) * sum(square(mdivide_left_tri_low(L_missing,
        to_information[lacks] * missing_root[missing_root_from[p]:missing_root_to[p]]')));
  }

  // A row with many missing values has the normal density of its observed ones.
  for (p in 1:observed_patterns) {
    int n = observed_to[p] - observed_from[p] + 1;
    array[n] int has = observed[observed_from[p]:observed_to[p]];
    matrix[observed_root_to[p] - observed_root_from[p] + 1, 6] root =
        observed_root[observed_root_from[p]:observed_root_to[p]];
    matrix[n, n] L_observed = cholesky_decompose(Sigma[has, has]);
    target += -observed_count[p] * sum(log(diagonal(L_observed)))
        - 0.5 * sum(square(mdivide_left_tri_low(L_observed,
        root[, 3:][, has]' - append_col(mu[has], Pi[has]) * root[, 1:2]')));
  }
}
