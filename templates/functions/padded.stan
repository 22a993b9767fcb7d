// Thresholds between two more that lie beyond all reach, so that category k is (padded[k], padded[k + 1])
vector padded(vector thresholds) {
  return append_row(append_row(-1e5, thresholds), 1e5);
}
