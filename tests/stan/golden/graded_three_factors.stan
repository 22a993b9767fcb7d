// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   g =~ 1*om1 + om2 + om3 + om4
//   k =~ 1*ok1 + ok2 + ok3 + ok4
//   h =~ 1*y1 + y2 + y3
//   f ~~ g + k + h
//   g ~~ k + h
//   k ~~ h
//
// Given f, g and k (sampled for each person), all other latent variables are integrated out
// exactly.
functions {
  // The middle of each category, the first and last being taken as `end_width` wide
  vector middles(vector thresholds, real end_width) {
    int n = rows(thresholds);
    return 0.5 * (append_row(thresholds[1] - end_width, thresholds)
        + append_row(thresholds, thresholds[n] + end_width));
  }

  // Adds a threshold beyond all reach at each end, so that category k lies between entries k and k
  // + 1
  vector padded(vector thresholds) {
    return append_row(append_row(-1e5, thresholds), 1e5);
  }

  // log(Phi(high) - Phi(low)), mirrored into the lower tail, where the difference keeps its digits.
  // Phi underflows near -38, so from -30 on the tail's quadratic takes over.
  vector probit_log_p(vector low, vector high) {
    vector[rows(low)] width = high - low;
    vector[rows(low)] near = 0.5 * (width - abs(high + low));
    vector[rows(low)] beyond = 0.5 * (abs(near + 30) - (near + 30));
    vector[rows(low)] held = near + beyond;
    return log(Phi(held) - Phi(held - width)) - beyond .* (30 + 0.5 * beyond);
  }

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
  int<lower=1> N;  // persons
  matrix[N, 4] table;  // columns: 1, y1, y2, y3
  real count;
  matrix[4, 4] root;  // root' * root is the cross-product of the rows of 1, y1, y2, y3
  array[N] int ox1;
  vector[N] ox1_weight;
  array[N] int ox2;
  vector[N] ox2_weight;
  array[N] int ox3;
  vector[N] ox3_weight;
  array[N] int ox4;
  vector[N] ox4_weight;
  array[N] int om1;
  vector[N] om1_weight;
  array[N] int om2;
  vector[N] om2_weight;
  array[N] int om3;
  vector[N] om3_weight;
  array[N] int om4;
  vector[N] om4_weight;
  array[N] int ok1;
  vector[N] ok1_weight;
  array[N] int ok2;
  vector[N] ok2_weight;
  array[N] int ok3;
  vector[N] ok3_weight;
  array[N] int ok4;
  vector[N] ok4_weight;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[11] lambda_prior_sd;
  vector[3] nu_prior_mean;
  vector[3] nu_prior_sd;
  vector[27] tau_prior_sd;
  vector[3] tau_2_prior_sd;
  vector[3] psi_prior_sd;
  vector[4] sigma_prior_sd;
  vector<lower=0>[3] psi_knee;  // where the softplus bends
  vector<lower=0>[4] sigma_knee;  // where the softplus bends
}
parameters {
  // Loadings: [1] f =~ ox2, [2] f =~ ox3, [3] f =~ ox4, [4] g =~ om2, [5] g =~ om3, [6] g =~ om4,
  // [7] k =~ ok2, [8] k =~ ok3, [9] k =~ ok4, [10] h =~ y2, [11] h =~ y3
  vector[11] lambda;
  vector[3] nu;  // Intercepts: [1] y1 ~1, [2] y2 ~1, [3] y3 ~1
  // Thresholds: [1] ox1 | t1, [2] ox1 | t2, [3] ox1 | t3, [4] ox2 | t1, [5] ox2 | t2, [6] ox2 | t3,
  // [7] ox3 | t1, [8] ox3 | t2, [9] ox3 | t3, [10] om1 | t1, [11] om1 | t2, [12] om1 | t3,
  // [13] om2 | t1, [14] om2 | t2, [15] om2 | t3, [16] om3 | t1, [17] om3 | t2, [18] om3 | t3,
  // [19] ok1 | t1, [20] ok1 | t2, [21] ok1 | t3, [22] ok2 | t1, [23] ok2 | t2, [24] ok2 | t3,
  // [25] ok3 | t1, [26] ok3 | t2, [27] ok3 | t3
  array[9] ordered[3] tau_ordered;
  vector[3] tau_2;  // Thresholds: [1] ox4 | t1, [2] om4 | t1, [3] ok4 | t1
  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1, [2] y2 ~~ y2, [3] y3 ~~ y3
  vector[3] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f, [2] g ~~ g, [3] k ~~ k, [4] h ~~ h
  vector[4] sigma_raw;
  cholesky_factor_corr[4] L_Omega;  // Cholesky factor of the correlations of f, g, k, h
  vector[N] f_z;  // standardized by its mean and SD given the person's data
  vector[N] g_z;  // standardized by its mean and SD given the person's data
  vector[N] k_z;  // standardized by its mean and SD given the person's data
}
transformed parameters {
  vector[27] tau = stacked(tau_ordered);
  // A softplus keeps SDs positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[3] psi = psi_knee .* log1p_exp(psi_raw);
  vector<lower=0>[4] sigma = sigma_knee .* log1p_exp(sigma_raw);
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  tau ~ normal(0, tau_prior_sd);
  tau_2 ~ normal(0, tau_2_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_raw));  // the softplus's Jacobian

  // Loadings. Columns: f, g, k, h
  matrix[6, 4] Lambda = [
      [0, 0, 0, 1],  // y1
      [0, 0, 0, lambda[10]],  // y2
      [0, 0, 0, lambda[11]],  // y3
      [1, 0, 0, 0],  // f
      [0, 1, 0, 0],  // g
      [0, 0, 1, 0]];  // k
  matrix[4, 4] L_Phi = diag_pre_multiply(sigma, L_Omega);  // Cholesky factor for f, g, k and h
  // the implied covariance
  matrix[6, 6] Sigma = add_diag(tcrossprod(Lambda * L_Phi),
      square(append_row(psi, rep_vector(0, 3))));
  vector[6] mu = append_row(nu, rep_vector(0, 3));

  // The unknowns are f, g, k. Given them this is a regression, whose standardized residual is
  // from_data * (1, x, y) + from_unknown * unknowns. The square of the first term is summed at
  // once; the rest is 2 * score' * unknowns + unknowns' * W * unknowns.
  matrix[6, 7] to_residual = append_col(-mu, identity_matrix(6));
  matrix[6, 6] L = cholesky_decompose(Sigma);
  matrix[6, 7] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[6, 4] from_data = whitened[, 1:4];
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[6, 3] from_unknown = whitened[, 5:7];
  matrix[3, 3] W = crossprod(from_unknown);
  matrix[4, 3] gain = from_data' * from_unknown;
  matrix[3, 3] V = inverse_spd(W[1:3, 1:3]);  // the latents' covariance given the data
  vector[N] f_centre = table * (gain[, 1:3] * -V[, 1]);
  vector[N] g_centre = table * (gain[, 1:3] * -V[, 2]);
  vector[N] k_centre = table * (gain[, 1:3] * -V[, 3]);
  vector[N] score_f = table * gain[, 1];
  vector[N] score_g = table * gain[, 2];
  vector[N] score_k = table * gain[, 3];

  // About where f lies, given all that bears on it
  vector[N] f_sd = inv_sqrt(inv_square(sqrt(V[1, 1])) + ox1_weight + square(lambda[1]) * ox2_weight
      + square(lambda[2]) * ox3_weight + square(lambda[3]) * ox4_weight);
  vector[N] f_mean = square(f_sd) .* (inv_square(sqrt(V[1, 1])) * f_centre
      + ox1_weight .* middles(tau[1:3], 2)[ox1]
      + lambda[1] * ox2_weight .* middles(tau[4:6], 2)[ox2]
      + lambda[2] * ox3_weight .* middles(tau[7:9], 2)[ox3]
      + lambda[3] * ox4_weight .* middles(tau_2[1:1], 2)[ox4]);
  vector[N] f = f_mean + f_sd .* f_z;
  // About where g lies, given all that bears on it
  vector[N] g_sd = inv_sqrt(inv_square(sqrt(V[2, 2])) + om1_weight + square(lambda[4]) * om2_weight
      + square(lambda[5]) * om3_weight + square(lambda[6]) * om4_weight);
  vector[N] g_mean = square(g_sd) .* (inv_square(sqrt(V[2, 2])) * g_centre
      + om1_weight .* middles(tau[10:12], 2)[om1]
      + lambda[4] * om2_weight .* middles(tau[13:15], 2)[om2]
      + lambda[5] * om3_weight .* middles(tau[16:18], 2)[om3]
      + lambda[6] * om4_weight .* middles(tau_2[2:2], 2)[om4]);
  vector[N] g = g_mean + g_sd .* g_z;
  // About where k lies, given all that bears on it
  vector[N] k_sd = inv_sqrt(inv_square(sqrt(V[3, 3])) + ok1_weight + square(lambda[7]) * ok2_weight
      + square(lambda[8]) * ok3_weight + square(lambda[9]) * ok4_weight);
  vector[N] k_mean = square(k_sd) .* (inv_square(sqrt(V[3, 3])) * k_centre
      + ok1_weight .* middles(tau[19:21], 2)[ok1]
      + lambda[7] * ok2_weight .* middles(tau[22:24], 2)[ok2]
      + lambda[8] * ok3_weight .* middles(tau[25:27], 2)[ok3]
      + lambda[9] * ok4_weight .* middles(tau_2[3:3], 2)[ok4]);
  vector[N] k = k_mean + k_sd .* k_z;
  target += sum(-0.5 * (k .* (2 * score_k + W[3, 3] * k)
      + g .* (2 * score_g + W[2, 2] * g + 2 * W[2, 3] * k)
      + f .* (2 * score_f + W[1, 1] * f + 2 * W[1, 2] * g + 2 * W[1, 3] * k)));
  // the Jacobian of standardizing f, g and k
  target += sum(log(f_sd)) + sum(log(g_sd)) + sum(log(k_sd));
  vector[N] ox1_predictor = f;
  target += sum(probit_log_p(padded(tau[1:3])[ox1] - ox1_predictor, padded(tau[1:3])[2:][ox1]
      - ox1_predictor));
  vector[N] ox2_predictor = lambda[1] * f;
  target += sum(probit_log_p(padded(tau[4:6])[ox2] - ox2_predictor, padded(tau[4:6])[2:][ox2]
      - ox2_predictor));
  vector[N] ox3_predictor = lambda[2] * f;
  target += sum(probit_log_p(padded(tau[7:9])[ox3] - ox3_predictor, padded(tau[7:9])[2:][ox3]
      - ox3_predictor));
  vector[N] ox4_predictor = lambda[3] * f;
  target += sum(probit_log_p(padded(tau_2[1:1])[ox4] - ox4_predictor, padded(tau_2[1:1])[2:][ox4]
      - ox4_predictor));
  vector[N] om1_predictor = g;
  target += sum(probit_log_p(padded(tau[10:12])[om1] - om1_predictor, padded(tau[10:12])[2:][om1]
      - om1_predictor));
  vector[N] om2_predictor = lambda[4] * g;
  target += sum(probit_log_p(padded(tau[13:15])[om2] - om2_predictor, padded(tau[13:15])[2:][om2]
      - om2_predictor));
  vector[N] om3_predictor = lambda[5] * g;
  target += sum(probit_log_p(padded(tau[16:18])[om3] - om3_predictor, padded(tau[16:18])[2:][om3]
      - om3_predictor));
  vector[N] om4_predictor = lambda[6] * g;
  target += sum(probit_log_p(padded(tau_2[2:2])[om4] - om4_predictor, padded(tau_2[2:2])[2:][om4]
      - om4_predictor));
  vector[N] ok1_predictor = k;
  target += sum(probit_log_p(padded(tau[19:21])[ok1] - ok1_predictor, padded(tau[19:21])[2:][ok1]
      - ok1_predictor));
  vector[N] ok2_predictor = lambda[7] * k;
  target += sum(probit_log_p(padded(tau[22:24])[ok2] - ok2_predictor, padded(tau[22:24])[2:][ok2]
      - ok2_predictor));
  vector[N] ok3_predictor = lambda[8] * k;
  target += sum(probit_log_p(padded(tau[25:27])[ok3] - ok3_predictor, padded(tau[25:27])[2:][ok3]
      - ok3_predictor));
  vector[N] ok4_predictor = lambda[9] * k;
  target += sum(probit_log_p(padded(tau_2[3:3])[ok4] - ok4_predictor, padded(tau_2[3:3])[2:][ok4]
      - ok4_predictor));
}
