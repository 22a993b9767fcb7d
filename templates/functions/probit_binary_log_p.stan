// The log probability of each answer, 1 or 2, to a probit item. `above` is its predictor less its
// one threshold.
vector probit_binary_log_p(array[] int y, vector above) {
  vector[size(y)] z = (2 * to_vector(y) - 3) .* above;
  return log_Phi(z);
}
