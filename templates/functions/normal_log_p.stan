// The normal log density of each value, less a constant. Stan's normal_lpdf gives only their sum.
vector normal_log_p(vector y, vector predictor, real sd) {
  return -log(sd) - 0.5 * square((y - predictor) / sd);
}
