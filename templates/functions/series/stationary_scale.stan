// What each unit's m x m transition matrix is multiplied by for the start of its series.
// That is 1 up to a squared spectral radius of 0.98, and then keeps the radius below 1, smoothly.
vector stationary_scale(matrix A, int m) {
  vector[rows(A)] beyond = squared_radius(A, m) - 0.98;
  vector[rows(A)] excess = 0.5 * (beyond + abs(beyond));
  return sqrt(1 - square(excess) ./ ((0.02 + excess) .* (0.98 + excess)));
}
