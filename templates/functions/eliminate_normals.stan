// Gives the last `own` of the n variables of each unit's form a standard normal prior, and completes
// the square in them, which leaves the form of the others in front. This is Gaussian elimination
// for all units at once, on one long vector, whose segments are faster than ranges of columns.
matrix eliminate_normals(matrix forms, int n, int own) {
  int units = rows(forms);
  vector[units * cols(forms)] left = to_vector(forms);
  for (done in 0:(own - 1)) {
    int k = n - done;
    vector[units * k] cross = segment(left, units * triangle(k) + 1, units * k);
    vector[units] variance = inv(1 + segment(left, units * (triangle(k) + k) + 1, units));
    for (i in 1:k) {
      vector[units] ratio = segment(cross, units * (i - 1) + 1, units) .* variance;
      left[(units * triangle(i - 1) + 1):(units * triangle(i))] -= to_vector(rep_matrix(ratio, i)) .* head(cross, units * i);
    }
  }
  return to_matrix(left, units, cols(forms));
}
