// The middle of each category, the first and last being taken as `end_width` wide
vector middles(vector thresholds, real end_width) {
  int n = rows(thresholds);
  return 0.5 * (append_row(thresholds[1] - end_width, thresholds) + append_row(thresholds, thresholds[n] + end_width));
}
