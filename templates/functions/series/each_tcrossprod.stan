// Each unit's A * A', where A has n rows
matrix each_tcrossprod(matrix A, int n) {
  matrix[rows(A), cols(A)] transposed = each_transpose(A, n);
  return each_product(A, transposed, n);
}
