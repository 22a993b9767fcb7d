// Each row of `flat` is an n x n covariance matrix, and `column_of` has the column of each entry.
// Gives their inverses in the same way, and in one more column their log determinants. Small ones are
// swept all at once. Large ones are faster one at a time.
matrix invert_each(matrix flat, int n, array[] int column_of) {
  int count = rows(flat);
  if (n >= 12) {
    matrix[n * n + 1, count] found;
    for (i in 1:count) {
      matrix[n, n] L = cholesky_decompose(to_matrix(flat[i], n, n));
      matrix[n, n] inverse_root = mdivide_left_tri_low(L, identity_matrix(n));
      found[, i] = append_row(to_vector(crossprod(inverse_root)), 2 * sum(log(diagonal(L))));
    }
    return found';
  }
  matrix[count, n * n] swept = flat;
  vector[count] log_det = rep_vector(0, count);
  for (k in 1:n) {
    matrix[count, n] column = swept[, (k * n - n + 1):(k * n)];
    vector[count] pivot = column[, k];
    log_det += log(pivot);
    column[, k] = rep_vector(-1, count);
    matrix[count, n] ratio = column ./ rep_matrix(pivot, n);
    swept -= to_matrix(rep_matrix(to_vector(ratio), n), count, n * n) .* column[, column_of];
    swept[, (k * n - n + 1):(k * n)] = ratio;
    for (j in 1:n) {
      swept[, j * n - n + k] = ratio[, j];
    }
  }
  return append_col(-swept, log_det);
}
