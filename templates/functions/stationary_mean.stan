// The m with m = b + A * m
vector stationary_mean(matrix A, vector b) {
  return (identity_matrix(rows(b)) - A) \ b;
}
