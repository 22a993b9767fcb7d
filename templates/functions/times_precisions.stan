// The transpose of `coefficients` times the precision matrix of each pattern, one below the other.
// `precisions` has the first column of every pattern's matrix, then the second, and so on.
matrix times_precisions(matrix coefficients, matrix precisions) {
  int n = rows(precisions);
  return to_matrix(coefficients' * precisions, cols(coefficients) * (cols(precisions) %/% n), n);
}
