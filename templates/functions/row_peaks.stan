// Roughly the largest entry of each row. Subtracting it before exp() prevents underflow. exp()
// has room for an error of several hundred, so every 7th column is enough, and saves time.
vector row_peaks(matrix log_terms) {
  vector[rows(log_terms)] peak = log_terms[, 1];
  for (k in 1:(cols(log_terms) %/% 7)) {
    peak = fmax(peak, log_terms[, 7 * k]);
  }
  return peak;
}
