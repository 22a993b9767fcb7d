// The forms in n variables that are left after the first `own`, summed over the units of each parent.
// The other arguments give sparse_times a matrix with a 1 for each parent and each of its units.
matrix pool_forms(matrix left, int n, int own, vector members, array[] int at, array[] int last) {
  matrix[size(last), triangle(n + 1)] pooled;
  for (i in 1:(n + 1)) {
    for (j in 1:i) {
      pooled[, triangle(i - 1) + j] = sparse_times(members, at, last, left[, triangle(own + i - 1) + own + j]);
    }
  }
  return pooled;
}
