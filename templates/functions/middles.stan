// The midpoint of each category, the first and last being taken as `end_width` wide. Entry K + 1
// is 0, for a missing answer.
vector middles(vector thresholds, real end_width) {
  int n = rows(thresholds);
  vector[n + 2] ends = append_row(append_row(thresholds[1] - end_width, thresholds), thresholds[n] + end_width);
  return append_row(0.5 * (ends[1:(n + 1)] + ends[2:(n + 2)]), 0);
}
