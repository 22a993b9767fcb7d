// Written by semstan for this model:
//   level: within
//     y1 ~ x1 + z + x1:z + age
//   level: between
//     y1 ~ w1
//     y1 ~~ y1
// The likelihood is exact. Latent variables and cluster effects are integrated out: the rows enter
// through one pooled cross-product, and the cluster means through one for each distinct cluster
// size.
data {
  real<lower=0> within_df;  // rows minus clusters
  // A root of the cross-product of deviations from the cluster means
  matrix[4, 5] within_x;  // x1, z, x1:z, age
  matrix[1, 5] within_y;  // y1
  int<lower=1> S;  // distinct cluster sizes
  vector[S] cluster_size;
  vector[S] clusters;  // how many have each size
  // For each size, a root of the cross-product of the cluster means
  array[S] matrix[6, 7] between_x;  // 1, w1, x1, z, x1:z, age
  array[S] matrix[1, 7] between_y;  // y1

  // Numbers that fit the priors and the sampler to the data's scale
  vector[5] beta_prior_sd;
  vector[1] nu_prior_mean;
  vector[1] nu_prior_sd;
  vector[2] psi_prior_sd;
  vector<lower=0>[2] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] psi_sharpness;  // more data bend it more sharply
  matrix[5, 5] beta_basis;
  real mean_x1;
  real mean_z;
  real mean_age;
  real mean_w1;
}
parameters {
  // Regression coefficients: [1] y1 ~ x1 [within], [2] y1 ~ z [within], [3] y1 ~ x1:z [within],
  // [4] y1 ~ age [within], [5] y1 ~ w1 [between]
  vector[5] beta_orthogonal;
  vector[1] nu_centred;  // Intercepts: [1] y1 ~1 [between]
  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1 [within], [2] y1 ~~ y1 [between]
  vector[2] psi_raw;
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[2] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[5] beta = beta_basis * beta_orthogonal;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real y1_within_shift = mean_x1 * beta[1] + mean_z * beta[2] + mean_x1 * mean_z * beta[3]
      + mean_age * beta[4];
  vector[1] nu = nu_centred - [y1_within_shift + mean_w1 * beta[5]]';
}
model {
  // Priors
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian

  // Within clusters
  matrix[1, 1] Sigma_within = diag_matrix(square(psi[1:1]));  // the implied covariance
  vector[1] mu_within = rep_vector(0, 1);  // the implied means
  // Slopes. Columns: x1, z, x1:z, age
  matrix[1, 4] Pi_within = [
      [beta[1], beta[2], beta[3], beta[4]]];  // y1

  // Between clusters
  matrix[1, 1] Sigma_between = diag_matrix(square(psi[2:2]));  // the implied covariance
  vector[1] mu_between = nu;  // the implied means
  // Slopes. Columns: w1
  matrix[1, 1] Pi_between = [
      [beta[5]]];  // y1

  // Deviations from the cluster means have the within covariance alone. Here and below, with Sigma
  // = L * L', a normal log density is -sum(log(diagonal(L))) less half the squares of inverse(L) *
  // residual.
  real L_within = sqrt(Sigma_within[1, 1]);
  matrix[1, 5] deviations = within_y - Pi_within * within_x;
  target += -within_df * log(L_within) - 0.5 * sum(square(deviations / L_within));

  // The cluster means' regression on the rows of between_x
  matrix[1, 6] slopes = append_col(append_col(mu_between + mu_within, Pi_between), Pi_within);

  // A cluster's mean has the between covariance, plus the within covariance over the cluster's
  // size.
  for (s in 1:S) {
    matrix[1, 1] Sigma = Sigma_between + Sigma_within / cluster_size[s];
    real L = sqrt(Sigma[1, 1]);
    matrix[1, 7] residuals = between_y[s] - slopes * between_x[s];
    target += -clusters[s] * log(L) - 0.5 * sum(square(residuals / L));
  }
}
