// log_sum_exp of each row, for all rows at once
vector sum_classes(matrix log_terms) {
  vector[rows(log_terms)] so_far = log_terms[, 1];
  for (k in 2:cols(log_terms)) {
    so_far = log_sum_exp(so_far, log_terms[, k]);
  }
  return so_far;
}
