// A matrix times x. Its rows are cut into pieces of one width, of which those of row j end at
// last[j], and `at` has each entry's column. Without `at` the entries are those of a dense matrix.
vector sparse_times(vector entries, array[] int at, array[] int last, vector x) {
  if (size(at) == 0) {
    return to_matrix(entries, size(last), rows(x)) * x;
  }
  int pieces = last[size(last)];
  int width = size(at) %/% pieces;
  vector[pieces] sums = to_matrix(entries .* x[at], pieces, width) * rep_vector(1, width);
  if (pieces == size(last)) {
    return sums;
  }
  return sum_runs(sums, last);
}
