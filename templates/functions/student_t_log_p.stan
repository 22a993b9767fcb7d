// The log density of each value under Student's t distribution, less a constant
vector student_t_log_p(vector y, vector predictor, real scale, real df) {
  return lgamma((df + 1) / 2) - lgamma(df / 2) - 0.5 * log(df) - log(scale)
         - (df + 1) / 2 * log1p(square((y - predictor) / scale) / df);
}
