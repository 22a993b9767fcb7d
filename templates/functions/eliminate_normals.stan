// Gives the last `own` of the n variables of each unit's form a standard normal prior, and completes
// the square in them, which leaves the form of the others in front. This is Gaussian elimination
// for all units at once. `row_of` and `column_of` place the entries of a lower triangle.
matrix eliminate_normals(matrix forms, int n, int own, array[] int row_of, array[] int column_of) {
  matrix[rows(forms), cols(forms)] left = forms;
  for (done in 0:(own - 1)) {
    int k = n - done;
    int before = triangle(k);
    matrix[rows(forms), k] cross = left[, (before + 1):(before + k)];
    vector[rows(forms)] pivot = 1 + left[, before + k + 1];
    matrix[rows(forms), k] ratio = cross ./ rep_matrix(pivot, k);
    left[, 1:before] -= ratio[, row_of[1:before]] .* cross[, column_of[1:before]];
  }
  return left;
}
