// Turns standard normals into draws from the normal distribution of each unit's variables, once
// eliminate_normals has eliminated them all.
matrix back_substitute(matrix left, matrix raw) {
  matrix[rows(raw), cols(raw)] drawn;
  for (i in 1:cols(raw)) {
    vector[rows(raw)] shift = left[, triangle(i) + 1];
    vector[rows(raw)] pivot = 1 + left[, triangle(i + 1)];
    for (j in 1:(i - 1)) {
      shift += left[, triangle(i) + 1 + j] .* drawn[, j];
    }
    drawn[, i] = raw[, i] ./ sqrt(pivot) - shift ./ pivot;
  }
  return drawn;
}
