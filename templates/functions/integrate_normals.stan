// For each unit, the log integral over v of exp(-[v, 1] * form * [v, 1]' / 2), less a constant.
// This is Gaussian elimination on the lower triangle, done for all units at once. A unit that
// holds the sufficient statistics of `count` units gets the log determinant of each.
vector integrate_normals(array[,] vector form, vector count) {
  int n = size(form);
  int units = rows(form[1, 1]);
  array[n, n] vector[units] left = form;  // what is left of it after each step
  vector[units] log_det = rep_vector(0, units);
  for (k in 1:(n - 1)) {  // complete the square in variable k
    log_det += log(left[k, k]);
    for (i in (k + 1):n) {
      vector[units] ratio = left[i, k] ./ left[k, k];
      for (j in (k + 1):i) {
        left[i, j] -= ratio .* left[j, k];
      }
    }
  }
  return -0.5 * (count .* log_det + left[n, n]);
}
