// The log probability of each answer, 1 or 2, to a logit item. `above` is its predictor less its
// one threshold.
vector logit_binary_log_p(array[] int y, vector above) {
  return log_inv_logit((2 * to_vector(y) - 3) .* above);
}
