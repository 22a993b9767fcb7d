// Each unit's inverse(A) * B, where A is n x n
matrix each_solve(matrix A, matrix B, int n) {
  matrix[rows(A), n * n] inverted = each_inverse(A, n)[, 1:(n * n)];
  return each_product(inverted, B, n);
}
