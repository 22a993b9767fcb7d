// The log probability of each of the K answers to a probit item
vector probit_categories(real predictor, vector thresholds) {
  int K = rows(thresholds) + 1;
  vector[K + 1] ends = padded(thresholds) - predictor;  // of the noise, for each answer
  return probit_log_p(ends[1:K], ends[2:(K + 1)]);
}
