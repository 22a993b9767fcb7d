// Written by semstan for this model:
//   level: within
//     y1 ~ rv("s")*x1 + age
//   level: between
//     y1 ~ w1
//     s ~ w1
//     y1 ~~ y1; s ~~ s
//     s ~ 1
// The rows enter through each cluster's sums of products. The likelihood is exact: all latent
// variables and cluster effects are integrated out.
data {
  int<lower=1> J;  // clusters
  matrix[J, 2] table_between;  // columns: 1, w1
  real count_between;  // rows
  matrix[2, 2] root_between;  // root' * root is the cross-product of the rows of 1, w1
  matrix[J, 4] sums;  // the sums over the rows of 1, age, x1, y1
  matrix[J, 4] sums_by_x1;  // the sums of 1, age, x1, y1, each times x1
  real count_within;  // rows
  matrix[4, 4] root_within;  // root' * root is the cross-product of the rows of 1, age, x1, y1

  // Numbers that fit the priors and the sampler to the data's scale
  vector[3] beta_prior_sd;
  vector[1] nu_prior_mean;
  vector[1] nu_prior_sd;
  vector[1] alpha_prior_sd;
  vector[2] psi_prior_sd;
  vector[1] sigma_prior_sd;
  vector<lower=0>[2] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[1] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[1] sigma_sharpness;  // more data bend it more sharply
  matrix[3, 3] beta_basis;
  matrix[1, 4] alpha_basis;
  real mean_x1;
  real mean_w1;
  real mean_age;
}
parameters {
  // Regression coefficients: [1] y1 ~ age [within], [2] y1 ~ w1 [between], [3] s ~ w1 [between]
  vector[3] beta_orthogonal;
  vector[1] nu_centred;  // Intercepts: [1] y1 ~1 [between]
  vector[1] alpha_orthogonal;  // Latent means and intercepts: [1] s ~1 [between]
  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1 [within], [2] y1 ~~ y1 [between]
  vector[2] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] s ~~ s [between]
  vector[1] sigma_raw;
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[2] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[1] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[3] beta = beta_basis * beta_orthogonal;
  vector[1] alpha_centred = alpha_basis * append_row(alpha_orthogonal, beta_orthogonal);

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real s_shift = mean_w1 * beta[3];
  real y1_within_shift = mean_x1 * alpha_centred[1] + mean_age * beta[1];
  vector[1] nu = nu_centred - [y1_within_shift + mean_w1 * beta[2]]';
  vector[1] alpha = alpha_centred - [s_shift]';
}
model {
  // Priors
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  alpha_orthogonal ~ normal(0, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian

  // Between clusters
  matrix[2, 2] Sigma_between = diag_matrix(square([psi[2], sigma[1]]'));  // the implied covariance
  vector[2] mu_between = [nu[1], alpha[1]]';  // the implied means
  // Slopes. Columns: w1
  matrix[2, 1] Pi_between = [
      [beta[2]],  // y1
      [beta[3]]];  // s
  // Cluster effects are measured from their means, which keeps the digits when predictors are far
  // from 0.
  vector[2] effect_means = mu_between[1:2];
  mu_between[1:2] = rep_vector(0, 2);

  // Let d be a row of the data, (1, w1), and t the unknown terms: [1] y1, [2] s.
  // The residual, which is to_residual_between * (d, t), is multi_normal(0, Sigma_between).
  // Dividing it by the Cholesky factor L_between leaves independent standard normals,
  // from_data * d + from_latent * t. So -2 * the log density is the log determinant plus their
  // squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[2, 4] to_residual_between =
      append_col(append_col(-mu_between, -Pi_between), identity_matrix(2));
  matrix[2, 2] L_between = cholesky_decompose(Sigma_between);
  matrix[2, 4] whitened_between = mdivide_left_tri_low(L_between, to_residual_between);
  matrix[2, 2] from_data_between = whitened_between[, 1:2];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count_between * sum(log(diagonal(L_between)))
      - 0.5 * sum(square(from_data_between * root_between'));
  matrix[2, 2] from_latent_between = whitened_between[, 3:4];
  matrix[2, 2] W_between = crossprod(from_latent_between);
  // a row's scores are d' * to_score
  matrix[2, 2] to_score_between = from_data_between' * from_latent_between;
  vector[J] score_y1_between = table_between * to_score_between[, 1];
  vector[J] score_s_between = table_between * to_score_between[, 2];

  // Within clusters
  matrix[1, 1] Sigma_within = diag_matrix(square(psi[1:1]));  // the implied covariance
  vector[1] mu_within = rep_vector(0, 1);  // the implied means
  // Slopes. Columns: age, x1
  matrix[1, 2] Pi_within = [
      [beta[1], 0]];  // y1
  // Slopes. Columns: the cluster's y1, the sum of the product terms in the equation of y1
  matrix[1, 2] Delta_within = [
      [1, 1]];  // y1
  mu_within += Delta_within[, 1] * effect_means[1];
  Pi_within[, 2] += Delta_within[, 2] * effect_means[2];

  // Let d be a row of the data, (1, age, x1, y1), and t the unknown terms: [1] the cluster's y1,
  // [2] the sum of the product terms in the equation of y1.
  // The residual, which is to_residual_within * (d, t), is multi_normal(0, Sigma_within). Dividing
  // it by its SD L_within leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[1, 6] to_residual_within =
      append_col(append_col(-mu_within, -Pi_within), append_col(identity_matrix(1), -Delta_within));
  real L_within = sqrt(Sigma_within[1, 1]);
  matrix[1, 6] whitened_within = to_residual_within / L_within;
  matrix[1, 4] from_data_within = whitened_within[, 1:4];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count_within * log(L_within) - 0.5 * sum(square(from_data_within * root_within'));
  matrix[1, 2] from_latent_within = whitened_within[, 5:6];
  matrix[2, 2] W_within = crossprod(from_latent_within);
  // a row's scores are d' * to_score
  matrix[4, 2] to_score_within = from_data_within' * from_latent_within;
  vector[J] sum_score_y1 = sums * to_score_within[, 1];
  vector[J] sum_x1_score_y1_products = sums_by_x1 * to_score_within[, 2];
  // A cluster's log density is the sum of its rows', so from here on sums of products stand for d
  // and the scores.

  // Integrate exactly over y1 and s, one after the other. In such a variable v, -2 * the log
  // density is precision * v^2 + 2 * b * v + the rest, where b is `linear` plus any `cross`
  // coefficients times their variables. By completing the square, the integral leaves
  // log(precision) - b^2 / precision + the rest.
  vector[J] precision_y1 = W_within[1, 1] * sums[, 1] + W_between[1, 1];
  vector[J] linear_y1 = sum_score_y1 + score_y1_between;
  vector[J] cross_y1_s = W_within[1, 2] * sums[, 3] + W_between[1, 2];
  vector[J] ratio_y1 = linear_y1 ./ precision_y1;
  vector[J] ratio_y1_s = cross_y1_s ./ precision_y1;
  vector[J] precision_s = W_within[2, 2] * sums_by_x1[, 3] + W_between[2, 2]
      - cross_y1_s .* ratio_y1_s;
  vector[J] linear_s = sum_x1_score_y1_products + score_s_between - cross_y1_s .* ratio_y1;
  vector[J] ratio_s = linear_s ./ precision_s;
  target += -0.5 * (sum(log(precision_y1)) + sum(log(precision_s))
      - dot_product(linear_y1, ratio_y1) - dot_product(linear_s, ratio_s));
}
