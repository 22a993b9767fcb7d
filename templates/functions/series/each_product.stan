// Each unit's A * B, where A has n rows
matrix each_product(matrix A, matrix B, int n) {
  int inner = cols(A) %/% n;
  int m = cols(B) %/% inner;
  if (n * inner * m == 1) {
    return A .* B;
  }
  matrix[rows(A), n * m] total =
      A[, entry_places(1, n, inner, m, 0)] .* B[, entry_places(1, n, 0, m, 1)];
  for (k in 2:inner) {
    total += A[, entry_places(k, n, inner, m, 0)] .* B[, entry_places((k - 1) * m + 1, n, 0, m, 1)];
  }
  return total;
}
