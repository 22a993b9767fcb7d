// Each row of `residuals` is multivariate normal with mean 0 and covariance root * root'
real normal_rows_lpdf(matrix residuals, matrix root) {
  return -rows(residuals) * sum(log(diagonal(root)))
         - 0.5 * sum(square(mdivide_left_tri_low(root, residuals')));
}
