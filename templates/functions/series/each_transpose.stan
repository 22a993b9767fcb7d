// Each unit's A', where A has n rows
matrix each_transpose(matrix A, int n) {
  int m = cols(A) %/% n;
  if (n == 1 || m == 1) {
    return A;
  }
  return A[, entry_places(1, m, 1, n, m)];
}
