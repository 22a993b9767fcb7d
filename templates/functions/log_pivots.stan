// The log determinant of the precision of the variables that eliminate_normals has eliminated,
// summed over the units
real log_pivots(matrix left, int own) {
  real total = 0;
  for (k in 1:own) {
    total += sum(log(1 + left[, triangle(k)]));
  }
  return total;
}
