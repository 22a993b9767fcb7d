// A row for each of the K answers, and one for a missing answer: where its interval starts, its
// width, and 1 if it is open below or above. An open one starts at a threshold, with no width.
matrix intervals(vector thresholds) {
  int K = rows(thresholds) + 1;
  vector[K + 1] from = append_row(append_row(thresholds[1], thresholds), thresholds[1]);
  vector[K + 1] to = append_row(thresholds, [thresholds[K - 1], thresholds[1]]');
  vector[K + 1] open_below = append_row(append_row(1, rep_vector(0, K - 1)), 1);
  vector[K + 1] open_above = append_row(rep_vector(0, K - 1), [1, 1]');
  return append_col(append_col(from, to - from), append_col(open_below, open_above));
}
