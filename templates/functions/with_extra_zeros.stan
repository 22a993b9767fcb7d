// The log probability of each count, where an extra zero has the log odds `zero`.
// Otherwise the count comes from a distribution that gives it the log probability `counted`.
vector with_extra_zeros(vector y, vector counted, vector zero) {
  vector[rows(y)] positive = fmin(y, 1);  // 1 for a count above 0, else 0
  vector[rows(y)] log_p = counted;
  vector[rows(y)] either = zero + log1p_exp(log_p - zero);  // a 0 may be of either kind
  return positive .* log_p + (1 - positive) .* either - log1p_exp(zero);
}
