// The weighted sum over the rows of log(1 + the sum over k of exp(log_odds[k])).
// Written out like that it is fastest, but exp() overflows from about 709. Where it would,
// the fast sum is taken of zeros and dropped, and log_sum_exp takes over.
real log_total_odds(array[] vector log_odds, vector weight) {
  real highest = max(log_odds[1]);
  for (k in 2:size(log_odds)) {
    highest = fmax(highest, max(log_odds[k]));
  }
  real is_safe = highest < 700;
  vector[rows(weight)] odds = 1 + exp(is_safe * log_odds[1]);
  for (k in 2:size(log_odds)) {
    odds += exp(is_safe * log_odds[k]);
  }
  real total = is_safe * dot_product(weight, log(odds));
  if (is_safe == 0) {
    vector[rows(weight)] so_far = log1p_exp(log_odds[1]);
    for (k in 2:size(log_odds)) {
      so_far = log_sum_exp(so_far, log_odds[k]);
    }
    total = dot_product(weight, so_far);
  }
  return total;
}
