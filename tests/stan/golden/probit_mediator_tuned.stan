// Written by semstan for this model:
//   om1 ~ z
//   y1 ~ om1 + x1
// This model has no faster plan than to sample its latent variables, each in standardized form.
functions {
  // A row for each of the K answers, and one for a missing answer: where its interval starts, its
  // width, and 1 if it is open below or above. An open one starts at a threshold, with no width.
  matrix intervals(vector thresholds) {
    int K = rows(thresholds) + 1;
    vector[K + 1] from = append_row(append_row(thresholds[1], thresholds), thresholds[1]);
    vector[K + 1] to = append_row(thresholds, [thresholds[K - 1], thresholds[1]]');
    vector[K + 1] open_below = append_row(append_row(1, rep_vector(0, K - 1)), 1);
    vector[K + 1] open_above = append_row(rep_vector(0, K - 1), [1, 1]');
    return append_col(append_col(from, to - from), append_col(open_below, open_above));
  }

  // A latent response must lie between the thresholds around its answer y. This takes a position in
  // (0, 1) there: along a straight line if both thresholds are finite, and by a log if the interval
  // is open below or above. For a missing answer, coded one past the last, both sides are open.
  vector latent_response(vector position, array[] int y, vector thresholds) {
    matrix[size(y), 4] interval = intervals(thresholds)[y];  // start, width, open below, open above
    return interval[, 1] + interval[, 2] .* position + interval[, 3] .* log(position)
        - interval[, 4] .* log1m(position);
  }

  // The log Jacobian of latent_response(): the sum of the logs of its derivatives by each position
  real latent_response_log_slope(vector position, array[] int y, vector thresholds) {
    matrix[size(y), 4] interval = intervals(thresholds)[y];
    return sum(log(interval[, 2] + interval[, 3] ./ position + interval[, 4] ./ (1 - position)));
  }
}
data {
  int<lower=1> N;  // rows
  vector[N] z;
  array[N] int om1_answer;  // its category, or 5 where it is missing
  vector[N] x1;
  vector[N] y1;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[3] beta_prior_sd;
  vector[1] nu_prior_mean;
  vector[1] nu_prior_sd;
  vector[3] tau_prior_sd;
  vector[1] psi_prior_sd;
  vector<lower=0>[1] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[1] psi_sharpness;  // more data bend it more sharply
  array[3] int tau_middle;  // where the middle threshold of each one's item stands
  array[2] int tau_gaps;  // where the others stand
  matrix[3, 2] tau_sums;  // adds up an item's gaps, outwards from its middle
  real mean_z;
  real mean_x1;
}
parameters {
  vector[3] beta;  // Regression coefficients: [1] om1 ~ z, [2] y1 ~ om1, [3] y1 ~ x1
  vector[1] nu_centred;  // Intercepts: [1] y1 ~1
  vector[3] tau_standardized;  // Thresholds, standardized: [1] om1 | t1, [2] om1 | t2, [3] om1 | t3
  vector[1] psi_raw;  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1
  // where the latent response of om1 lies between the thresholds around its answer
  vector<lower=0, upper=1>[N] om1_position;
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[1] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);

  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[2] tau_root = log1p_exp(6 * tau_standardized[tau_gaps]) / 6;
  vector[3] tau_centred = tau_standardized[tau_middle]
      + to_vector(tau_sums * to_matrix(tau_root .* square(tau_root), 2, 1));

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real om1_shift = mean_z * beta[1];
  vector[1] nu = nu_centred - [om1_shift * beta[2] + mean_x1 * beta[3]]';
  vector[3] tau = tau_centred + rep_vector(om1_shift, 3);
}
model {
  // Priors
  beta ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  tau_centred ~ normal(0, tau_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  // the Jacobian of tau's gaps
  target += sum(2 * log(tau_root) + log_inv_logit(6 * tau_standardized[tau_gaps]));

  // the continuous response behind om1
  vector[N] om1_star = latent_response(om1_position, om1_answer, tau);
  // Observed variables
  om1_star ~ normal(beta[1] * z, 1);
  y1 ~ normal(nu[1] + beta[2] * om1_star + beta[3] * x1, psi[1]);

  // Jacobians
  // from om1_position to om1_star
  target += latent_response_log_slope(om1_position, om1_answer, tau);
}
