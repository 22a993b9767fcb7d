// The log probability of each count, whose mean is exp(predictor).
// Its variance is mean + mean^2 / shape.
vector negative_binomial_log_p(vector y, vector predictor, vector shape) {
  vector[rows(y)] log_odds = predictor - log(shape);
  return lgamma(y + shape) - lgamma(shape) - lgamma(y + 1) + y .* log_odds - (y + shape) .* log1p_exp(log_odds);
}
