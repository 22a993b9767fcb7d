// The normal_coefficients of each unit's first state, given its inputs at that occasion.
// `step` (n x n) takes the m states and then the inputs from one occasion to the next, and Q is the
// covariance that it adds to the states. The inputs are polynomials in time, up to `degree`.
matrix stationary_start(matrix step, matrix Q, int m, int n, int degree) {
  int units = rows(step);
  int q = n - m;
  matrix[units, m * m] A = step[, entry_places(1, m, n, m, 1)];
  matrix[units, m * m] stable = A .* rep_matrix(stationary_scale(A, m), m * m);
  matrix[units, m * m] P = stationary_covariance(stable, Q, m);
  if (q == 0) {
    return each_inverse(P, m);
  }
  // The mean M * inputs solves M = stable * M + slopes - M * change, one degree at each turn.
  matrix[units, m * q] slopes = step[, entry_places(m + 1, m, n, q, 1)];
  matrix[units, q * q] change =
      step[, entry_places(m * n + m + 1, q, n, q, 1)] - each_unit(identity_matrix(q), units);
  matrix[units, m * m] rest = each_unit(identity_matrix(m), units) - stable;
  matrix[units, m * q] M = each_solve(rest, slopes, m);
  for (k in 1:degree) {
    matrix[units, m * q] driven = slopes - each_product(M, change, m);
    M = each_solve(rest, driven, m);
  }
  return normal_coefficients(M, P, m);
}
