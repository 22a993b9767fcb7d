// The log determinant of the precision of the variables that eliminate_normals has eliminated,
// summed over the units
real log_pivots(matrix left, int n, int own) {
  real total = 0;
  for (k in (n - own + 1):n) {
    total += sum(log(1 + left[, triangle(k + 1)]));
  }
  return total;
}
