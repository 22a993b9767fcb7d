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
  matrix[3, 3] beta_basis;
  matrix[1, 4] alpha_basis;
  vector<lower=0>[2] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[1] sigma_softplus_scale;  // where the softplus turns linear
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
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[3] beta = beta_basis * beta_orthogonal;
  vector[1] alpha_centred = alpha_basis * append_row(alpha_orthogonal, beta_orthogonal);

  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[2] psi = psi_softplus_scale .* log1p_exp(psi_raw);
  vector<lower=0>[1] sigma = sigma_softplus_scale .* log1p_exp(sigma_raw);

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
  target += sum(log_inv_logit(psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_raw));  // the softplus's Jacobian

  // Between clusters
  matrix[2, 2] Sigma_between = diag_matrix(square([psi[2], sigma[1]]'));  // the implied covariance
  vector[2] mu_between = [nu[1], alpha[1]]';
  // Slopes. Columns: w1
  matrix[2, 1] Pi_between = [
      [beta[2]],  // y1
      [beta[3]]];  // s
  // Cluster effects are measured from their means, which keeps the digits when predictors are far
  // from 0.
  vector[2] effect_means = mu_between[1:2];
  mu_between[1:2] = rep_vector(0, 2);

  // The latent terms are y1, s. Given them this is a regression, whose whitened residual is
  // from_data * (1, x, y) + from_latent * terms. Its square is that of the first part, plus 2 *
  // score' * terms + terms' * W * terms.
  matrix[2, 4] to_residual_between =
      append_col(append_col(-mu_between, -Pi_between), identity_matrix(2));
  matrix[2, 2] L_between = cholesky_decompose(Sigma_between);
  matrix[2, 4] whitened_between = mdivide_left_tri_low(L_between, to_residual_between);
  matrix[2, 2] from_data_between = whitened_between[, 1:2];
  target += -count_between * sum(log(diagonal(L_between)))
      - 0.5 * sum(square(from_data_between * root_between'));
  matrix[2, 2] from_latent_between = whitened_between[, 3:4];
  matrix[2, 2] W_between = crossprod(from_latent_between);
  matrix[2, 2] to_score_between = from_data_between' * from_latent_between;
  vector[J] score_y1_between = table_between * to_score_between[, 1];
  vector[J] score_s_between = table_between * to_score_between[, 2];

  // Within clusters
  matrix[1, 1] Sigma_within = diag_matrix(square(psi[1:1]));  // the implied covariance
  vector[1] mu_within = rep_vector(0, 1);
  // Slopes. Columns: age, x1
  matrix[1, 2] Pi_within = [
      [beta[1], 0]];  // y1
  // Slopes. Columns: the cluster's y1, the products that act on y1
  matrix[1, 2] Delta_within = [
      [1, 1]];  // y1
  mu_within += Delta_within[, 1] * effect_means[1];
  Pi_within[, 2] += Delta_within[, 2] * effect_means[2];

  // The latent terms are the cluster's y1, the products that act on y1. Given them this is a
  // regression, whose whitened residual is from_data * (1, x, y) + from_latent * terms. Its square
  // is that of the first part, plus 2 * score' * terms + terms' * W * terms.
  matrix[1, 6] to_residual_within =
      append_col(append_col(-mu_within, -Pi_within), append_col(identity_matrix(1), -Delta_within));
  matrix[1, 1] L_within = cholesky_decompose(Sigma_within);
  matrix[1, 6] whitened_within = mdivide_left_tri_low(L_within, to_residual_within);
  matrix[1, 4] from_data_within = whitened_within[, 1:4];
  target += -count_within * sum(log(diagonal(L_within)))
      - 0.5 * sum(square(from_data_within * root_within'));
  matrix[1, 2] from_latent_within = whitened_within[, 5:6];
  matrix[2, 2] W_within = crossprod(from_latent_within);
  matrix[4, 2] to_score_within = from_data_within' * from_latent_within;
  vector[J] sum_score_y1 = sums * to_score_within[, 1];
  vector[J] sum_x1_score_y1_products = sums_by_x1 * to_score_within[, 2];

  // The density is now normal in y1 and s: complete the square to integrate exactly.
  vector[J] precision_1 = W_within[1, 1] * sums[, 1] + W_between[1, 1];
  vector[J] information_1_1 = sum_score_y1 + score_y1_between;
  vector[J] information_1_2 = W_within[1, 2] * sums[, 3] + W_between[1, 2];
  vector[J] ratio_1_1 = information_1_1 ./ precision_1;
  vector[J] ratio_1_2 = information_1_2 ./ precision_1;
  vector[J] precision_2 = W_within[2, 2] * sums_by_x1[, 3] + W_between[2, 2]
      - information_1_2 .* ratio_1_2;
  vector[J] information_2 = sum_x1_score_y1_products + score_s_between
      - information_1_2 .* ratio_1_1;
  vector[J] ratio_2 = information_2 ./ precision_2;
  target += -0.5 * (sum(log(precision_1)) + sum(log(precision_2))
      - dot_product(information_1_1, ratio_1_1) - dot_product(information_2, ratio_2));
}
