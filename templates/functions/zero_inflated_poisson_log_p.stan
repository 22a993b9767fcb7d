// The log probability of each count: an extra zero with the log odds `zero`,
// and otherwise Poisson with the mean exp(predictor)
vector zero_inflated_poisson_log_p(vector y, vector predictor, vector zero) {
  return with_extra_zeros(y, poisson_log_p(y, predictor), zero);
}
