// Written by semstan for this model:
//   level: within
//     b ~ x
//   level: class
//     b ~~ b
//   level: rater
//     b ~~ b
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
// The levels take their turns in the order rater, class. Each is given the earlier ones, and treats
// the later ones as it does the rows.
functions {
  // The log probability of all answers to a logit item. `by_answer` lists the units by their
  // answer, those who gave answer k ending at place ends[k].
  real logit_answers(vector predictor, vector thresholds, array[] int by_answer, array[] int ends) {
    vector[size(by_answer)] sorted = predictor[by_answer];
    real log_p = 0;
    int first = 1;
    for (k in 1:rows(thresholds)) {
      log_p += sum(log_inv_logit(thresholds[k] - sorted[first:ends[k]]))
          + sum(log_inv_logit(sorted[(ends[k] + 1):ends[k + 1]] - thresholds[k]));
      if (k > 1) {
        log_p += (ends[k] - ends[k - 1]) * log1m_exp(thresholds[k - 1] - thresholds[k]);
      }
      first = ends[k] + 1;
    }
    return log_p;
  }

  // The midpoint of each category, the first and last being taken as `end_width` wide. Entry K + 1
  // is 0, for a missing answer.
  vector middles(vector thresholds, real end_width) {
    int n = rows(thresholds);
    vector[n + 2] ends = append_row(append_row(thresholds[1] - end_width, thresholds),
        thresholds[n] + end_width);
    return append_row(0.5 * (ends[1:(n + 1)] + ends[2:(n + 2)]), 0);
  }

  // The sums of consecutive runs of `terms`; run j ends at last[j]
  vector sum_runs(vector terms, array[] int last) {
    vector[size(last)] so_far = cumulative_sum(terms)[last];
    return so_far - append_row(0, head(so_far, size(last) - 1));
  }
}
data {
  int<lower=1> N;  // rows
  int<lower=1> N_class;  // units of the level class
  int<lower=1> N_rater;  // units of the level rater
  array[N] int<lower=1> class_of;  // of each row
  array[N] int<lower=1> rater_of;  // of each row
  vector[N] x;
  array[N] int b;  // its category, counted from 1
  array[N] int b_sorted;  // rows in order of their answer, missing ones last
  array[2] int b_ends;  // where each answer's rows end
  array[N_rater] int rater_of_last;  // where each rater's members end in the order below
  array[N] int rater_of_order;  // each row, sorted by rater
  array[N_class] int class_of_last;  // where each class's rows end
  // over each rater's rows it sums to their effective number of units of class
  vector[N] class_share_in_rater;
  vector[N] b_precision;  // of b as a measurement; 0 where it is missing
  vector[N] b_information;  // that times the measurement, less its category's middle
  real b_variance;  // of the latent response within a cluster, where those were worked out
  real b_noise_share;  // of a measurement's variance
  real b_cluster_variance;  // the latent response's variance between clusters, likewise
  real b_unknown_share;  // of that, which a cluster's other rows leave undetermined

  // Numbers that fit the priors and the sampler to the data's scale
  vector[1] beta_prior_sd;
  vector[1] tau_prior_sd;
  vector[2] psi_prior_sd;
  vector<lower=0>[2] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] psi_sharpness;  // more data bend it more sharply
  real mean_x;
}
parameters {
  vector[1] beta;  // Regression coefficients: [1] b ~ x [within]
  vector[1] tau_centred;  // Thresholds: [1] b | t1 [within]
  // Residual SDs, before the softplus that gives psi: [1] b ~~ b [class], [2] b ~~ b [rater]
  vector[2] psi_raw;
  vector[N_rater] b_rater_z;
  vector[N_class] b_class_z;
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[2] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real b_within_shift = mean_x * beta[1];
  vector[1] tau = tau_centred + [b_within_shift]';
}
model {
  // Priors
  beta ~ normal(0, beta_prior_sd);
  tau_centred ~ normal(0, tau_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian

  real b_stretch = sqrt((3.2761 + b_unknown_share * (square(psi[1]) + square(psi[2]))) / (b_variance
      + b_unknown_share * b_cluster_variance));
  vector[N_rater] sum_1 = sum_runs(class_share_in_rater[rater_of_order], rater_of_last);
  vector[N_rater] sum_2 = sum_runs(b_precision[rater_of_order], rater_of_last);
  vector[N_rater] sum_3 = sum_runs((b_precision .* x)[rater_of_order], rater_of_last);
  vector[N_class] sum_5 = sum_runs(b_precision, class_of_last);
  vector[N_class] sum_6 = sum_runs(b_precision .* x, class_of_last);
  real b_weight = inv(b_noise_share + (1 - b_noise_share) * square(b_stretch));
  vector[N] b_measured = b_stretch * b_information + b_precision .* middles(tau, 0)[b];
  vector[N_rater] precision_level3_mean_b_class = sum_1 + b_weight * square(psi[1]) * sum_2;
  vector[N_rater] cross_level3_mean_b_class_b = b_weight * psi[1] * psi[2] * sum_2;
  vector[N_class] precision_level2_b = 1 + b_weight * square(psi[1]) * sum_5;
  vector[N_rater] sum_4 = sum_runs(b_measured[rater_of_order], rater_of_last);
  vector[N_class] sum_8 = sum_runs(b_measured, class_of_last);
  vector[N_rater] ratio_level3_mean_b_class_b =
      cross_level3_mean_b_class_b ./ precision_level3_mean_b_class;
  vector[N_class] b_class_scale = inv_sqrt(precision_level2_b);
  vector[N_rater] linear_level3_mean_b_class = b_weight * beta[1] * psi[1] * sum_3
      - b_weight * psi[1] * sum_4;
  vector[N_rater] precision_level3_b = 1 + b_weight * square(psi[2]) * sum_2
      - cross_level3_mean_b_class_b .* ratio_level3_mean_b_class_b;
  vector[N_rater] linear_level3_b = b_weight * beta[1] * psi[2] * sum_3 - b_weight * psi[2] * sum_4
      - linear_level3_mean_b_class .* ratio_level3_mean_b_class_b;
  vector[N_rater] b_rater_scale = inv_sqrt(precision_level3_b);
  vector[N_rater] ratio_level3_b = linear_level3_b ./ precision_level3_b;
  vector[N_rater] b_rater_residual = b_rater_scale .* b_rater_z - ratio_level3_b;
  vector[N_rater] b_rater = psi[2] * b_rater_residual;
  vector[N_class] sum_7 = sum_runs(b_precision .* b_rater[rater_of], class_of_last);
  vector[N_class] linear_level2_b = b_weight * beta[1] * psi[1] * sum_6 + b_weight * psi[1] * sum_7
      - b_weight * psi[1] * sum_8;
  vector[N_class] ratio_level2_b = linear_level2_b ./ precision_level2_b;
  vector[N_class] b_class_residual = b_class_scale .* b_class_z - ratio_level2_b;
  vector[N_class] b_class = psi[1] * b_class_residual;
  // Latent variables
  target += sum(log(b_rater_scale));  // the Jacobian from b_rater_z
  b_rater_residual ~ std_normal();
  target += sum(log(b_class_scale));  // the Jacobian from b_class_z
  b_class_residual ~ std_normal();

  // Observed variables
  target += logit_answers(beta[1] * x + b_class[class_of] + b_rater[rater_of], tau, b_sorted,
      b_ends);
}
generated quantities {
  vector[N_rater] b_rater_draw;
  vector[N_class] b_class_draw;
  {  // the latent variables, as in the model block
    real b_stretch = sqrt((3.2761 + b_unknown_share * (square(psi[1])
        + square(psi[2]))) / (b_variance + b_unknown_share * b_cluster_variance));
    vector[N_rater] sum_1 = sum_runs(class_share_in_rater[rater_of_order], rater_of_last);
    vector[N_rater] sum_2 = sum_runs(b_precision[rater_of_order], rater_of_last);
    vector[N_rater] sum_3 = sum_runs((b_precision .* x)[rater_of_order], rater_of_last);
    vector[N_class] sum_5 = sum_runs(b_precision, class_of_last);
    vector[N_class] sum_6 = sum_runs(b_precision .* x, class_of_last);
    real b_weight = inv(b_noise_share + (1 - b_noise_share) * square(b_stretch));
    vector[N] b_measured = b_stretch * b_information + b_precision .* middles(tau, 0)[b];
    vector[N_rater] precision_level3_mean_b_class = sum_1 + b_weight * square(psi[1]) * sum_2;
    vector[N_rater] cross_level3_mean_b_class_b = b_weight * psi[1] * psi[2] * sum_2;
    vector[N_class] precision_level2_b = 1 + b_weight * square(psi[1]) * sum_5;
    vector[N_rater] sum_4 = sum_runs(b_measured[rater_of_order], rater_of_last);
    vector[N_class] sum_8 = sum_runs(b_measured, class_of_last);
    vector[N_rater] ratio_level3_mean_b_class_b =
        cross_level3_mean_b_class_b ./ precision_level3_mean_b_class;
    vector[N_class] b_class_scale = inv_sqrt(precision_level2_b);
    vector[N_rater] linear_level3_mean_b_class = b_weight * beta[1] * psi[1] * sum_3
        - b_weight * psi[1] * sum_4;
    vector[N_rater] precision_level3_b = 1 + b_weight * square(psi[2]) * sum_2
        - cross_level3_mean_b_class_b .* ratio_level3_mean_b_class_b;
    vector[N_rater] linear_level3_b = b_weight * beta[1] * psi[2] * sum_3
        - b_weight * psi[2] * sum_4 - linear_level3_mean_b_class .* ratio_level3_mean_b_class_b;
    vector[N_rater] b_rater_scale = inv_sqrt(precision_level3_b);
    vector[N_rater] ratio_level3_b = linear_level3_b ./ precision_level3_b;
    vector[N_rater] b_rater_residual = b_rater_scale .* b_rater_z - ratio_level3_b;
    vector[N_rater] b_rater = psi[2] * b_rater_residual;
    vector[N_class] sum_7 = sum_runs(b_precision .* b_rater[rater_of], class_of_last);
    vector[N_class] linear_level2_b = b_weight * beta[1] * psi[1] * sum_6
        + b_weight * psi[1] * sum_7 - b_weight * psi[1] * sum_8;
    vector[N_class] ratio_level2_b = linear_level2_b ./ precision_level2_b;
    vector[N_class] b_class_residual = b_class_scale .* b_class_z - ratio_level2_b;
    vector[N_class] b_class = psi[1] * b_class_residual;
    b_rater_draw = b_rater;
    b_class_draw = b_class;
  }
}
