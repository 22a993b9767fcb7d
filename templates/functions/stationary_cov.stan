// The P with P = A * P * A' + Q, which is Q + A * Q * A' + ... Each turn doubles the terms.
matrix stationary_cov(matrix A, matrix Q) {
  matrix[rows(A), rows(A)] power = A;
  matrix[rows(A), rows(A)] P = Q;
  for (k in 1:20) {
    P += power * P * power';
    power = power * power;
  }
  return 0.5 * (P + P');
}
