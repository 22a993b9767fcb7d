// The log density of each value: 0 with the log odds `zero`,
// and otherwise lognormal, so that log(y) is normal(predictor, scale)
vector hurdle_lognormal_log_p(vector y, vector predictor, vector scale, vector zero) {
  vector[rows(y)] positive = fmin(ceil(y), 1);  // 1 for a value above 0, else 0
  vector[rows(y)] log_y = log(y + (1 - positive));  // 0 where y is 0
  vector[rows(y)] lognormal = -0.5 * square((log_y - predictor) ./ scale) - log(sqrt(2 * pi()) * scale) - log_y;
  return positive .* lognormal + (1 - positive) .* zero - log1p_exp(zero);
}
