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
  // The sum of A^k * Q * A'^k, whose number of terms doubles at each turn
  matrix[units, m * m] power = A;
  matrix[units, m * m] P = Q;
  for (k in 1:(units == 1 ? 24 : 10)) {
    P += each_sandwich(power, P, m);
    power = each_product(power, power, m);
  }
  return P;
}
