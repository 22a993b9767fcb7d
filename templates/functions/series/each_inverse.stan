// Each unit's inverse of the n x n matrix A and, in one more column, its log determinant.
// By Gauss-Jordan elimination from the last row up, without exchanging rows.
matrix each_inverse(matrix A, int n) {
  int units = rows(A);
  if (n == 1) {
    return append_col(inv(A), log(A));
  }
  if (n == 2) {
    vector[units] det = A[, 1] .* A[, 4] - A[, 2] .* A[, 3];
    return append_col(A[, {4, 2, 3, 1}] .* (inv(det) * [1, -1, -1, 1]), log(det));
  }
  matrix[units, n * n] swept = A;
  vector[units] log_det = rep_vector(0, units);
  for (done in 1:n) {
    int k = n + 1 - done;
    vector[units] pivot = swept[, (k - 1) * n + k];
    matrix[units, n * n] column_k = swept[, entry_places(k, n, n, n, 0)];
    swept[, entry_places(k, n, n, 1, 0)] = rep_matrix(identity_matrix(n)[k], units);
    matrix[units, n] row_k = swept[, ((k - 1) * n + 1):(k * n)] .* rep_matrix(inv(pivot), n);
    swept -= column_k .* row_k[, entry_places(1, n, 0, n, 1)];
    swept[, ((k - 1) * n + 1):(k * n)] = row_k;
    log_det += log(pivot);
  }
  return append_col(swept, log_det);
}
