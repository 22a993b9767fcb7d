// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   g =~ 1*om1 + om2 + om3 + om4
//   k =~ 1*ok1 + ok2 + ok3 + ok4
//   h =~ 1*y1 + y2 + y3
//   f ~~ g + k + h
//   g ~~ k + h
//   k ~~ h
// Given f, g and k (sampled for each person), all other latent variables are integrated out
// exactly.
functions {
  // The rough precision of each of K answers as a measure of the latent response. The first and
  // last are open-ended, so they count half. Entry K + 1 is for a missing answer.
  vector answer_weights(int K) {
    return append_row(append_row(0.5, rep_vector(1, K - 2)), [0.5, 0]');
  }

  // The midpoint of each category, the first and last being taken as `end_width` wide. Entry K + 1
  // is 0, for a missing answer.
  vector middles(vector thresholds, real end_width) {
    int n = rows(thresholds);
    vector[n + 2] ends = append_row(append_row(thresholds[1] - end_width, thresholds),
        thresholds[n] + end_width);
    return append_row(0.5 * (ends[1:(n + 1)] + ends[2:(n + 2)]), 0);
  }

  // The log probability of all answers to a probit item. `by_answer` lists the units by their
  // answer, those who gave answer k ending at place ends[k].
  real probit_answers(vector predictor, vector thresholds, array[] int by_answer,
      array[] int ends) {
    vector[size(by_answer)] sorted = predictor[by_answer];
    int K = size(ends);
    real log_p = sum(log(Phi(thresholds[1] - sorted[1:ends[1]])))
        + sum(log(Phi(sorted[(ends[K - 1] + 1):ends[K]] - thresholds[K - 1])));
    for (k in 2:(K - 1)) {
      real middle = 0.5 * (thresholds[k] + thresholds[k - 1]);
      real half = thresholds[k] - middle;
      // Mirrored into the lower tail, where the difference of two probabilities keeps its digits
      vector[ends[k] - ends[k - 1]] away = abs(sorted[(ends[k - 1] + 1):ends[k]] - middle);
      log_p += sum(log(Phi(half - away) - Phi(-half - away)));
    }
    return log_p;
  }
}
data {
  int<lower=1> N;  // persons
  array[N] int ox1;  // its category, counted from 1
  array[N] int ox2;  // its category, counted from 1
  array[N] int ox3;  // its category, counted from 1
  array[N] int ox4;  // its category, counted from 1
  array[N] int om1;  // its category, counted from 1
  array[N] int om2;  // its category, counted from 1
  array[N] int om3;  // its category, counted from 1
  array[N] int om4;  // its category, counted from 1
  array[N] int ok1;  // its category, counted from 1
  array[N] int ok2;  // its category, counted from 1
  array[N] int ok3;  // its category, counted from 1
  array[N] int ok4;  // its category, counted from 1
  array[N] int ox1_sorted;  // rows in order of their answer, missing ones last
  array[4] int ox1_ends;  // where each answer's rows end
  array[N] int ox2_sorted;  // rows in order of their answer, missing ones last
  array[4] int ox2_ends;  // where each answer's rows end
  array[N] int ox3_sorted;  // rows in order of their answer, missing ones last
  array[4] int ox3_ends;  // where each answer's rows end
  array[N] int ox4_sorted;  // rows in order of their answer, missing ones last
  array[2] int ox4_ends;  // where each answer's rows end
  array[N] int om1_sorted;  // rows in order of their answer, missing ones last
  array[4] int om1_ends;  // where each answer's rows end
  array[N] int om2_sorted;  // rows in order of their answer, missing ones last
  array[4] int om2_ends;  // where each answer's rows end
  array[N] int om3_sorted;  // rows in order of their answer, missing ones last
  array[4] int om3_ends;  // where each answer's rows end
  array[N] int om4_sorted;  // rows in order of their answer, missing ones last
  array[2] int om4_ends;  // where each answer's rows end
  array[N] int ok1_sorted;  // rows in order of their answer, missing ones last
  array[4] int ok1_ends;  // where each answer's rows end
  array[N] int ok2_sorted;  // rows in order of their answer, missing ones last
  array[4] int ok2_ends;  // where each answer's rows end
  array[N] int ok3_sorted;  // rows in order of their answer, missing ones last
  array[4] int ok3_ends;  // where each answer's rows end
  array[N] int ok4_sorted;  // rows in order of their answer, missing ones last
  array[2] int ok4_ends;  // where each answer's rows end
  matrix[N, 4] table;  // columns: 1, y1, y2, y3
  real count;  // rows
  matrix[4, 4] root;  // root' * root is the cross-product of the rows of 1, y1, y2, y3

  // Numbers that fit the priors and the sampler to the data's scale
  vector[9] lambda_prior_sd;
  vector[2] lambda_2_prior_sd;
  vector[3] nu_prior_mean;
  vector[3] nu_prior_sd;
  vector[27] tau_prior_sd;
  vector[3] tau_2_prior_sd;
  vector[3] psi_prior_sd;
  vector[3] sigma_prior_sd;
  vector[1] sigma_2_prior_sd;
  vector<lower=0>[3] sigma_unit;  // the SD at which a factor explains half of its marker's variance
  vector<lower=0>[3] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[1] sigma_2_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[1] sigma_2_sharpness;  // more data bend it more sharply
  vector<lower=0>[9] lambda_weight;  // the factor's fixed or typical SD, over the noise's
  array[9] int lambda_sd;  // which free SD multiplies that; the first is none
  vector<lower=0>[9] lambda_least;  // keeps the loading finite as that SD goes to 0
  array[1] vector[27] tau_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 27] int tau_loading;  // which free loading multiplies that; the first is none
  array[1, 27] int tau_sd;  // which free SD does
  array[27] int tau_middle;  // where the middle threshold of each one's item stands
  array[18] int tau_gaps;  // where the others stand
  matrix[3, 2] tau_sums;  // adds up an item's gaps, outwards from its middle
  array[1] vector[3] tau_2_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 3] int tau_2_loading;  // which free loading multiplies that; the first is none
  array[1, 3] int tau_2_sd;  // which free SD does
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[2] lambda_2_floor;
  matrix[2, 1] lambda_2_weights;
}
parameters {
  // Loadings, standardized: [1] f =~ ox2, [2] f =~ ox3, [3] f =~ ox4, [4] g =~ om2, [5] g =~ om3,
  // [6] g =~ om4, [7] k =~ ok2, [8] k =~ ok3, [9] k =~ ok4
  vector[9] lambda_standardized;
  vector[2] lambda_2_scaled;  // Loadings, before the scaling below: [1] h =~ y2, [2] h =~ y3
  vector[3] nu;  // Intercepts: [1] y1 ~1, [2] y2 ~1, [3] y3 ~1
  // Thresholds, standardized: [1] ox1 | t1, [2] ox1 | t2, [3] ox1 | t3, [4] ox2 | t1, [5] ox2 | t2,
  // [6] ox2 | t3, [7] ox3 | t1, [8] ox3 | t2, [9] ox3 | t3, [10] om1 | t1, [11] om1 | t2,
  // [12] om1 | t3, [13] om2 | t1, [14] om2 | t2, [15] om2 | t3, [16] om3 | t1, [17] om3 | t2,
  // [18] om3 | t3, [19] ok1 | t1, [20] ok1 | t2, [21] ok1 | t3, [22] ok2 | t1, [23] ok2 | t2,
  // [24] ok2 | t3, [25] ok3 | t1, [26] ok3 | t2, [27] ok3 | t3
  vector[27] tau_standardized;
  // Thresholds, standardized: [1] ox4 | t1, [2] om4 | t1, [3] ok4 | t1
  vector[3] tau_2_standardized;
  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1, [2] y2 ~~ y2, [3] y3 ~~ y3
  vector[3] psi_raw;
  // SDs of latent variables or their disturbances, standardized: [1] f ~~ f, [2] g ~~ g, [3] k ~~ k
  vector[3] sigma_standardized;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma_2:
  // [1] h ~~ h
  vector[1] sigma_2_raw;
  cholesky_factor_corr[4] L_Omega;  // Cholesky factor of the correlations of f, g, k, h
  vector[N] f_z;  // standardized by its mean and SD given the unit's data
  vector[N] g_z;  // standardized by its mean and SD given the unit's data
  vector[N] k_z;  // standardized by its mean and SD given the unit's data
}
transformed parameters {
  // A factor's SD is sampled about as its marker's standardized loading, which a softplus keeps
  // positive. Near 1 the SD grows steeply, and then in a straight line.
  vector[3] sigma_marker = log1p_exp(6 * sigma_standardized) / 6;
  vector<lower=0>[3] sigma = sigma_unit .* (sigma_marker
      + 4 * (log1p_exp(5 * (sigma_marker - 1.2)) - log1p_exp(-5 * (sigma_marker + 1.2))));

  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[3] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[1] sigma_2 =
      sigma_2_softplus_scale .* log1p_exp(sigma_2_sharpness .* sigma_2_raw);

  // An ordinal item's loading is sampled about as its standardized value. Near 1 the loading grows
  // steeply, and then in a straight line, which keeps its prior's tail normal.
  vector[9] lambda_unit = inv_sqrt(square(lambda_weight .* append_row(1, sigma)[lambda_sd])
      + square(lambda_least));
  vector[9] lambda = lambda_unit .* (lambda_standardized
      + 4 * (log1p_exp(5 * (lambda_standardized - 1.2))
      - log1p_exp(-5 * (lambda_standardized + 1.2))));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[27] tau_unit = sqrt(1 + square(tau_weight[1] .* append_row(1,
      lambda)[tau_loading[1]] .* append_row(1, sigma)[tau_sd[1]]));
  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[18] tau_root = log1p_exp(6 * tau_standardized[tau_gaps]) / 6;
  vector[27] tau = tau_unit .* (tau_standardized[tau_middle]
      + to_vector(tau_sums * to_matrix(tau_root .* square(tau_root), 2, 9)));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[3] tau_2_unit = sqrt(1 + square(tau_2_weight[1] .* append_row(1,
      lambda)[tau_2_loading[1]] .* append_row(1, sigma)[tau_2_sd[1]]));
  vector[3] tau_2 = tau_2_unit .* tau_2_standardized;

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[2] lambda_2_multiplier = sqrt(lambda_2_floor + lambda_2_weights * square(sigma_2));
  vector[2] lambda_2 = lambda_2_scaled ./ lambda_2_multiplier;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  lambda_2 ~ normal(0, lambda_2_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  tau ~ normal(0, tau_prior_sd);
  tau_2 ~ normal(0, tau_2_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  sigma_2 ~ normal(0, sigma_2_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  // the Jacobian of sigma
  target += sum(log(1 + 20 * (inv_logit(5 * (sigma_marker - 1.2))
      + inv_logit(-5 * (sigma_marker + 1.2)))) + log_inv_logit(6 * sigma_standardized));
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_2_sharpness .* sigma_2_raw));  // the softplus's Jacobian
  // the Jacobian of lambda
  target += sum(log(lambda_unit) + log(1
      + 20 * (inv_logit(5 * (lambda_standardized - 1.2))
      + inv_logit(-5 * (lambda_standardized + 1.2)))));
  target += sum(log(tau_unit));  // the Jacobian of tau's scale
  // the Jacobian of tau's gaps
  target += sum(2 * log(tau_root) + log_inv_logit(6 * tau_standardized[tau_gaps]));
  target += sum(log(tau_2_unit));  // the Jacobian of tau_2's scale
  target += -sum(log(lambda_2_multiplier));  // the Jacobian of that scaling

  // Loadings. Columns: f, g, k, h
  matrix[6, 4] Lambda = [
      [0, 0, 0, 1],  // y1
      [0, 0, 0, lambda_2[1]],  // y2
      [0, 0, 0, lambda_2[2]],  // y3
      [1, 0, 0, 0],  // f
      [0, 1, 0, 0],  // g
      [0, 0, 1, 0]];  // k
  // Cholesky factor for f, g, k and h
  matrix[4, 4] L_Phi = diag_pre_multiply([sigma[1], sigma[2], sigma[3], sigma_2[1]]', L_Omega);
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[6, 6] Sigma = add_diag(tcrossprod(Lambda * L_Phi),
      square(append_row(psi, rep_vector(0, 3))));
  vector[6] mu = append_row(nu, rep_vector(0, 3));  // the implied means

  // Let d be a row of the data, (1, y1, y2, y3), and t the unknown terms: [1] f, [2] g, [3] k.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
  // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[6, 7] to_residual = append_col(-mu, identity_matrix(6));
  matrix[6, 6] L = cholesky_decompose(Sigma);
  matrix[6, 7] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[6, 4] from_data = whitened[, 1:4];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[6, 3] from_latent = whitened[, 5:7];
  matrix[3, 3] W = crossprod(from_latent);
  matrix[4, 3] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  matrix[3, 3] V = inverse_spd(W[1:3, 1:3]);  // the latents' covariance given a row's data
  vector[N] f_centre = table * (to_score[, 1:3] * -V[, 1]);  // the mean of f given those data
  vector[N] g_centre = table * (to_score[, 1:3] * -V[, 2]);  // the mean of g given those data
  vector[N] k_centre = table * (to_score[, 1:3] * -V[, 3]);  // the mean of k given those data
  vector[N] score_f = table * to_score[, 1];
  vector[N] score_g = table * to_score[, 2];
  vector[N] score_k = table * to_score[, 3];

  // A normal approximation to each unit's posterior of f. It only sets a centre and a scale, so it
  // affects the speed and not the result.
  vector[N] f_sd = inv_sqrt(inv_square(sqrt(V[1, 1])) + answer_weights(4)[ox1]
      + (square(lambda[1]) * answer_weights(4))[ox2] + (square(lambda[2]) * answer_weights(4))[ox3]
      + (square(lambda[3]) * answer_weights(2))[ox4]);
  vector[N] f_mean = square(f_sd) .* (inv_square(sqrt(V[1, 1])) * f_centre
      + (answer_weights(4) .* middles(tau[1:3], 2))[ox1]
      + (lambda[1] * answer_weights(4) .* middles(tau[4:6], 2))[ox2]
      + (lambda[2] * answer_weights(4) .* middles(tau[7:9], 2))[ox3]
      + (lambda[3] * answer_weights(2) .* middles(tau_2[1:1], 2))[ox4]);
  // A normal approximation to each unit's posterior of g. It only sets a centre and a scale, so it
  // affects the speed and not the result.
  vector[N] g_sd = inv_sqrt(inv_square(sqrt(V[2, 2])) + answer_weights(4)[om1]
      + (square(lambda[4]) * answer_weights(4))[om2] + (square(lambda[5]) * answer_weights(4))[om3]
      + (square(lambda[6]) * answer_weights(2))[om4]);
  vector[N] g_mean = square(g_sd) .* (inv_square(sqrt(V[2, 2])) * g_centre
      + (answer_weights(4) .* middles(tau[10:12], 2))[om1]
      + (lambda[4] * answer_weights(4) .* middles(tau[13:15], 2))[om2]
      + (lambda[5] * answer_weights(4) .* middles(tau[16:18], 2))[om3]
      + (lambda[6] * answer_weights(2) .* middles(tau_2[2:2], 2))[om4]);
  // A normal approximation to each unit's posterior of k. It only sets a centre and a scale, so it
  // affects the speed and not the result.
  vector[N] k_sd = inv_sqrt(inv_square(sqrt(V[3, 3])) + answer_weights(4)[ok1]
      + (square(lambda[7]) * answer_weights(4))[ok2] + (square(lambda[8]) * answer_weights(4))[ok3]
      + (square(lambda[9]) * answer_weights(2))[ok4]);
  vector[N] k_mean = square(k_sd) .* (inv_square(sqrt(V[3, 3])) * k_centre
      + (answer_weights(4) .* middles(tau[19:21], 2))[ok1]
      + (lambda[7] * answer_weights(4) .* middles(tau[22:24], 2))[ok2]
      + (lambda[8] * answer_weights(4) .* middles(tau[25:27], 2))[ok3]
      + (lambda[9] * answer_weights(2) .* middles(tau_2[3:3], 2))[ok4]);
  vector[N] f = f_mean + f_sd .* f_z;
  vector[N] g = g_mean + g_sd .* g_z;
  vector[N] k = k_mean + k_sd .* k_z;
  target += -0.5 * (2 * dot_product(f, score_f) + W[1, 1] * dot_self(f)
      + 2 * W[1, 2] * dot_product(f, g) + 2 * W[1, 3] * dot_product(f, k)
      + 2 * dot_product(g, score_g) + W[2, 2] * dot_self(g) + 2 * W[2, 3] * dot_product(g, k)
      + 2 * dot_product(k, score_k) + W[3, 3] * dot_self(k));
  // the Jacobian of standardizing f, g and k
  target += sum(log(f_sd)) + sum(log(g_sd)) + sum(log(k_sd));
  target += probit_answers(f, tau[1:3], ox1_sorted, ox1_ends);
  target += probit_answers(lambda[1] * f, tau[4:6], ox2_sorted, ox2_ends);
  target += probit_answers(lambda[2] * f, tau[7:9], ox3_sorted, ox3_ends);
  target += probit_answers(lambda[3] * f, tau_2[1:1], ox4_sorted, ox4_ends);
  target += probit_answers(g, tau[10:12], om1_sorted, om1_ends);
  target += probit_answers(lambda[4] * g, tau[13:15], om2_sorted, om2_ends);
  target += probit_answers(lambda[5] * g, tau[16:18], om3_sorted, om3_ends);
  target += probit_answers(lambda[6] * g, tau_2[2:2], om4_sorted, om4_ends);
  target += probit_answers(k, tau[19:21], ok1_sorted, ok1_ends);
  target += probit_answers(lambda[7] * k, tau[22:24], ok2_sorted, ok2_ends);
  target += probit_answers(lambda[8] * k, tau[25:27], ok3_sorted, ok3_ends);
  target += probit_answers(lambda[9] * k, tau_2[3:3], ok4_sorted, ok4_ends);
}
