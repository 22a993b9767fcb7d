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
  real w1_bar;  // the mean of w1
  real x1_bar;  // the mean of x1
  real age_bar;  // the mean of age
}
parameters {
  real y1_within_on_age;
  real<lower=0> sd_y1_within;
  real intercept_s;
  real s_on_w1;
  real<lower=0> sd_s;
  real intercept_y1;
  real y1_between_on_w1;
  real<lower=0> sd_y1_between;
}
model {
  // Priors
  sd_y1_within ~ normal(0, 3.23);  // half-normal
  s_on_w1 ~ normal(0, 6.51);
  sd_s ~ normal(0, 2.7);  // half-normal
  sd_y1_between ~ normal(0, 4.27);  // half-normal
  // Priors on sums keep a predictor's origin, and its overlap with others, from mattering. An
  // intercept is taken at the predictors' means, and a slope as if later terms were left out.
  y1_within_on_age - 0.0012 * y1_between_on_w1 + 0.0303 * s_on_w1 ~ normal(0, 1.32);
  intercept_s + s_on_w1 * w1_bar + 0.389 * y1_within_on_age ~ normal(0, 10.9);
  intercept_y1 + intercept_s * x1_bar + s_on_w1 * w1_bar * x1_bar + age_bar * y1_within_on_age
      + w1_bar * y1_between_on_w1 ~ normal(0.8, 12.9);
  y1_between_on_w1 + 1.177 * s_on_w1 ~ normal(0, 8.32);

  // Between clusters
  // the implied covariance
  matrix[2, 2] Sigma_between = diag_matrix(square([sd_y1_between, sd_s]'));
  vector[2] mu_between = [intercept_y1, intercept_s]';
  // Slopes. Columns: w1
  matrix[2, 1] Pi_between = [
      [y1_between_on_w1],  // y1
      [s_on_w1]];  // s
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
  matrix[1, 1] Sigma_within = diag_matrix(square([sd_y1_within]'));  // the implied covariance
  vector[1] mu_within = rep_vector(0, 1);
  // Slopes. Columns: age, x1
  matrix[1, 2] Pi_within = [
      [y1_within_on_age, 0]];  // y1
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
