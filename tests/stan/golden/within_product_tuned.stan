// Written by semstan for this model:
//   level: within
//     f =~ 1*x1 + x2 + x3
//     g =~ 1*m1 + m2 + m3
//     y1 ~ rv("s")*f + g + f:g
//     f ~~ g
//   level: between
//     y1 ~~ s
//     y1 ~~ y1; s ~~ s
//     s ~ 1
// This model has no faster plan than to sample its latent variables, each in standardized form.
// The standard normals (`_z`) become residuals by a normal approximation to their posterior, which
// affects the speed and not the result. It reads each outcome as a normal measurement of its linear
// predictor. In a residual v, -2 * that log density is precision * v^2 + 2 * (linear + any cross
// coefficients times their residuals) * v + the rest. Completing the square in one after another
// leaves each one normal given the later ones, with minus the `ratio`s as its intercept and slopes.
// A cluster's residuals are set first. For them, its rows' residuals of each latent are summed up
// by their mean, and by their slope on any predictor with a random slope. Those aren't sampled: a
// Kalman filter follows their `expected` values and `cov`ariances. Each row's residuals are then
// set given the cluster's.
functions {
  // The sums of consecutive runs of `terms`; run j ends at last[j]
  vector sum_runs(vector terms, array[] int last) {
    vector[size(last)] so_far = cumulative_sum(terms)[last];
    return so_far - append_row(0, head(so_far, size(last) - 1));
  }
}
data {
  int<lower=1> N;  // rows
  int<lower=1> J;  // clusters
  array[N] int<lower=1> cluster;  // of each row
  vector[N] x1;
  vector[N] x2;
  vector[N] x3;
  vector[N] m1;
  vector[N] m2;
  vector[N] m3;
  vector[N] y1;
  array[J] int cluster_last;  // where each cluster's rows end

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_prior_sd;
  vector[2] beta_prior_sd;
  vector[7] nu_prior_mean;
  vector[7] nu_prior_sd;
  vector[1] alpha_prior_sd;
  vector[8] psi_prior_sd;
  vector[3] sigma_prior_sd;
  vector<lower=0>[8] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[8] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[3] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[4] lambda_floor;
  matrix[4, 3] lambda_weights;
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[2] beta_floor;
  matrix[2, 3] beta_weights;
  matrix[2, 2] beta_basis;
  matrix[1, 3] alpha_basis;
  // makes y1 and s from the orthogonalized ones, which have the priors
  matrix[2, 2] y1_between_basis;
}
parameters {
  // Loadings, before the scaling below: [1] f =~ x2 [within], [2] f =~ x3 [within],
  // [3] g =~ m2 [within], [4] g =~ m3 [within]
  vector[4] lambda_scaled;
  // Regression coefficients, before the scaling below: [1] y1 ~ g [within], [2] y1 ~ f:g [within]
  vector[2] beta_scaled;
  // Intercepts: [1] x1 ~1 [within], [2] x2 ~1 [within], [3] x3 ~1 [within], [4] m1 ~1 [within],
  // [5] m2 ~1 [within], [6] m3 ~1 [within], [7] y1 ~1 [between]
  vector[7] nu;
  vector[1] alpha_orthogonal;  // Latent means and intercepts: [1] s ~1 [between]
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1 [within], [2] x2 ~~ x2 [within],
  // [3] x3 ~~ x3 [within], [4] m1 ~~ m1 [within], [5] m2 ~~ m2 [within], [6] m3 ~~ m3 [within],
  // [7] y1 ~~ y1 [within], [8] y1 ~~ y1 [between] (orthogonalized)
  vector[8] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f [within], [2] g ~~ g [within], [3] s ~~ s [between]
  vector[3] sigma_raw;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  cholesky_factor_corr[2] L_Omega_2;  // Cholesky factor of the correlations of y1, s
  vector[J] y1_between_z;
  vector[J] s_z;
  vector[N] f_z;
  vector[N] g_z;
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[8] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[3] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[4] lambda_multiplier = sqrt(lambda_floor + lambda_weights * square(sigma));
  vector[4] lambda = lambda_scaled ./ lambda_multiplier;
  vector[2] beta_multiplier = sqrt(beta_floor + beta_weights * square(sigma));
  vector[2] beta_orthogonal = beta_scaled ./ beta_multiplier;
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[2] beta = beta_basis * beta_orthogonal;
  vector[1] alpha = alpha_basis * append_row(alpha_orthogonal, beta_orthogonal);
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  alpha_orthogonal ~ normal(0, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  L_Omega_2 ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling
  target += -sum(log(beta_multiplier));  // the Jacobian of that scaling

  matrix[2, 2] L_residuals = diag_pre_multiply(sigma[1:2], L_Omega);
  matrix[2, 2] L_residuals_v =
      cholesky_decompose(tcrossprod(y1_between_basis * diag_pre_multiply([psi[8], sigma[3]]',
      L_Omega_2)));
  vector[J] sum_1 = sum_runs(rep_vector(1, N), cluster_last);
  vector[J] sum_2 = sum_runs(x1, cluster_last);
  vector[J] sum_3 = sum_runs(x2, cluster_last);
  vector[J] sum_4 = sum_runs(x3, cluster_last);
  vector[J] sum_5 = sum_runs(m1, cluster_last);
  vector[J] sum_6 = sum_runs(m2, cluster_last);
  vector[J] sum_7 = sum_runs(m3, cluster_last);
  vector[J] sum_8 = sum_runs(y1, cluster_last);
  // the rough SD of g's standardized residual, given its indicators
  vector[N] g_scale = inv_sqrt(rep_vector(1 + square(L_residuals[2, 2]) * inv_square(psi[4])
      + square(L_residuals[2, 2]) * inv_square(psi[5]) * square(lambda[3])
      + square(L_residuals[2, 2]) * inv_square(psi[6]) * square(lambda[4])
      + square(L_residuals[2, 2]) * square(beta[1]) * inv_square(psi[7]), N));
  vector[J] precision_y1 = 1 + square(L_residuals_v[1, 1]) * inv_square(psi[7]) * sum_1;
  vector[J] cross_y1_mean_f = (0.5 * L_residuals[1, 1] * L_residuals_v[1,
      1] * alpha[1] * inv_square(psi[7])
      + L_residuals_v[1, 1] * L_residuals[2, 1] * beta[1] * inv_square(psi[7])
      + 0.5 * L_residuals_v[1, 1] * L_residuals[1, 1] * alpha[1] * inv_square(psi[7])) * sum_1;
  vector[J] cross_y1_mean_g = L_residuals_v[1, 1] * L_residuals[2,
      2] * beta[1] * inv_square(psi[7]) * sum_1;
  vector[J] linear_y1 = L_residuals_v[1, 1] * inv_square(psi[7]) * nu[7] * sum_1
      - L_residuals_v[1, 1] * inv_square(psi[7]) * sum_8;
  vector[J] ratio_y1_mean_f = cross_y1_mean_f ./ precision_y1;
  vector[J] ratio_y1_mean_g = cross_y1_mean_g ./ precision_y1;
  vector[J] ratio_y1 = linear_y1 ./ precision_y1;
  vector[J] precision_mean_f = (1 + square(L_residuals[1, 1]) * inv_square(psi[1])
      + square(L_residuals[1, 1]) * inv_square(psi[2]) * square(lambda[1])
      + square(L_residuals[1, 1]) * inv_square(psi[3]) * square(lambda[2])
      + square(L_residuals[2, 1]) * inv_square(psi[4])
      + square(L_residuals[2, 1]) * inv_square(psi[5]) * square(lambda[3])
      + square(L_residuals[2, 1]) * inv_square(psi[6]) * square(lambda[4])
      + square(L_residuals[1, 1]) * square(alpha[1]) * inv_square(psi[7])
      + 2 * L_residuals[1, 1] * L_residuals[2, 1] * alpha[1] * beta[1] * inv_square(psi[7])
      + square(L_residuals[2, 1]) * square(beta[1]) * inv_square(psi[7])) * sum_1
      - cross_y1_mean_f .* ratio_y1_mean_f;
  vector[J] cross_mean_f_mean_g = (L_residuals[2, 1] * L_residuals[2, 2] * inv_square(psi[4])
      + L_residuals[2, 1] * L_residuals[2, 2] * inv_square(psi[5]) * square(lambda[3])
      + L_residuals[2, 1] * L_residuals[2, 2] * inv_square(psi[6]) * square(lambda[4])
      + L_residuals[1, 1] * L_residuals[2, 2] * alpha[1] * beta[1] * inv_square(psi[7])
      + L_residuals[2, 1] * L_residuals[2, 2] * square(beta[1]) * inv_square(psi[7])) * sum_1
      - cross_y1_mean_g .* ratio_y1_mean_f;
  vector[J] linear_mean_f = (L_residuals[1, 1] * inv_square(psi[1]) * nu[1]
      + L_residuals[1, 1] * inv_square(psi[2]) * lambda[1] * nu[2]
      + L_residuals[1, 1] * inv_square(psi[3]) * lambda[2] * nu[3]
      + L_residuals[2, 1] * inv_square(psi[4]) * nu[4]
      + L_residuals[2, 1] * inv_square(psi[5]) * lambda[3] * nu[5]
      + L_residuals[2, 1] * inv_square(psi[6]) * lambda[4] * nu[6]
      + L_residuals[1, 1] * alpha[1] * inv_square(psi[7]) * nu[7]
      + L_residuals[2, 1] * beta[1] * inv_square(psi[7]) * nu[7]) * sum_1
      - L_residuals[1, 1] * inv_square(psi[1]) * sum_2
      - L_residuals[1, 1] * inv_square(psi[2]) * lambda[1] * sum_3
      - L_residuals[1, 1] * inv_square(psi[3]) * lambda[2] * sum_4
      - L_residuals[2, 1] * inv_square(psi[4]) * sum_5
      - L_residuals[2, 1] * inv_square(psi[5]) * lambda[3] * sum_6
      - L_residuals[2, 1] * inv_square(psi[6]) * lambda[4] * sum_7
      + (-L_residuals[1, 1] * alpha[1] * inv_square(psi[7])
      - L_residuals[2, 1] * beta[1] * inv_square(psi[7])) * sum_8 - linear_y1 .* ratio_y1_mean_f;
  vector[J] ratio_mean_f_mean_g = cross_mean_f_mean_g ./ precision_mean_f;
  vector[J] ratio_mean_f = linear_mean_f ./ precision_mean_f;
  vector[J] precision_mean_g = (1 + square(L_residuals[2, 2]) * inv_square(psi[4])
      + square(L_residuals[2, 2]) * inv_square(psi[5]) * square(lambda[3])
      + square(L_residuals[2, 2]) * inv_square(psi[6]) * square(lambda[4])
      + square(L_residuals[2, 2]) * square(beta[1]) * inv_square(psi[7])) * sum_1
      - cross_y1_mean_g .* ratio_y1_mean_g - cross_mean_f_mean_g .* ratio_mean_f_mean_g;
  vector[J] linear_mean_g = (L_residuals[2, 2] * inv_square(psi[4]) * nu[4]
      + L_residuals[2, 2] * inv_square(psi[5]) * lambda[3] * nu[5]
      + L_residuals[2, 2] * inv_square(psi[6]) * lambda[4] * nu[6]
      + L_residuals[2, 2] * beta[1] * inv_square(psi[7]) * nu[7]) * sum_1
      - L_residuals[2, 2] * inv_square(psi[4]) * sum_5
      - L_residuals[2, 2] * inv_square(psi[5]) * lambda[3] * sum_6
      - L_residuals[2, 2] * inv_square(psi[6]) * lambda[4] * sum_7
      - L_residuals[2, 2] * beta[1] * inv_square(psi[7]) * sum_8 - linear_y1 .* ratio_y1_mean_g
      - linear_mean_f .* ratio_mean_f_mean_g;
  vector[J] cov_mean_f_mean_g = -ratio_mean_f_mean_g .* inv(precision_mean_g);
  vector[J] ratio_mean_g = linear_mean_g ./ precision_mean_g;
  vector[J] variance_mean_f = inv(precision_mean_f) - cov_mean_f_mean_g .* ratio_mean_f_mean_g;
  vector[J] cov_y1_between_mean_g = -cov_mean_f_mean_g .* ratio_y1_mean_f
      - ratio_y1_mean_g .* inv(precision_mean_g);
  vector[J] expected_mean_g = -ratio_mean_g;
  vector[J] cov_y1_between_mean_f = -ratio_y1_mean_f .* variance_mean_f
      - cov_mean_f_mean_g .* ratio_y1_mean_g;
  vector[J] expected_mean_f = -expected_mean_g .* ratio_mean_f_mean_g - ratio_mean_f;
  vector[J] y1_between_scale = sqrt(inv(precision_y1) - cov_y1_between_mean_g .* ratio_y1_mean_g
      - cov_y1_between_mean_f .* ratio_y1_mean_f);
  vector[J] y1_between_residual = y1_between_scale .* y1_between_z
      - expected_mean_f .* ratio_y1_mean_f - expected_mean_g .* ratio_y1_mean_g - ratio_y1;
  vector[J] y1_between = nu[7] + L_residuals_v[1, 1] * y1_between_residual;
  vector[J] s = alpha[1] + L_residuals_v[2, 1] * y1_between_residual + L_residuals_v[2, 2] * s_z;
  // the rough SD of f's standardized residual, given its indicators
  vector[N] f_scale = inv_sqrt(1 + square(L_residuals[1, 1]) * inv_square(psi[1])
      + square(L_residuals[1, 1]) * inv_square(psi[2]) * square(lambda[1])
      + square(L_residuals[1, 1]) * inv_square(psi[3]) * square(lambda[2])
      + square(L_residuals[1, 1]) * inv_square(psi[7]) * square(s[cluster]));
  vector[N] f_residual = f_scale .* (L_residuals[1,
      1] * f_scale .* (inv_square(psi[1]) * x1 - inv_square(psi[1]) * nu[1]
      - inv_square(psi[2]) * lambda[1] * nu[2] - inv_square(psi[3]) * lambda[2] * nu[3]
      + inv_square(psi[2]) * lambda[1] * x2 + inv_square(psi[3]) * lambda[2] * x3
      + s[cluster] .* (inv_square(psi[7]) * y1 - inv_square(psi[7]) * y1_between[cluster])) + f_z);
  vector[N] f = L_residuals[1, 1] * f_residual;
  vector[N] g_residual = g_scale .* (L_residuals[2,
      2] * g_scale .* (inv_square(psi[4]) * m1 - inv_square(psi[4]) * nu[4]
      - inv_square(psi[5]) * lambda[3] * nu[5] - inv_square(psi[6]) * lambda[4] * nu[6]
      + inv_square(psi[5]) * lambda[3] * m2 + inv_square(psi[6]) * lambda[4] * m3
      + beta[1] * inv_square(psi[7]) * y1 - beta[1] * inv_square(psi[7]) * y1_between[cluster]
      + (-L_residuals[2, 1] * inv_square(psi[4])
      - L_residuals[2, 1] * inv_square(psi[5]) * square(lambda[3])
      - L_residuals[2, 1] * inv_square(psi[6]) * square(lambda[4])
      - L_residuals[2, 1] * square(beta[1]) * inv_square(psi[7])) * f_residual) + g_z);
  vector[N] g = L_residuals[2, 1] * f_residual + L_residuals[2, 2] * g_residual;
  // Latent variables
  target += sum(log(y1_between_scale));  // the Jacobian from y1_between_z
  y1_between_residual ~ std_normal();
  s_z ~ std_normal();
  target += sum(log(f_scale));  // the Jacobian from f_z
  f_residual ~ std_normal();
  target += sum(log(g_scale));  // the Jacobian from g_z
  g_residual ~ std_normal();

  // Observed variables
  x1 ~ normal(nu[1] + f, psi[1]);
  x2 ~ normal(nu[2] + lambda[1] * f, psi[2]);
  x3 ~ normal(nu[3] + lambda[2] * f, psi[3]);
  m1 ~ normal(nu[4] + g, psi[4]);
  m2 ~ normal(nu[5] + lambda[3] * g, psi[5]);
  m3 ~ normal(nu[6] + lambda[4] * g, psi[6]);
  y1 ~ normal(f .* s[cluster] + beta[1] * g + beta[2] * f .* g + y1_between[cluster], psi[7]);
}
