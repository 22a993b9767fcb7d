// Thresholds that are fixed or tied in part can't be declared `ordered`
void require_increasing(vector thresholds) {
  for (k in 2:rows(thresholds)) {
    if (thresholds[k] <= thresholds[k - 1]) {
      reject("thresholds out of order");
    }
  }
}
