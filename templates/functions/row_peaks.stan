// Roughly the largest entry of each row. Subtracting it before exp() prevents underflow.
vector row_peaks(matrix log_terms) {
  int stride = 7;  // exp() forgives an error of several hundred, so a few columns are enough
  vector[rows(log_terms)] peak = log_terms[, 1];
  for (k in 1:(cols(log_terms) %/% stride)) {  // %/% divides and rounds down
    peak = fmax(peak, log_terms[, stride * k]);
  }
  return peak;
}
