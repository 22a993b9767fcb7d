// The log probability of each of the K answers to a logit item
vector logit_categories(real predictor, vector thresholds) {
  int K = rows(thresholds) + 1;
  vector[K + 1] ends = padded(thresholds) - predictor;  // of the noise, for each answer
  return logit_log_p(ends[1:K], ends[2:(K + 1)]);
}
