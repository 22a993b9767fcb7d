// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + age
//   x1 ~~ y1
//   f + h ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances, with a correction for each missingness pattern.
functions {
  // Vectors of one length, end to end
  vector stacked(array[] vector parts) {
    int n = rows(parts[1]);
    vector[size(parts) * n] whole;
    for (i in 1:size(parts)) {
      whole[((i - 1) * n + 1):(i * n)] = parts[i];
    }
    return whole;
  }
}
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  array[G] vector[6] y_mean_all;  // means of x1, x2, x3, y1, y2, y3
  array[G] vector[1] x_mean_all;  // means of age
  // The covariance matrix (divisor N) is append_row(x_root, y_root) times its transpose.
  array[G] matrix[1, 7] x_root_all;
  array[G] matrix[6, 7] y_root_all;
  // the rows that these moments describe, with means in place of missing values
  array[G] real N_filled_all;
  array[G] int<lower=0> missing_patterns_by_group;  // the missingness patterns of those rows
  array[G] int<lower=0> missing_length_by_group;
  array[G] int<lower=0> missing_height_by_group;
  vector[sum(missing_patterns_by_group)] missing_count_all;  // the rows of each pattern
  // its missing outcomes, which stand at missing_from:missing_to
  array[sum(missing_length_by_group)] int missing_all;
  array[sum(missing_patterns_by_group)] int missing_from_all;
  array[sum(missing_patterns_by_group)] int missing_to_all;
  // a root of its cross-product of (1, x, y)
  matrix[sum(missing_height_by_group), 8] missing_root_all;
  array[sum(missing_patterns_by_group)] int missing_root_from_all;
  array[sum(missing_patterns_by_group)] int missing_root_to_all;
  array[G] int<lower=0> observed_patterns_by_group;  // the patterns of the other rows
  array[G] int<lower=0> observed_length_by_group;
  array[G] int<lower=0> observed_height_by_group;
  vector[sum(observed_patterns_by_group)] observed_count_all;  // the rows of each pattern
  // its observed outcomes, which stand at observed_from:observed_to
  array[sum(observed_length_by_group)] int observed_all;
  array[sum(observed_patterns_by_group)] int observed_from_all;
  array[sum(observed_patterns_by_group)] int observed_to_all;
  // a root of its cross-product of (1, x, y)
  matrix[sum(observed_height_by_group), 8] observed_root_all;
  array[sum(observed_patterns_by_group)] int observed_root_from_all;
  array[sum(observed_patterns_by_group)] int observed_root_to_all;
  // Where each group's values begin and end
  array[G] int missing_patterns_from;
  array[G] int missing_patterns_to;
  array[G] int missing_length_from;
  array[G] int missing_length_to;
  array[G] int missing_height_from;
  array[G] int missing_height_to;
  array[G] int observed_patterns_from;
  array[G] int observed_patterns_to;
  array[G] int observed_length_from;
  array[G] int observed_length_to;
  array[G] int observed_height_from;
  array[G] int observed_height_to;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_free_prior_sd;
  vector[6] beta_free_prior_sd;
  vector[6] nu_free_prior_mean;
  vector[6] nu_free_prior_sd;
  vector[4] alpha_free_prior_sd;
  vector[18] psi_free_prior_sd;
  vector[6] sigma_free_prior_sd;
  vector<lower=0>[18] psi_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[18] psi_free_sharpness;  // more data bend it more sharply
  vector<lower=0>[6] sigma_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[6] sigma_free_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[6] beta_free_floor;
  int<lower=0> beta_free_weights_size;  // a sparse matrix, stored row by row
  array[7] int beta_free_weights_from;
  vector[beta_free_weights_size] beta_free_weights;
  array[beta_free_weights_size] int beta_free_weights_at;
  array[G, 4] int lambda_at;  // where each group's lambda stands in values
  array[G, 2] int beta_at;  // where each group's beta stands in values
  array[G, 1] int rho_at;  // where each group's rho stands in values
  array[G, 6] int psi_at;  // where each group's psi stands in values
  array[G, 2] int sigma_at;  // where each group's sigma stands in values
  array[G, 6] int nu_at;  // where each group's nu stands in values
  array[G, 2] int alpha_at;  // where each group's alpha stands in values
  vector[G] mean_age;
  array[6] int nu_free_shift;  // where each one's shift stands in shifts
  array[4] int alpha_free_shift;  // where each one's shift stands in shifts
  array[4] int alpha_free_baseline;  // and the first group's, for a difference from that
}
parameters {
  vector[4] lambda_free;  // Loadings, of all groups
  vector[6] beta_free_scaled;  // Regression coefficients, of all groups
  vector[6] nu_free_centred;  // Intercepts, of all groups
  vector[4] alpha_free_centred;  // Latent means and intercepts, of all groups
  vector[18] psi_free_raw;  // Residual SDs, of all groups
  vector[6] sigma_free_raw;  // SDs of latent variables or their disturbances, of all groups
  vector<lower=-1, upper=1>[3] rho_free;  // Correlations, of all groups
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[18] psi_free =
      psi_free_softplus_scale .* log1p_exp(psi_free_sharpness .* psi_free_raw);
  vector<lower=0>[6] sigma_free =
      sigma_free_softplus_scale .* log1p_exp(sigma_free_sharpness .* sigma_free_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[6] beta_free_multiplier =
      sqrt(beta_free_floor + csr_matrix_times_vector(6, 6, beta_free_weights, beta_free_weights_at,
      beta_free_weights_from, square(sigma_free)));
  vector[6] beta_free = beta_free_scaled ./ beta_free_multiplier;
  // Every distinct value, free or fixed. Groups that share a parameter point to the same entry.
  vector[48] values = append_row(append_row(append_row(lambda_free, beta_free),
      append_row(nu_free_centred, alpha_free_centred)),
      append_row(append_row(square(psi_free), square(sigma_free)), append_row(rho_free, [0]')));

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real h_first_shift = 0;
  array[G] vector[4] group_shifts;
  for (g in 1:G) {
    // Loadings: [1] f =~ x2, [2] f =~ x3, [3] h =~ y2, [4] h =~ y3
    vector[4] lambda = values[lambda_at[g]];
    vector[2] beta = values[beta_at[g]];  // Regression coefficients: [1] h ~ f, [2] h ~ age
    real h_shift = mean_age[g] * beta[2];
    h_first_shift = g == 1 ? h_shift : h_first_shift;
    group_shifts[g] = [-h_first_shift, -h_first_shift * lambda[3], -h_first_shift * lambda[4],
        -h_shift]';
  }
  vector[1 + 4 * G] shifts = append_row(0, stacked(group_shifts));
  vector[6] nu_free = nu_free_centred + shifts[nu_free_shift];
  values[11:16] = nu_free;
  vector[4] alpha_free = alpha_free_centred + shifts[alpha_free_shift]
      - shifts[alpha_free_baseline];
  values[17:20] = alpha_free;
}
model {
  // Priors
  lambda_free ~ normal(0, lambda_free_prior_sd);
  beta_free ~ normal(0, beta_free_prior_sd);
  nu_free_centred ~ normal(nu_free_prior_mean, nu_free_prior_sd);
  alpha_free_centred ~ normal(0, alpha_free_prior_sd);
  psi_free ~ normal(0, psi_free_prior_sd);
  sigma_free ~ normal(0, sigma_free_prior_sd);
  rho_free ~ uniform(-1, 1);
  target += sum(log_inv_logit(psi_free_sharpness .* psi_free_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_free_sharpness .* sigma_free_raw));  // the softplus's Jacobian
  target += -sum(log(beta_free_multiplier));  // the Jacobian of that scaling

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    // Loadings: [1] f =~ x2, [2] f =~ x3, [3] h =~ y2, [4] h =~ y3
    vector[4] lambda = values[lambda_at[g]];
    vector[2] beta = values[beta_at[g]];  // Regression coefficients: [1] h ~ f, [2] h ~ age
    vector[1] rho = values[rho_at[g]];  // Correlations: [1] x1 ~~ y1
    // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] y1 ~~ y1, [5] y2 ~~ y2,
    // [6] y3 ~~ y3
    vector[6] psi = sqrt(values[psi_at[g]]);
    // SDs of latent variables or their disturbances: [1] f ~~ f, [2] h ~~ h
    vector[2] sigma = sqrt(values[sigma_at[g]]);
    // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] y1 ~1, [5] y2 ~1, [6] y3 ~1
    vector[6] nu = values[nu_at[g]];
    vector[2] alpha = values[alpha_at[g]];  // Latent means and intercepts: [1] f ~1, [2] h ~1
    vector[6] y_mean = y_mean_all[g];
    vector[1] x_mean = x_mean_all[g];
    matrix[1, 7] x_root = x_root_all[g];
    matrix[6, 7] y_root = y_root_all[g];
    real N_filled = N_filled_all[g];
    int missing_patterns = missing_patterns_by_group[g];
    int missing_length = missing_length_by_group[g];
    int missing_height = missing_height_by_group[g];
    vector[missing_patterns] missing_count =
        missing_count_all[missing_patterns_from[g]:missing_patterns_to[g]];
    array[missing_length] int missing = missing_all[missing_length_from[g]:missing_length_to[g]];
    array[missing_patterns] int missing_from =
        missing_from_all[missing_patterns_from[g]:missing_patterns_to[g]];
    array[missing_patterns] int missing_to =
        missing_to_all[missing_patterns_from[g]:missing_patterns_to[g]];
    matrix[missing_height, 8] missing_root =
        missing_root_all[missing_height_from[g]:missing_height_to[g]];
    array[missing_patterns] int missing_root_from =
        missing_root_from_all[missing_patterns_from[g]:missing_patterns_to[g]];
    array[missing_patterns] int missing_root_to =
        missing_root_to_all[missing_patterns_from[g]:missing_patterns_to[g]];
    int observed_patterns = observed_patterns_by_group[g];
    int observed_length = observed_length_by_group[g];
    int observed_height = observed_height_by_group[g];
    vector[observed_patterns] observed_count =
        observed_count_all[observed_patterns_from[g]:observed_patterns_to[g]];
    array[observed_length] int observed =
        observed_all[observed_length_from[g]:observed_length_to[g]];
    array[observed_patterns] int observed_from =
        observed_from_all[observed_patterns_from[g]:observed_patterns_to[g]];
    array[observed_patterns] int observed_to =
        observed_to_all[observed_patterns_from[g]:observed_patterns_to[g]];
    matrix[observed_height, 8] observed_root =
        observed_root_all[observed_height_from[g]:observed_height_to[g]];
    array[observed_patterns] int observed_root_from =
        observed_root_from_all[observed_patterns_from[g]:observed_patterns_to[g]];
    array[observed_patterns] int observed_root_to =
        observed_root_to_all[observed_patterns_from[g]:observed_patterns_to[g]];

    // Loadings. Columns: f, h
    matrix[6, 2] Lambda = [
        [1, 0],  // x1
        [lambda[1], 0],  // x2
        [lambda[2], 0],  // x3
        [0, 1],  // y1
        [0, lambda[3]],  // y2
        [0, lambda[4]]];  // y3
    // Paths. Columns: f, h
    matrix[2, 2] B = [
        [0, 0],  // f
        [beta[1], 0]];  // h
    // total effects, along all paths; A / B is A * inverse(B)
    matrix[6, 2] total = Lambda / (identity_matrix(2) - B);
    // Cholesky factor for x1, x2, x3, y1, y2 and y3
    matrix[6, 6] L_Theta = diag_matrix([0, psi[2], psi[3], 0, psi[5], psi[6]]');
    // x1, y1
    L_Theta[{1, 4}, {1, 4}] = diag_pre_multiply(psi[{1, 4}],
        cholesky_decompose([[1, rho[1]], [rho[1], 1]]));
    // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
    // this is Lambda * Phi * Lambda' + Theta.
    // the implied covariance
    matrix[6, 6] Sigma = tcrossprod(diag_post_multiply(total, sigma)) + tcrossprod(L_Theta);
    vector[6] mu = nu + total * alpha;  // the implied means
    // Slopes. Columns: age
    matrix[2, 1] Gamma = [
        [0],  // f
        [beta[2]]];  // h
    matrix[6, 1] Pi = total * Gamma;  // reduced-form slopes

    // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
    // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
    // their covariance matrix. With Sigma = L * L', the first term is twice the sum of
    // log(diagonal(L)), and the second the squares of inverse(L) * r.
    matrix[6, 7] residual_root = y_root - Pi * x_root;
    vector[6] residual_mean = y_mean - mu - Pi * x_mean;
    matrix[6, 6] L = cholesky_decompose(Sigma);
    target += -N_filled * sum(log(diagonal(L)))
        - 0.5 * N_filled * sum(square(mdivide_left_tri_low(L,
        append_col(residual_root, residual_mean))));

    // A row with few missing values was counted above as if complete. Integrating those values out
    // again needs only their block of the precision matrix, and their part of the information
    // vector precision * residual.
    matrix[6, 6] precision = crossprod(mdivide_left_tri_low(L, identity_matrix(6)));
    matrix[6, 8] to_information = append_col(-(precision * append_col(mu, Pi)), precision);
    for (p in 1:missing_patterns) {
      int n = missing_to[p] - missing_from[p] + 1;
      array[n] int lacks = missing[missing_from[p]:missing_to[p]];
      matrix[n, n] L_missing = cholesky_decompose(precision[lacks, lacks]);
      // Near a singular covariance matrix this cancels a huge term. 1e-10 is more than its rounding
      // error and too little to matter, so with it rounding can only lower the density, and makes
      // no false peak.
      target += -missing_count[p] * sum(log(diagonal(L_missing)))
          + 0.5 * (1 - 1e-10) * sum(square(mdivide_left_tri_low(L_missing,
          to_information[lacks] * missing_root[missing_root_from[p]:missing_root_to[p]]')));
    }

    // A row with many missing values has the normal density of its observed ones.
    for (p in 1:observed_patterns) {
      int n = observed_to[p] - observed_from[p] + 1;
      array[n] int has = observed[observed_from[p]:observed_to[p]];
      matrix[observed_root_to[p] - observed_root_from[p] + 1, 8] root =
          observed_root[observed_root_from[p]:observed_root_to[p]];
      matrix[n, n] L_observed = cholesky_decompose(Sigma[has, has]);
      target += -observed_count[p] * sum(log(diagonal(L_observed)))
          - 0.5 * sum(square(mdivide_left_tri_low(L_observed,
          root[, 3:][, has]' - append_col(mu[has], Pi[has]) * root[, 1:2]')));
    }
  }
}
