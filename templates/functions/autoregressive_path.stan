// Turns standard normals z into a series x, given measurements of this precision. A priori,
// x[n] ~ normal(mean[n] + phi[n] * x[n - 1], 1 / sqrt(weight[n])). `information` is each
// measurement times its precision. Gives x, and below it the log Jacobian.
vector autoregressive_path(vector z, vector mean, vector phi, vector weight, vector precision, vector information) {
  int n = rows(z);
  vector[n] link = -weight .* phi;
  vector[n] d = precision + weight - append_row(tail(link .* phi, n - 1), 0);
  vector[n] h = information + weight .* mean + append_row(tail(link .* mean, n - 1), 0);
  return from_tridiagonal(z, d, link, h);
}
