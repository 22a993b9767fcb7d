// The log probability of each count: an extra zero with the log odds `zero`,
// and otherwise negative binomial with the mean exp(predictor)
vector zero_inflated_negative_binomial_log_p(vector y, vector predictor, vector shape, vector zero) {
  return with_extra_zeros(y, negative_binomial_log_p(y, predictor, shape), zero);
}
