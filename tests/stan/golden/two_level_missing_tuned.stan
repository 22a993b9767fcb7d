// Written by semstan for this model:
//   level: within
//     h =~ 1*y1 + y2 + y3
//     h ~ z
//   level: between
//     h =~ 1*y1 + y2 + y3
//     w1 ~ h
//     y1 ~~ y1; y2 ~~ y2; y3 ~~ y3; w1 ~~ w1
//     h ~~ h
// The rows enter through each cluster's sums of products. The likelihood is exact: all latent
// variables and cluster effects are integrated out.
functions {
  // For each unit, the log integral over v of exp(-[v, 1] * form * [v, 1]' / 2), less a constant.
  // This is Gaussian elimination on the lower triangle, done for all units at once. A unit that
  // holds the sufficient statistics of `count` units gets the log determinant of each.
  vector integrate_normals(array[,] vector form, vector count) {
    int n = size(form);
    int units = rows(form[1, 1]);
    array[n, n] vector[units] left = form;  // what is left of it after each step
    vector[units] log_det = rep_vector(0, units);
    for (k in 1:(n - 1)) {  // complete the square in variable k
      log_det += log(left[k, k]);
      for (i in (k + 1):n) {
        vector[units] ratio = left[i, k] ./ left[k, k];
        for (j in (k + 1):i) {
          left[i, j] -= ratio .* left[j, k];
        }
      }
    }
    return -0.5 * (count .* log_det + left[n, n]);
  }

  // The sums of consecutive runs of `terms`; run j ends at last[j]
  vector sum_runs(vector terms, array[] int last) {
    vector[size(last)] so_far = cumulative_sum(terms)[last];
    return so_far - append_row(0, head(so_far, size(last) - 1));
  }
}
data {
  int<lower=1> J;  // clusters
  matrix[J, 2] table_between;  // columns: 1, w1
  int<lower=0> P_between;  // missingness patterns
  int<lower=0> S_between;  // their observed variables, in all
  array[S_between] int observed_between;  // the variables that each pattern has, end to end
  array[P_between] int observed_from_between;
  array[P_between] int observed_to_between;
  array[J] int pattern_between;  // each unit's pattern, by which the units are sorted
  array[P_between] int unit_from_between;
  array[P_between] int unit_to_between;
  vector[P_between] count_between;  // each pattern's rows
  int<lower=0> R_between;  // rows of all the roots
  matrix[R_between, 2] root_between;  // for each pattern, a root of the cross-product of 1, w1
  array[P_between] int root_from_between;
  array[P_between] int root_to_between;
  int<lower=1> C;  // cells: a cluster's rows of one missingness pattern
  array[C] int cell_cluster;
  array[C] int cell_order;  // the cells, cluster by cluster
  array[J] int cell_last;  // where each cluster's cells end in that order
  matrix[C, 5] sums;  // the sums over the rows of 1, z, y1, y2, y3
  int<lower=0> P_within;  // missingness patterns
  int<lower=0> S_within;  // their observed variables, in all
  array[S_within] int observed_within;  // the variables that each pattern has, end to end
  array[P_within] int observed_from_within;
  array[P_within] int observed_to_within;
  array[C] int pattern_within;  // each unit's pattern, by which the units are sorted
  array[P_within] int unit_from_within;
  array[P_within] int unit_to_within;
  vector[P_within] count_within;  // each pattern's rows
  int<lower=0> R_within;  // rows of all the roots
  // for each pattern, a root of the cross-product of 1, z, y1, y2, y3
  matrix[R_within, 5] root_within;
  array[P_within] int root_from_within;
  array[P_within] int root_to_within;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_prior_sd;
  vector[2] beta_prior_sd;
  vector[4] nu_prior_mean;
  vector[4] nu_prior_sd;
  vector[7] psi_prior_sd;
  vector[2] sigma_prior_sd;
  vector<lower=0>[7] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[7] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[2] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[4] lambda_floor;
  matrix[4, 4] lambda_weights;
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[2] beta_floor;
  matrix[2, 4] beta_weights;
  real mean_z;
}
parameters {
  // Loadings, before the scaling below: [1] h =~ y2 [within], [2] h =~ y3 [within],
  // [3] h =~ y2 [between], [4] h =~ y3 [between]
  vector[4] lambda_scaled;
  // Regression coefficients, before the scaling below: [1] h ~ z [within], [2] w1 ~ h [between]
  vector[2] beta_scaled;
  // Intercepts: [1] y1 ~1 [between], [2] y2 ~1 [between], [3] y3 ~1 [between], [4] w1 ~1 [between]
  vector[4] nu_centred;
  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1 [within], [2] y2 ~~ y2 [within],
  // [3] y3 ~~ y3 [within], [4] y1 ~~ y1 [between], [5] y2 ~~ y2 [between], [6] y3 ~~ y3 [between],
  // [7] w1 ~~ w1 [between]
  vector[7] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] h ~~ h [within], [2] h ~~ h [between]
  vector[2] sigma_raw;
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
  vector[2] beta_multiplier = sqrt(beta_floor
      + beta_weights * square(append_row(beta_scaled, sigma)));
  vector[2] beta = beta_scaled ./ beta_multiplier;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real h_within_shift = mean_z * beta[1];
  real y1_within_shift = h_within_shift;
  real y2_within_shift = h_within_shift * lambda[1];
  real y3_within_shift = h_within_shift * lambda[2];
  vector[4] nu = nu_centred - [y1_within_shift, y2_within_shift, y3_within_shift, 0]';
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling
  target += -sum(log(beta_multiplier));  // the Jacobian of that scaling

  // Between clusters
  vector[4] Lambda_between = [beta[2], 1, lambda[3], lambda[4]]';  // loadings on h
  vector[4] common_between = sigma[2] * Lambda_between;  // loadings on the standardized factor
  // the implied covariance
  matrix[4, 4] Sigma_between = add_diag(common_between * common_between',
      square(psi[{7, 4, 5, 6}]));
  vector[4] mu_between = nu[{4, 1, 2, 3}];  // the implied means
  // Cluster effects are measured from their means, which keeps the digits when predictors are far
  // from 0.
  vector[3] effect_means = mu_between[2:4];
  mu_between[2:4] = rep_vector(0, 3);

  // Let d be a row of the data, (1, w1), and t the unknown terms: [1] y1, [2] y2, [3] y3.
  // The residual, which is to_residual_between * (d, t), is multi_normal(0, Sigma_between).
  // Dividing it by the Cholesky factor L_between leaves independent standard normals,
  // from_data * d + from_latent * t. So -2 * the log density is the log determinant plus their
  // squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[4, 5] to_residual_between = append_col(-mu_between, identity_matrix(4));
  vector[J] score_y1_between;
  vector[J] score_y2_between;
  vector[J] score_y3_between;
  // numbers that a pattern's units share, handed to them below
  matrix[P_between, 6] by_pattern_between;
  // Each missingness pattern keeps only the n variables that it has.
  for (p in 1:P_between) {
    int n = observed_to_between[p] - observed_from_between[p] + 1;
    array[n] int has = observed_between[observed_from_between[p]:observed_to_between[p]];
    matrix[n, n] L_between = cholesky_decompose(Sigma_between[has, has]);
    matrix[n, 5] whitened_between = mdivide_left_tri_low(L_between, to_residual_between[has]);
    matrix[n, 2] from_data_between = whitened_between[, 1:2];
    // The determinant and |from_data * d|^2, summed over the rows
    target += -count_between[p] * sum(log(diagonal(L_between)))
        - 0.5 * sum(square(from_data_between * root_between[root_from_between[p]:root_to_between[p]]'));
    matrix[n, 3] from_latent_between = whitened_between[, 3:5];
    matrix[3, 3] W_between = crossprod(from_latent_between);
    // a row's scores are d' * to_score
    matrix[2, 3] to_score_between = from_data_between' * from_latent_between;
    score_y1_between[unit_from_between[p]:unit_to_between[p]] =
        table_between[unit_from_between[p]:unit_to_between[p]] * to_score_between[, 1];
    score_y2_between[unit_from_between[p]:unit_to_between[p]] =
        table_between[unit_from_between[p]:unit_to_between[p]] * to_score_between[, 2];
    score_y3_between[unit_from_between[p]:unit_to_between[p]] =
        table_between[unit_from_between[p]:unit_to_between[p]] * to_score_between[, 3];
    by_pattern_between[p] = [W_between[1, 1], W_between[1, 2], W_between[1, 3], W_between[2, 2],
        W_between[2, 3], W_between[3, 3]];
  }
  vector[J] W_1_1_between = by_pattern_between[, 1][pattern_between];
  vector[J] W_1_2_between = by_pattern_between[, 2][pattern_between];
  vector[J] W_1_3_between = by_pattern_between[, 3][pattern_between];
  vector[J] W_2_2_between = by_pattern_between[, 4][pattern_between];
  vector[J] W_2_3_between = by_pattern_between[, 5][pattern_between];
  vector[J] W_3_3_between = by_pattern_between[, 6][pattern_between];

  // Within clusters
  vector[3] Lambda_within = [1, lambda[1], lambda[2]]';  // loadings on h
  vector[3] common_within = sigma[1] * Lambda_within;  // loadings on the standardized factor
  // the implied covariance
  matrix[3, 3] Sigma_within = add_diag(common_within * common_within', square(psi[1:3]));
  vector[3] mu_within = rep_vector(0, 3);  // the implied means
  // Slopes. Columns: z
  row_vector[1] Gamma_within = [beta[1]];
  matrix[3, 1] Pi_within = Lambda_within * Gamma_within;  // reduced-form slopes
  // Slopes. Columns: the cluster's y1, the cluster's y2, the cluster's y3
  matrix[3, 3] Delta_within = [
      [1, 0, 0],  // y1
      [0, 1, 0],  // y2
      [0, 0, 1]];  // y3
  mu_within += Delta_within[, 1] * effect_means[1];
  mu_within += Delta_within[, 2] * effect_means[2];
  mu_within += Delta_within[, 3] * effect_means[3];

  // Let d be a row of the data, (1, z, y1, y2, y3), and t the unknown terms: [1] the cluster's y1,
  // [2] the cluster's y2, [3] the cluster's y3.
  // The residual, which is to_residual_within * (d, t), is multi_normal(0, Sigma_within). Dividing
  // it by the Cholesky factor L_within leaves independent standard normals,
  // from_data * d + from_latent * t. So -2 * the log density is the log determinant plus their
  // squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[3, 8] to_residual_within =
      append_col(append_col(-mu_within, -Pi_within), append_col(identity_matrix(3), -Delta_within));
  vector[C] sum_score_y1;
  vector[C] sum_score_y2;
  vector[C] sum_score_y3;
  // numbers that a pattern's units share, handed to them below
  matrix[P_within, 6] by_pattern_within;
  // Each missingness pattern keeps only the n variables that it has.
  for (p in 1:P_within) {
    int n = observed_to_within[p] - observed_from_within[p] + 1;
    array[n] int has = observed_within[observed_from_within[p]:observed_to_within[p]];
    matrix[n, n] L_within = cholesky_decompose(Sigma_within[has, has]);
    matrix[n, 8] whitened_within = mdivide_left_tri_low(L_within, to_residual_within[has]);
    matrix[n, 5] from_data_within = whitened_within[, 1:5];
    // The determinant and |from_data * d|^2, summed over the rows
    target += -count_within[p] * sum(log(diagonal(L_within)))
        - 0.5 * sum(square(from_data_within * root_within[root_from_within[p]:root_to_within[p]]'));
    matrix[n, 3] from_latent_within = whitened_within[, 6:8];
    matrix[3, 3] W_within = crossprod(from_latent_within);
    // a row's scores are d' * to_score
    matrix[5, 3] to_score_within = from_data_within' * from_latent_within;
    sum_score_y1[unit_from_within[p]:unit_to_within[p]] =
        sums[unit_from_within[p]:unit_to_within[p]] * to_score_within[, 1];
    sum_score_y2[unit_from_within[p]:unit_to_within[p]] =
        sums[unit_from_within[p]:unit_to_within[p]] * to_score_within[, 2];
    sum_score_y3[unit_from_within[p]:unit_to_within[p]] =
        sums[unit_from_within[p]:unit_to_within[p]] * to_score_within[, 3];
    by_pattern_within[p] = [W_within[1, 1], W_within[1, 2], W_within[1, 3], W_within[2, 2],
        W_within[2, 3], W_within[3, 3]];
  }
  vector[C] W_1_1_within = by_pattern_within[, 1][pattern_within];
  vector[C] W_1_2_within = by_pattern_within[, 2][pattern_within];
  vector[C] W_1_3_within = by_pattern_within[, 3][pattern_within];
  vector[C] W_2_2_within = by_pattern_within[, 4][pattern_within];
  vector[C] W_2_3_within = by_pattern_within[, 5][pattern_within];
  vector[C] W_3_3_within = by_pattern_within[, 6][pattern_within];
  // A cluster's log density is the sum of its rows', so from here on sums of products stand for d
  // and the scores.

  // The density is now normal in y1, y2 and y3. Minus twice its log is a quadratic form in these
  // and the constant 1, which is integrated exactly.
  array[4, 4] vector[J] form;
  form[1, 1] = sum_runs((W_1_1_within .* sums[, 1])[cell_order], cell_last) + W_1_1_between;
  form[2, 1] = 0.5 * sum_runs((2 * W_1_2_within .* sums[, 1])[cell_order], cell_last)
      + W_1_2_between;
  form[2, 2] = sum_runs((W_2_2_within .* sums[, 1])[cell_order], cell_last) + W_2_2_between;
  form[3, 1] = 0.5 * sum_runs((2 * W_1_3_within .* sums[, 1])[cell_order], cell_last)
      + W_1_3_between;
  form[3, 2] = 0.5 * sum_runs((2 * W_2_3_within .* sums[, 1])[cell_order], cell_last)
      + W_2_3_between;
  form[3, 3] = sum_runs((W_3_3_within .* sums[, 1])[cell_order], cell_last) + W_3_3_between;
  form[4, 1] = 0.5 * sum_runs((2 * sum_score_y1)[cell_order], cell_last) + score_y1_between;
  form[4, 2] = 0.5 * sum_runs((2 * sum_score_y2)[cell_order], cell_last) + score_y2_between;
  form[4, 3] = 0.5 * sum_runs((2 * sum_score_y3)[cell_order], cell_last) + score_y3_between;
  form[4, 4] = rep_vector(0, J);
  target += -0.5 * (-2 * sum(integrate_normals(form, rep_vector(1, J))));
}
