// The log probability of each count, whose mean is exp(predictor)
vector poisson_log_p(vector y, vector predictor) {
  return y .* predictor - exp(predictor) - lgamma(y + 1);
}
