// The probability of each answer to a probit item (a row), at each value of its predictor (a
// column), given the part of its residual that is `loading` times a specific factor. The columns
// are repeated for each `node` of that factor. A last row of ones is for a missing answer.
matrix probit_given_specific(row_vector predictor, vector thresholds, real loading, row_vector node) {
  int n = cols(predictor) * cols(node);
  real noise = sqrt(1 - square(loading));
  row_vector[n] shifted = to_row_vector(
      rep_matrix(predictor', cols(node)) + rep_matrix(loading * node, cols(predictor))) / noise;
  matrix[rows(thresholds), n] below = Phi(
      rep_matrix(thresholds / noise, n) - rep_matrix(shifted, rows(thresholds)));
  row_vector[n] ones = rep_row_vector(1, n);
  return append_row(append_row(below, ones) - append_row(rep_row_vector(0, n), below), ones);
}
