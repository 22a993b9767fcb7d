// The Cholesky factor of a singular covariance matrix. `redundant` is 1 for each variable that the earlier ones
// determine: it is lent a variance of its own, which fills its column alone, and that column is then cleared.
matrix singular_cholesky(matrix covariance, vector redundant) {
  return diag_post_multiply(cholesky_decompose(add_diag(covariance, redundant)), 1 - redundant);
}
