// The log probability of each row's category y, counted from 1, as in categorical_logit.
// logits[k] has the log odds of category k + 1 against the first.
vector nominal_log_p(vector y, array[] vector logits) {
  vector[rows(y)] log_odds = rep_vector(0, rows(y));  // of the category that was chosen
  vector[rows(y)] log_total = rep_vector(0, rows(y));  // the log of the sum of all categories' odds
  for (k in 1:size(logits)) {
    vector[rows(y)] logit_k = logits[k];
    vector[rows(y)] chosen = 1 - fmin(abs(y - (k + 1)), 1);  // 1 where y is k + 1, else 0
    log_odds += chosen .* logit_k;
    log_total += log1p_exp(logit_k - log_total);
  }
  return log_odds - log_total;
}
