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
