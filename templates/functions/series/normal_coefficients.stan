// If n variables y are normal with mean F * x and covariance S, and W = inverse(S), then
// -2 * their log density is y'W y + log det(S) - 2 y'(W F) x + x'(F'W F) x and a constant.
// This gives each unit's W, log det(S), W F and F'W F, side by side.
matrix normal_coefficients(matrix F, matrix S, int n) {
  matrix[rows(S), n * n + 1] inverted = each_inverse(S, n);
  matrix[rows(S), n * n] W = inverted[, 1:(n * n)];
  matrix[rows(S), cols(F)] WF = each_product(W, F, n);
  matrix[rows(S), cols(F)] transposed = each_transpose(F, n);
  return append_col(inverted, append_col(WF, each_product(transposed, WF, cols(F) %/% n)));
}
