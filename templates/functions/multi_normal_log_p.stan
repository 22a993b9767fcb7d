// For each row r of `residual`, the multivariate normal log density less a constant:
// -0.5 * log(det(Sigma)) - 0.5 * r * inverse(Sigma) * r'. Stan's own gives only their sum.
vector multi_normal_log_p(matrix residual, matrix Sigma) {
  matrix[rows(Sigma), rows(Sigma)] L = cholesky_decompose(Sigma);  // Sigma = L * L'
  matrix[rows(Sigma), rows(residual)] z = mdivide_left_tri_low(L, residual');  // inverse(L) * r'
  return -sum(log(diagonal(L))) - 0.5 * columns_dot_self(z)';
}
