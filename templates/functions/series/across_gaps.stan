// The normal_coefficients of a state given that before a gap, for each `wanted` row of a table of gaps.
// That table begins with each unit's single step, as for stationary_start. Each further gap is a `first`
// and a `second` one in turn, which makes a power of the step. Each round uses the rounds before it.
matrix across_gaps(matrix step, matrix Q, int m, int n, array[] int first, array[] int second,
                   array[] int round_size, array[] int wanted) {
  int units = rows(step);
  int done = 0;
  matrix[units + size(first), n * n] power = append_row(step, rep_matrix(0, size(first), n * n));
  matrix[units + size(first), m * m] added = append_row(Q, rep_matrix(0, size(first), m * m));
  for (count in round_size) {
    array[count] int early = first[(done + 1):(done + count)];
    array[count] int late = second[(done + 1):(done + count)];
    matrix[count, n * n] before = power[early];
    matrix[count, n * n] after = power[late];
    matrix[count, m * m] A = after[, entry_places(1, m, n, m, 1)];
    matrix[count, m * m] carried = added[early];
    added[(units + done + 1):(units + done + count)] = each_sandwich(A, carried, m) + added[late];
    power[(units + done + 1):(units + done + count)] = each_product(after, before, n);
    done += count;
  }
  matrix[size(wanted), m * n] F = power[wanted, 1:(m * n)];
  matrix[size(wanted), m * m] S = added[wanted];
  return normal_coefficients(F, S, m);
}
