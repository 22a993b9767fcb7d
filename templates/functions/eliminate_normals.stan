// Gives the first `own` of the n variables of each unit's form a standard normal prior, and completes
// the square in them. That is the first `own` columns of a Cholesky factorization, for all units at
// once. It leaves each pivot less 1 on the diagonal, and the form of the other variables after them.
matrix eliminate_normals(matrix forms, int n, int own) {
  int units = rows(forms);
  vector[units * cols(forms)] left = to_vector(forms);  // its segments are faster than ranges of columns
  for (j in 1:(n + 1)) {
    int done = min(j - 1, own);
    matrix[units, done] row_j = to_matrix(segment(left, units * triangle(j - 1) + 1, units * done), units, done);
    vector[units] scale;
    for (i in j:(n + 1)) {
      int before = units * (triangle(i - 1) + j - 1);
      vector[units] entry = segment(left, before + 1, units);
      if (done > 0) {
        matrix[units, done] row_i = to_matrix(segment(left, units * triangle(i - 1) + 1, units * done), units, done);
        entry -= rows_dot_product(row_i, row_j);
      }
      if (j <= own && i == j) {
        scale = inv_sqrt(1 + entry);
      } else if (j <= own) {
        entry .*= scale;
      }
      left[(before + 1):(before + units)] = entry;
    }
  }
  return to_matrix(left, units, cols(forms));
}
