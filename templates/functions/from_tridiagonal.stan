// Turns standard normals z into a normal vector x with a tridiagonal precision matrix, whose
// product with the mean is h. Its diagonal is d, and link[n] joins x[n - 1] and x[n]. Gives x,
// and below it the log Jacobian. Odd entries are independent given the even ones, and those are
// again tridiagonal, so each step halves the vectors (cyclic reduction).
vector from_tridiagonal(vector z, vector d, vector link, vector h) {
  int n = rows(z);
  int half = (n + 1) %/% 2;
  if (n == 1) {
    return [h[1] / d[1] + z[1] / sqrt(d[1]), -0.5 * log(d[1])]';
  }
  // Row 1 has the odd entries. An odd length is filled up with an entry that stays 0.
  matrix[2, half] Z = to_matrix(append_row(z, rep_vector(0, 2 * half - n)), 2, half);
  matrix[2, half] D = to_matrix(append_row(d, rep_vector(1, 2 * half - n)), 2, half);
  matrix[2, half] L = to_matrix(append_row(link, rep_vector(0, 2 * half - n)), 2, half);
  matrix[2, half] H = to_matrix(append_row(h, rep_vector(0, 2 * half - n)), 2, half);
  vector[half] variance = inv(D[1]');
  vector[half] before = L[1]';
  vector[half] after = L[2]';
  vector[half] left = before .* variance;
  vector[half] right = after .* variance;
  vector[half] centre = H[1]' .* variance;
  vector[half] z_even = Z[2]';
  vector[half] d_even = D[2]' - after .* right - append_row(tail(before .* left, half - 1), 0);
  vector[half] link_even = -after .* left;
  vector[half] h_even = H[2]' - after .* centre - append_row(tail(before .* centre, half - 1), 0);
  vector[half + 1] found = from_tridiagonal(z_even, d_even, link_even, h_even);
  vector[half] even = head(found, half);
  vector[half] odd = centre - right .* even - left .* append_row(0, head(even, half - 1)) + sqrt(variance) .* Z[1]';
  return append_row(head(to_vector(append_row(odd', even')), n), found[half + 1] + 0.5 * sum(log(variance)));
}
