// Turns standard normals into draws from the normal distribution of each unit's variables, once
// eliminate_normals has eliminated them all.
matrix back_substitute(matrix left, matrix raw) {
  int n = cols(raw);
  matrix[rows(raw), n] drawn;
  for (done in 0:(n - 1)) {
    int k = n - done;
    vector[rows(raw)] rest = raw[, k] - left[, triangle(n) + k];
    for (i in (k + 1):n) {
      rest -= left[, triangle(i - 1) + k] .* drawn[, i];
    }
    drawn[, k] = rest ./ sqrt(1 + left[, triangle(k)]);
  }
  return drawn;
}
