// The log probability of each of the answers to a partial credit item, where the log odds of
// answer k + 1 against k are predictor - thresholds[k]
vector partial_credit_categories(real predictor, vector thresholds) {
  return log_softmax(cumulative_sum(append_row(0, predictor - thresholds)));
}
