// The inner products of n consecutive runs of a and b
vector run_products(vector a, vector b, int n) {
  int width = rows(a) %/% n;
  if (width == 1) {
    return a .* b;
  }
  return columns_dot_product(to_matrix(a, width, n), to_matrix(b, width, n))';
}
