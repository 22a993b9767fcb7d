// Written by semstan for this model:
//   f =~ 1*i1 + i3 + i5 + i7 + i9 + i11 + i13 + i15 + i17 + i19 + i21 + i23
//   g =~ 1*i2 + i4 + i6 + i8 + i10 + i12 + i14 + i16 + i18 + i20 + i22 + i24
//   f ~ age
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances.
data {
  int<lower=1> N;  // rows
  // means of i1, i3, i5, i7, i9, i11, i13, i15, i17, i19, i21, i23, i2, i4, i6, i8, i10, i12, i14,
  // i16, i18, i20, i22, i24
  vector[24] y_mean;
  vector[1] x_mean;  // means of age
  // The covariance matrix (divisor N) is append_row(x_root, y_root) times its transpose.
  matrix[1, 25] x_root;
  matrix[24, 25] y_root;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[22] lambda_prior_sd;
  vector[1] beta_prior_sd;
  vector[24] nu_prior_mean;
  vector[24] nu_prior_sd;
  vector[24] psi_prior_sd;
  vector[2] sigma_prior_sd;
  vector<lower=0>[24] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[24] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[2] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[22] lambda_floor;
  matrix[22, 3] lambda_weights;
  real mean_age;
}
parameters {
  // Loadings, before the scaling below: [1] f =~ i3, [2] f =~ i5, [3] f =~ i7, [4] f =~ i9,
  // [5] f =~ i11, [6] f =~ i13, [7] f =~ i15, [8] f =~ i17, [9] f =~ i19, [10] f =~ i21,
  // [11] f =~ i23, [12] g =~ i4, [13] g =~ i6, [14] g =~ i8, [15] g =~ i10, [16] g =~ i12,
  // [17] g =~ i14, [18] g =~ i16, [19] g =~ i18, [20] g =~ i20, [21] g =~ i22, [22] g =~ i24
  vector[22] lambda_scaled;
  vector[1] beta;  // Regression coefficients: [1] f ~ age
  // Intercepts: [1] i1 ~1, [2] i3 ~1, [3] i5 ~1, [4] i7 ~1, [5] i9 ~1, [6] i11 ~1, [7] i13 ~1,
  // [8] i15 ~1, [9] i17 ~1, [10] i19 ~1, [11] i21 ~1, [12] i23 ~1, [13] i2 ~1, [14] i4 ~1,
  // [15] i6 ~1, [16] i8 ~1, [17] i10 ~1, [18] i12 ~1, [19] i14 ~1, [20] i16 ~1, [21] i18 ~1,
  // [22] i20 ~1, [23] i22 ~1, [24] i24 ~1
  vector[24] nu_centred;
  // Residual SDs, before the softplus that gives psi: [1] i1 ~~ i1, [2] i3 ~~ i3, [3] i5 ~~ i5,
  // [4] i7 ~~ i7, [5] i9 ~~ i9, [6] i11 ~~ i11, [7] i13 ~~ i13, [8] i15 ~~ i15, [9] i17 ~~ i17,
  // [10] i19 ~~ i19, [11] i21 ~~ i21, [12] i23 ~~ i23, [13] i2 ~~ i2, [14] i4 ~~ i4, [15] i6 ~~ i6,
  // [16] i8 ~~ i8, [17] i10 ~~ i10, [18] i12 ~~ i12, [19] i14 ~~ i14, [20] i16 ~~ i16,
  // [21] i18 ~~ i18, [22] i20 ~~ i20, [23] i22 ~~ i22, [24] i24 ~~ i24
  vector[24] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f, [2] g ~~ g
  vector[2] sigma_raw;
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[24] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[2] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[22] lambda_multiplier = sqrt(lambda_floor
      + lambda_weights * square(append_row(beta, sigma)));
  vector[22] lambda = lambda_scaled ./ lambda_multiplier;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real f_shift = mean_age * beta[1];
  vector[24] nu = nu_centred - [f_shift, f_shift * lambda[1], f_shift * lambda[2],
      f_shift * lambda[3], f_shift * lambda[4], f_shift * lambda[5], f_shift * lambda[6],
      f_shift * lambda[7], f_shift * lambda[8], f_shift * lambda[9], f_shift * lambda[10],
      f_shift * lambda[11], 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]';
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

  // Loadings. Columns: f, g
  matrix[24, 2] Lambda = [
      [1, 0],  // i1
      [lambda[1], 0],  // i3
      [lambda[2], 0],  // i5
      [lambda[3], 0],  // i7
      [lambda[4], 0],  // i9
      [lambda[5], 0],  // i11
      [lambda[6], 0],  // i13
      [lambda[7], 0],  // i15
      [lambda[8], 0],  // i17
      [lambda[9], 0],  // i19
      [lambda[10], 0],  // i21
      [lambda[11], 0],  // i23
      [0, 1],  // i2
      [0, lambda[12]],  // i4
      [0, lambda[13]],  // i6
      [0, lambda[14]],  // i8
      [0, lambda[15]],  // i10
      [0, lambda[16]],  // i12
      [0, lambda[17]],  // i14
      [0, lambda[18]],  // i16
      [0, lambda[19]],  // i18
      [0, lambda[20]],  // i20
      [0, lambda[21]],  // i22
      [0, lambda[22]]];  // i24
  // The implied covariance is common * common' + diag(unique^2).
  matrix[24, 2] common = diag_post_multiply(Lambda, sigma);
  vector[24] unique = psi;
  vector[24] mu = nu;  // the implied means
  // Slopes. Columns: age
  matrix[2, 1] Gamma = [
      [beta[1]],  // f
      [0]];  // g
  matrix[24, 1] Pi = Lambda * Gamma;  // reduced-form slopes

  // The normal log likelihood of all rows is -N / 2 * (log(det(Sigma)) + the mean of r' *
  // inverse(Sigma) * r) for their residuals r, which needs only the residuals' mean and a root of
  // their covariance matrix.
  matrix[24, 25] residual_root = y_root - Pi * x_root;
  vector[24] residual_mean = y_mean - mu - Pi * x_mean;
  // By Woodbury's identity the inverse of Sigma is diag(weight) - low_rank' * low_rank, so only a 2
  // x 2 matrix is factorized.
  vector[24] weight = inv_square(unique);
  matrix[24, 2] weighted = rep_matrix(weight, 2) .* common;
  matrix[2, 2] L = cholesky_decompose(add_diag(crossprod(common ./ rep_matrix(unique, 2)), 1));
  matrix[2, 24] low_rank = mdivide_left_tri_low(L, weighted');
  target += -N * (sum(log(diagonal(L))) + sum(log(unique)));
  // As a residual SD nears 0, huge terms cancel here. 1e-10 is more than their rounding error and
  // too little to matter, so with it rounding can only lower the density, and makes no false peak.
  target += -0.5 * N * ((1 + 1e-10) * dot_product(weight,
      rows_dot_self(residual_root) + square(residual_mean)) - sum(square(low_rank * residual_root))
      - dot_self(low_rank * residual_mean));
}
