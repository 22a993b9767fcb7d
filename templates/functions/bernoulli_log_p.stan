// The log probability of each 0 or 1, where 1 has the log odds `predictor`
vector bernoulli_log_p(vector y, vector predictor) {
  return y .* predictor - log1p_exp(predictor);
}
