// log(inv_logit(high) - inv_logit(low)), without subtracting one probability from another
vector logit_log_p(vector low, vector high) {
  return log_inv_logit(high) + log_inv_logit(-low) + log1m_exp(low - high);
}
