// The free correlations of a K x K matrix whose others are 0, and last the log of their Jacobian.
// Any partial correlations give a positive definite matrix, since they set its Cholesky factor.
// Row i of that has the entries from[i] to from[i + 1] - 1 left of its diagonal, in columns_at.
// Entry n is set by partial[partial_at[n]], or if that place is 0, so that its correlation is 0.
vector from_partial_correlations(vector partial, array[] int from, array[] int columns_at,
                                 array[] int partial_at) {
  matrix[size(from) - 1, size(from) - 1] L = identity_matrix(size(from) - 1);
  vector[rows(partial)] correlations;
  real log_jacobian = 0;
  for (i in 2:(size(from) - 1)) {
    real length_squared = 1;
    for (n in from[i]:(from[i + 1] - 1)) {
      int j = columns_at[n];
      if (partial_at[n] > 0) {
        log_jacobian += log(L[i, i] * L[j, j]);
        L[i, j] = partial[partial_at[n]] * L[i, i];
        L[i, i] = L[i, i] * sqrt(1 - square(partial[partial_at[n]]));
      } else {
        L[i, j] = -dot_product(L[i, 1:j], L[j, 1:j]) / L[j, j];
        length_squared += square(L[i, j]);
      }
    }
    L[i] = L[i] / sqrt(length_squared);
    log_jacobian -= log(length_squared);
    for (n in from[i]:(from[i + 1] - 1)) {
      if (partial_at[n] > 0) {
        correlations[partial_at[n]] = dot_product(L[i], L[columns_at[n]]);
        log_jacobian -= 0.5 * log(length_squared);
      }
    }
  }
  return append_row(correlations, log_jacobian);
}
