// The log probability of all answers to a probit item. `by_answer` lists the units by their
// answer, those who gave answer k ending at place ends[k].
real probit_answers(vector predictor, vector thresholds, array[] int by_answer, array[] int ends) {
  vector[size(by_answer)] sorted = predictor[by_answer];
  int K = size(ends);
  real log_p = sum(log(Phi(thresholds[1] - sorted[1:ends[1]])))
      + sum(log(Phi(sorted[(ends[K - 1] + 1):ends[K]] - thresholds[K - 1])));
  for (k in 2:(K - 1)) {
    real middle = 0.5 * (thresholds[k] + thresholds[k - 1]);
    real half = thresholds[k] - middle;
    // Mirrored into the lower tail, where the difference of two probabilities keeps its digits
    vector[ends[k] - ends[k - 1]] away = abs(sorted[(ends[k - 1] + 1):ends[k]] - middle);
    log_p += sum(log(Phi(half - away) - Phi(-half - away)));
  }
  return log_p;
}
