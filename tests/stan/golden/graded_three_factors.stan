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
  array[N] int ox1;
  array[N] int ox2;
  array[N] int ox3;
  array[N] int ox4;
  array[N] int om1;
  array[N] int om2;
  array[N] int om3;
  array[N] int om4;
  array[N] int ok1;
  array[N] int ok2;
  array[N] int ok3;
  array[N] int ok4;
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
}
parameters {
  vector[2] lambda_ox_free;  // the items' loadings, except for ox1
  array[3] ordered[3] tau_ox;  // the items' thresholds
  vector[2] lambda_om_free;  // the items' loadings, except for om1
  array[3] ordered[3] tau_om;  // the items' thresholds
  vector[2] lambda_ok_free;  // the items' loadings, except for ok1
  array[3] ordered[3] tau_ok;  // the items' thresholds
  vector[3] lambda_item;  // the items' loadings
  vector[3] tau_item;  // the items' thresholds
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings, except for y1
  vector<lower=0>[3] psi_y;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  real<lower=0> sd_k;
  real<lower=0> sd_h;
  corr_matrix[4] Omega;  // correlations of f, g, k, h
  vector[N] f_z;  // standardized by its mean and SD given the unit's data
  vector[N] g_z;  // standardized by its mean and SD given the unit's data
  vector[N] k_z;  // standardized by its mean and SD given the unit's data
}
transformed parameters {
  vector[3] lambda_ox = append_row(1, lambda_ox_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_om = append_row(1, lambda_om_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_ok = append_row(1, lambda_ok_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  lambda_ox_free ~ normal(0, 3);
  for (i in 1:3) tau_ox[i] ~ normal(0, 5.6);
  lambda_om_free ~ normal(0, 3);
  for (i in 1:3) tau_om[i] ~ normal(0, 5.6);
  lambda_ok_free ~ normal(0, 3);
  for (i in 1:3) tau_ok[i] ~ normal(0, 5.6);
  lambda_item ~ normal(0, 3);
  tau_item ~ normal(0, 5.6);
  nu_y ~ normal([0.8, 1.9, 2.9], [12.9, 10.9, 13.9]);
  lambda_y_free ~ normal(0, [2.53, 3.24]);
  psi_y ~ normal(0, [3.23, 2.72, 3.49]);  // half-normal
  sd_f ~ normal(0, 3.5);  // half-normal
  sd_g ~ normal(0, 3.5);  // half-normal
  sd_k ~ normal(0, 3.5);  // half-normal
  sd_h ~ normal(0, 3.23);  // half-normal
  Omega ~ lkj_corr(1);

  // Loadings. Columns: f, g, k, h
  matrix[6, 4] Lambda = [
      [0, 0, 0, lambda_y[1]],  // y1
      [0, 0, 0, lambda_y[2]],  // y2
      [0, 0, 0, lambda_y[3]],  // y3
      [1, 0, 0, 0],  // f
      [0, 1, 0, 0],  // g
      [0, 0, 1, 0]];  // k
  // Cholesky factor for f, g, k and h
  matrix[4, 4] L_Phi = diag_pre_multiply([sd_f, sd_g, sd_k, sd_h]', cholesky_decompose(Omega));
  // the implied covariance
  matrix[6, 6] Sigma = add_diag(tcrossprod(Lambda * L_Phi),
      square(append_row(psi_y, rep_vector(0, 3))));
  vector[6] mu = append_row(nu_y, rep_vector(0, 3));

  // The latent terms are f, g, k. Given them this is a regression, whose whitened residual is
  // from_data * (1, x, y) + from_latent * terms. Its square is that of the first part, plus 2 *
  // score' * terms + terms' * W * terms.
  matrix[6, 7] to_residual = append_col(-mu, identity_matrix(6));
  matrix[6, 6] L = cholesky_decompose(Sigma);
  matrix[6, 7] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[6, 4] from_data = whitened[, 1:4];
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[6, 3] from_latent = whitened[, 5:7];
  matrix[3, 3] W = crossprod(from_latent);
  matrix[4, 3] to_score = from_data' * from_latent;
  matrix[3, 3] V = inverse_spd(W[1:3, 1:3]);  // the latents' covariance given the data
  vector[N] f_centre = table * (to_score[, 1:3] * -V[, 1]);
  vector[N] g_centre = table * (to_score[, 1:3] * -V[, 2]);
  vector[N] k_centre = table * (to_score[, 1:3] * -V[, 3]);
  vector[N] score_f = table * to_score[, 1];
  vector[N] score_g = table * to_score[, 2];
  vector[N] score_k = table * to_score[, 3];

  // A normal approximation to the posterior of f
  vector[N] f_sd = inv_sqrt(inv_square(sqrt(V[1, 1]))
      + (square(lambda_ox[1]) * answer_weights(4))[ox1]
      + (square(lambda_ox[2]) * answer_weights(4))[ox2]
      + (square(lambda_ox[3]) * answer_weights(4))[ox3]
      + (square(lambda_item[1]) * answer_weights(2))[ox4]);
  vector[N] f_mean = square(f_sd) .* (inv_square(sqrt(V[1, 1])) * f_centre
      + (lambda_ox[1] * answer_weights(4) .* middles(tau_ox[1], 2))[ox1]
      + (lambda_ox[2] * answer_weights(4) .* middles(tau_ox[2], 2))[ox2]
      + (lambda_ox[3] * answer_weights(4) .* middles(tau_ox[3], 2))[ox3]
      + (lambda_item[1] * answer_weights(2) .* middles(tau_item[1:1], 2))[ox4]);
  // A normal approximation to the posterior of g
  vector[N] g_sd = inv_sqrt(inv_square(sqrt(V[2, 2]))
      + (square(lambda_om[1]) * answer_weights(4))[om1]
      + (square(lambda_om[2]) * answer_weights(4))[om2]
      + (square(lambda_om[3]) * answer_weights(4))[om3]
      + (square(lambda_item[2]) * answer_weights(2))[om4]);
  vector[N] g_mean = square(g_sd) .* (inv_square(sqrt(V[2, 2])) * g_centre
      + (lambda_om[1] * answer_weights(4) .* middles(tau_om[1], 2))[om1]
      + (lambda_om[2] * answer_weights(4) .* middles(tau_om[2], 2))[om2]
      + (lambda_om[3] * answer_weights(4) .* middles(tau_om[3], 2))[om3]
      + (lambda_item[2] * answer_weights(2) .* middles(tau_item[2:2], 2))[om4]);
  // A normal approximation to the posterior of k_v
  vector[N] k_sd = inv_sqrt(inv_square(sqrt(V[3, 3]))
      + (square(lambda_ok[1]) * answer_weights(4))[ok1]
      + (square(lambda_ok[2]) * answer_weights(4))[ok2]
      + (square(lambda_ok[3]) * answer_weights(4))[ok3]
      + (square(lambda_item[3]) * answer_weights(2))[ok4]);
  vector[N] k_mean = square(k_sd) .* (inv_square(sqrt(V[3, 3])) * k_centre
      + (lambda_ok[1] * answer_weights(4) .* middles(tau_ok[1], 2))[ok1]
      + (lambda_ok[2] * answer_weights(4) .* middles(tau_ok[2], 2))[ok2]
      + (lambda_ok[3] * answer_weights(4) .* middles(tau_ok[3], 2))[ok3]
      + (lambda_item[3] * answer_weights(2) .* middles(tau_item[3:3], 2))[ok4]);
  vector[N] f = f_mean + f_sd .* f_z;
  vector[N] g = g_mean + g_sd .* g_z;
  vector[N] k_v = k_mean + k_sd .* k_z;
  target += -0.5 * (2 * dot_product(f, score_f) + W[1, 1] * dot_self(f)
      + 2 * W[1, 2] * dot_product(f, g) + 2 * W[1, 3] * dot_product(f, k_v)
      + 2 * dot_product(g, score_g) + W[2, 2] * dot_self(g) + 2 * W[2, 3] * dot_product(g, k_v)
      + 2 * dot_product(k_v, score_k) + W[3, 3] * dot_self(k_v));
  // the Jacobian of standardizing f, g and k
  target += sum(log(f_sd)) + sum(log(g_sd)) + sum(log(k_sd));
  target += probit_answers(lambda_ox[1] * f, tau_ox[1], ox1_sorted, ox1_ends);
  target += probit_answers(lambda_ox[2] * f, tau_ox[2], ox2_sorted, ox2_ends);
  target += probit_answers(lambda_ox[3] * f, tau_ox[3], ox3_sorted, ox3_ends);
  target += probit_answers(lambda_item[1] * f, tau_item[1:1], ox4_sorted, ox4_ends);
  target += probit_answers(lambda_om[1] * g, tau_om[1], om1_sorted, om1_ends);
  target += probit_answers(lambda_om[2] * g, tau_om[2], om2_sorted, om2_ends);
  target += probit_answers(lambda_om[3] * g, tau_om[3], om3_sorted, om3_ends);
  target += probit_answers(lambda_item[2] * g, tau_item[2:2], om4_sorted, om4_ends);
  target += probit_answers(lambda_ok[1] * k_v, tau_ok[1], ok1_sorted, ok1_ends);
  target += probit_answers(lambda_ok[2] * k_v, tau_ok[2], ok2_sorted, ok2_ends);
  target += probit_answers(lambda_ok[3] * k_v, tau_ok[3], ok3_sorted, ok3_ends);
  target += probit_answers(lambda_item[3] * k_v, tau_item[3:3], ok4_sorted, ok4_ends);
}
generated quantities {
  // the covariance matrix of f, g, k and h
  matrix[4, 4] Cov_f_g_k = quad_form_diag(Omega, [sd_f, sd_g, sd_k, sd_h]');
}
