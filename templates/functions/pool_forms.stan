// The forms that are left in the first n variables, summed over the units of each parent. The other
// arguments give sparse_times a matrix with a 1 for each parent and each of its units.
matrix pool_forms(matrix left, int n, vector members, array[] int at, array[] int last) {
  matrix[size(last), triangle(n + 1)] pooled;
  for (i in 1:triangle(n + 1)) {
    pooled[, i] = sparse_times(members, at, last, left[, i]);
  }
  return pooled;
}
