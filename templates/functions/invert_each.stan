// Each row of `flat` is an n x n covariance matrix, and `column_of` has the column of each entry.
// Gives their inverses in the same way, and in one more column their log determinants. This is the
// sweep operator, for all of them at once.
matrix invert_each(matrix flat, int n, array[] int column_of) {
  int count = rows(flat);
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
