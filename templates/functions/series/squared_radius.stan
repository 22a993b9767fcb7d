// The squared modulus of the largest eigenvalue of each unit's m x m matrix
vector squared_radius(matrix A, int m) {
  int units = rows(A);
  if (m == 1) {
    return square(A[, 1]);
  }
  if (m == 2) {  // the eigenvalues are middle +- sqrt(spread)
    vector[units] middle = 0.5 * (A[, 1] + A[, 4]);
    vector[units] spread = 0.25 * square(A[, 1] - A[, 4]) + A[, 2] .* A[, 3];
    vector[units] extent = abs(spread);
    return square(middle) + extent + sqrt(2 * square(middle) .* (extent + spread) + 1e-100);
  }
  if (units == 1) {
    return [square(spectral_radius(to_matrix(A, m, m)))]';
  }
  // The growth from A^512 to A^1024 gives it closely enough. A^(2^k) is exp(log_norm) * power.
  matrix[units, m * m] power = A;
  vector[units] log_norm = rep_vector(0, units);
  vector[units] growth;
  for (k in 1:10) {
    power = each_product(power, power, m);
    vector[units] squares = rows_dot_self(power) + 1e-100;
    power = power .* rep_matrix(inv(sqrt(squares)), m * m);
    growth = log_norm + 0.5 * log(squares);
    log_norm += growth;
  }
  return exp(growth / 256);
}
