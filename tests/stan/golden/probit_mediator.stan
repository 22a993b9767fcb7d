// Written by semstan for this model:
//   om1 ~ z
//   y1 ~ om1 + x1
// An ordinal variable that predicts or covaries does so by a continuous latent response, which
// thresholds cut into its categories. So that is sampled for om1.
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
  // where the latent response of om1 lies between the thresholds around its answer
  vector<lower=0, upper=1>[N] om1_position;
}
model {
  // Priors
  om1_on_z ~ normal(0, 6.56);
  y1_on_om1 ~ normal(0, 4.61);
  y1_on_x1 ~ normal(0, 5.4);
  sd_y1 ~ normal(0, 3.23);  // half-normal
  // An intercept's or a threshold's prior is on its value at the predictors' means, whatever their
  // origin.
  tau_om1 - om1_on_z * z_bar ~ normal(0, 5.6);
  intercept_y1 + om1_on_z * y1_on_om1 * z_bar + x1_bar * y1_on_x1 ~ normal(0.8, 12.9);

  // the continuous response behind om1
  vector[N] om1_star = latent_response(om1_position, om1_answer, tau_om1);
  om1_star ~ normal(om1_on_z * z, 1);
  y1 ~ normal(intercept_y1 + y1_on_om1 * om1_star + y1_on_x1 * x1, sd_y1);

  // A change of variables stretches the density, so the log of its Jacobian is added.
  // from om1_position to om1_star
  target += latent_response_log_slope(om1_position, om1_answer, tau_om1);
}
