// How much each of K answers says of a person: the first and last less than the others; then a hole
vector answer_weights(int K) {
  return append_row(append_row(0.5, rep_vector(1, K - 2)), [0.5, 0]');
}
