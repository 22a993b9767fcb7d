// The log probability of each answer y = 1, 2, ... to a partial credit item whose thresholds
// differ between rows. The log odds of answer k + 1 against k are predictor - thresholds[k].
vector partial_credit_moderated_log_p(array[] int y, vector predictor, array[] vector thresholds) {
  vector[size(y)] log_own = rep_vector(0, size(y));  // the answer's odds against the first
  vector[size(y)] log_total = rep_vector(0, size(y));  // the sum of all answers' odds
  for (back in 1:size(thresholds)) {
    int k = size(thresholds) + 1 - back;
    vector[size(y)] log_odds = predictor - thresholds[k];
    vector[size(y)] passed = 0.5 * (1 + abs(to_vector(y) - k) - abs(to_vector(y) - k - 1));  // 1 if y > k
    log_own += passed .* log_odds;
    log_total = log1p_exp(log_odds + log_total);
  }
  return log_own - log_total;
}
