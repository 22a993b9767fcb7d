// The largest absolute eigenvalue of A, which is the rate at which its powers grow
real spectral_radius(matrix A) {
  matrix[rows(A), rows(A)] power = A;
  real log_radius = 0;
  for (k in 1:30) {
    real squares = sum(square(power)) + 1e-30;
    log_radius += log(squares) * 0.5 ^ k;
    power = power * power / squares;
  }
  return exp(log_radius);
}
