// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   f ~ age + z
//
// The covariates z have a saturated normal model of their own.
//
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances, pattern by pattern of missing values.
data {
  int<lower=1> N;  // rows
  vector[4] y_mean;  // means of x1, x2, x3, z
  // a root of the covariance matrix (divisor N): (x_root; y_root) times its transpose
  matrix[4, 5] y_root;
  vector[1] x_mean;  // means of age
  matrix[1, 5] x_root;
  real N_filled;  // the rows that these moments describe, with any holes filled
  int<lower=0> holes_patterns;  // patterns of those rows, listed by what they lack
  int<lower=0> holes_length;
  int<lower=0> holes_height;
  vector[holes_patterns] holes_count;
  array[holes_length] int holes;
  matrix[holes_height, 6] holes_rows;  // with each pattern's cross-product
  array[holes_patterns] int holes_from;
  array[holes_patterns] int holes_to;
  array[holes_patterns] int holes_rows_from;
  array[holes_patterns] int holes_rows_to;
  int<lower=0> seen_patterns;  // the other patterns, listed by what they have
  int<lower=0> seen_length;
  int<lower=0> seen_height;
  vector[seen_patterns] seen_count;
  array[seen_length] int seen;
  matrix[seen_height, 6] seen_rows;  // with each pattern's cross-product
  array[seen_patterns] int seen_from;
  array[seen_patterns] int seen_to;
  array[seen_patterns] int seen_rows_from;
  array[seen_patterns] int seen_rows_to;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] lambda_prior_sd;
  vector[3] beta_prior_sd;
  vector[4] nu_prior_mean;
  vector[4] nu_prior_sd;
  vector[4] psi_prior_sd;
  vector[1] sigma_prior_sd;
  matrix[3, 3] beta_basis;
  vector<lower=0>[4] psi_knee;  // where the softplus bends
  vector<lower=0>[1] sigma_knee;  // where the softplus bends
  real mean_age;
  real mean_z;
}
parameters {
  vector[2] lambda;  // Loadings: [1] f =~ x2, [2] f =~ x3
  vector[3] beta_orthogonal;  // Regression coefficients: [1] f ~ age, [2] f ~ z, [3] z ~ age
  vector[4] nu_centred;  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] z ~1
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3,
  // [4] z ~~ z
  vector[4] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma: [1] f ~~ f
  vector[1] sigma_raw;
}
transformed parameters {
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[3] beta = beta_basis * beta_orthogonal;

  // A softplus keeps SDs positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[4] psi = psi_knee .* log1p_exp(psi_raw);
  vector<lower=0>[1] sigma = sigma_knee .* log1p_exp(sigma_raw);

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
  target += sum(log_inv_logit(psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_raw));  // the softplus's Jacobian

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
  matrix[4, 2] total = Lambda / (identity_matrix(2) - B);  // total effects
  // the implied covariance
  matrix[4, 4] Sigma = add_diag(tcrossprod(diag_post_multiply(total, [psi[4], sigma[1]]')),
      square([psi[1], psi[2], psi[3], 0]'));
  vector[4] mu = [nu[1], nu[2], nu[3], 0]' + total * [nu[4], 0]';
  // Slopes. Columns: age
  matrix[2, 1] Gamma = [
      [beta[3]],  // z
      [beta[1]]];  // f
  matrix[4, 1] Pi = total * Gamma;  // reduced-form slopes

  // The normal likelihood of all rows, from their mean and covariance
  matrix[4, 5] scatter = y_root - Pi * x_root;
  vector[4] misfit = y_mean - mu - Pi * x_mean;
  matrix[4, 4] L = cholesky_decompose(Sigma);
  target += -N_filled * sum(log(diagonal(L)))
      - 0.5 * N_filled * sum(square(mdivide_left_tri_low(L, append_col(scatter, misfit))));

  // A row with few holes was scored above as if complete. Integrating its holes out again needs
  // only their corner of the precision matrix.
  matrix[4, 4] precision = crossprod(mdivide_left_tri_low(L, identity_matrix(4)));
  matrix[4, 6] to_pull = append_col(-(precision * append_col(mu, Pi)), precision);
  // Near a singular covariance matrix this cancels a huge term. The factor just below 1 keeps
  // rounding errors from making a false peak there.
  for (p in 1:holes_patterns) {
    int n = holes_to[p] - holes_from[p] + 1;
    array[n] int at = holes[holes_from[p]:holes_to[p]];
    matrix[n, n] corner = cholesky_decompose(precision[at, at]);
    target += -holes_count[p] * sum(log(diagonal(corner)))
        + 0.5 * (1 - 1e-10) * sum(square(mdivide_left_tri_low(corner,
        to_pull[at] * holes_rows[holes_rows_from[p]:holes_rows_to[p]]')));
  }

  // A row with many holes is scored on what it has.
  for (p in 1:seen_patterns) {
    int n = seen_to[p] - seen_from[p] + 1;
    array[n] int at = seen[seen_from[p]:seen_to[p]];
    matrix[seen_rows_to[p] - seen_rows_from[p] + 1, 6] own =
        seen_rows[seen_rows_from[p]:seen_rows_to[p]];
    matrix[n, n] corner = cholesky_decompose(Sigma[at, at]);
    target += -seen_count[p] * sum(log(diagonal(corner)))
        - 0.5 * sum(square(mdivide_left_tri_low(corner, own[, 3:][, at]'
        - append_col(mu[at], Pi[at]) * own[, 1:2]')));
  }
}
