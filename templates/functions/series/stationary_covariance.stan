// The P that solves P = A * P * A' + Q, for each unit's stable m x m matrix A
matrix stationary_covariance(matrix A, matrix Q, int m) {
  int units = rows(A);
  if (m == 1) {
    return Q ./ (1 - square(A));
  }
  if (m == 2) {
    // The series is u[t] + B * u[t - 1], where u is an AR(2) with coefficients tr and -det.
    vector[units] tr = A[, 1] + A[, 4];
    vector[units] det = A[, 1] .* A[, 4] - A[, 2] .* A[, 3];
    vector[units] scale = inv((1 - det) .* (square(1 + det) - square(tr)));
    matrix[units, 4] B = append_col(append_col(-A[, 4], A[, 2:3]), -A[, 1]);
    matrix[units, 4] BQ = each_product(B, Q, 2);
    matrix[units, 4] transposed = each_transpose(B, 2);
    return rep_matrix(scale .* (1 + det), 4) .* (Q + each_product(BQ, transposed, 2))
           + rep_matrix(scale .* tr, 4) .* (BQ + each_transpose(BQ, 2));
  }
  if (units == 1) {
    return each_unit(stationary_cov(to_matrix(A, m, m)', to_matrix(Q, m, m)), 1);
  }
  // The sum of the first 1,024 terms A^k * Q * A'^k, whose number doubles at each turn
  array[units] row_vector[m * m] found;
  for (j in 1:units) {
    matrix[m, m] transposed = to_matrix(A[j], m, m);
    matrix[m, m] P = to_matrix(Q[j], m, m);
    for (k in 1:10) {
      P += transposed' * P * transposed;
      transposed = transposed * transposed + 1e-40;  // numbers that underflow are very slow
    }
    found[j] = to_row_vector(P);
  }
  return to_matrix(found);
}
