// Roughly the largest entry of each row. Taking it out before exp() prevents underflow.
vector row_peaks(matrix log_terms) {
  vector[rows(log_terms)] peak = log_terms[, 1];
  for (k in 1:(cols(log_terms) %/% 7)) {
    peak = fmax(peak, log_terms[, 7 * k]);
  }
  return peak;
}
