// The Cholesky factor of a singular covariance matrix. `redundant` is 1 for each variable that
// the earlier ones determine. Adding 1 to its variance changes only its own column of the factor,
// which is then set to 0.
matrix singular_cholesky(matrix covariance, vector redundant) {
  return diag_post_multiply(cholesky_decompose(add_diag(covariance, redundant)), 1 - redundant);
}
