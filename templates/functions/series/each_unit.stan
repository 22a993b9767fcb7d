// A copy of A for each unit. The functions each_* work on the small matrices of all units at once:
// a unit has one row, which holds its matrix row by row.
matrix each_unit(matrix A, int units) {
  return rep_matrix(to_row_vector(A'), units);
}
