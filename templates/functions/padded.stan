// Thresholds with one more at each end, so that category k lies between entries k and k + 1. 1e5
// stands for infinity, whose gradient would be NaN.
vector padded(vector thresholds) {
  return append_row(append_row(thresholds[1] - 1e5, thresholds), thresholds[rows(thresholds)] + 1e5);
}
