// The log probability of each answer y = 1, 2, ... to a partial credit item, where the log odds
// of answer k + 1 against k are predictor - thresholds[k]
vector partial_credit_log_p(array[] int y, vector predictor, vector thresholds) {
  int n = rows(thresholds);
  // The log of the sum of all answers' odds against the first, built up from the last step
  vector[size(y)] log_total = log1p_exp(predictor - thresholds[n]);
  for (k in 1:(n - 1)) {
    log_total = log1p_exp(predictor - thresholds[n - k] + log_total);
  }
  vector[n + 1] passed = cumulative_sum(append_row(0, thresholds));  // on the way to each answer
  return (to_vector(y) - 1) .* predictor - passed[y] - log_total;
}
