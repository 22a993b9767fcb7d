// A value that is not censored (side 0) has its normal log density, less a constant. One at the
// lower limit (side -1) or the upper (side 1) has the log probability of lying beyond that
// limit.
vector censored_log_p(vector y, vector side, vector predictor, vector scale) {
  vector[rows(y)] z = (y - predictor) ./ scale;
  vector[rows(y)] inward = -side .* z;
  return abs(side) .* log_Phi(inward) - (1 - abs(side)) .* (0.5 * square(z) + log(scale));
}
