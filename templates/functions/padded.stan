// Thresholds with one more at each end, so that answer k lies between entries k and k + 1
vector padded(vector thresholds) {
  real far = 1e5;  // stands for infinity, whose gradient would be undefined
  return append_row(append_row(thresholds[1] - far, thresholds), thresholds[rows(thresholds)] + far);
}
