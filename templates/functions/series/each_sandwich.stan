// Each unit's A * S * A', all being n x n
matrix each_sandwich(matrix A, matrix S, int n) {
  matrix[rows(A), n * n] left = each_product(A, S, n);
  matrix[rows(A), n * n] right = each_transpose(A, n);
  return each_product(left, right, n);
}
