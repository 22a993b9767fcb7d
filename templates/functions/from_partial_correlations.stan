// The free correlations of a K x K matrix whose others are 0, positive definite for any partial
// correlations
vector from_partial_correlations(vector partial, int K, array[] int rows_at, array[] int columns_at) {
  matrix[K, K] L = identity_matrix(K);
  vector[size(rows_at)] correlations;
  for (n in 1:size(rows_at)) {
    int i = rows_at[n];
    int j = columns_at[n];
    L[i, j] = partial[n] * L[i, i];
    L[i, i] = L[i, i] * sqrt(1 - square(partial[n]));
    correlations[n] = dot_product(L[i, 1:j], L[j, 1:j]);
  }
  return correlations;
}
