// The rough precision of each of K answers as a measure of the latent response. The first and
// last are open-ended, so they count half. Entry K + 1 is for a missing answer.
vector answer_weights(int K) {
  return append_row(append_row(0.5, rep_vector(1, K - 2)), [0.5, 0]');
}
