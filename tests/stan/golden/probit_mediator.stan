// Written by semstan for this model:
//   om1 ~ z
//   y1 ~ om1 + x1
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
functions {
  // For each answer, and then for a missing one: where its interval starts, its width, and whether
  // it is open below and above
  matrix intervals(vector thresholds) {
    int K = rows(thresholds) + 1;
    vector[K + 1] from = append_row(append_row(thresholds[1], thresholds), thresholds[1]);
    vector[K + 1] to = append_row(thresholds, [thresholds[K - 1], thresholds[1]]');
    vector[K + 1] open_below = append_row(append_row(1, rep_vector(0, K - 1)), 1);
    vector[K + 1] open_above = append_row(rep_vector(0, K - 1), [1, 1]');
    return append_col(append_col(from, to - from), append_col(open_below, open_above));
  }

  // Maps each position in (0, 1) into the interval of its answer y. The first and last intervals
  // are open-ended, and answer K + 1 stands for a missing one, whose latent response may lie
  // anywhere.
  vector latent_response(vector position, array[] int y, vector thresholds) {
    matrix[size(y), 4] interval = intervals(thresholds)[y];
    return interval[, 1] + interval[, 2] .* position + interval[, 3] .* log(position)
        - interval[, 4] .* log1m(position);
  }

  // The log Jacobian of latent_response()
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
  real z_bar;  // the mean of z
  real x1_bar;  // the mean of x1
}
parameters {
  real om1_on_z;
  ordered[3] tau_om1;  // the thresholds of om1
  real intercept_y1;
  real y1_on_om1;
  real y1_on_x1;
  real<lower=0> sd_y1;
  vector<lower=0, upper=1>[N] om1_position;  // where the latent response lies within its category
}
model {
  // Priors
  om1_on_z ~ normal(0, 6.56);
  y1_on_om1 ~ normal(0, 4.61);
  y1_on_x1 ~ normal(0, 5.4);
  sd_y1 ~ normal(0, 3.23);  // half-normal
  // Priors on sums keep a predictor's origin, and its overlap with others, from mattering. An
  // intercept is taken at the predictors' means, and a slope as if later terms were left out.
  tau_om1 - om1_on_z * z_bar ~ normal(0, 5.6);
  intercept_y1 + om1_on_z * y1_on_om1 * z_bar + x1_bar * y1_on_x1 ~ normal(0.8, 12.9);

  vector[N] om1_star = latent_response(om1_position, om1_answer, tau_om1);
  // Observed variables
  om1_star ~ normal(om1_on_z * z, 1);
  y1 ~ normal(intercept_y1 + y1_on_om1 * om1_star + y1_on_x1 * x1, sd_y1);

  // Jacobians
  target += latent_response_log_slope(om1_position, om1_answer, tau_om1);
}
