// P(X < x, Y < y) for standard normals with correlation rho. Its derivative by rho is the
// density, which is integrated from 0 over the angle asin(rho). `node` and `weight` are a
// quadrature rule on (0, 1).
vector bivariate_Phi(vector x, vector y, real rho, row_vector node, vector weight) {
  row_vector[cols(node)] r = sin(asin(rho) * node);  // correlations from 0 to rho
  row_vector[cols(node)] precision = inv(1 - square(r));
  matrix[rows(x), cols(node)] height = exp((x .* y) * (r .* precision) - 0.5 * (square(x) + square(y)) * precision);
  return Phi(x) .* Phi(y) + asin(rho) / (2 * pi()) * (height * weight);
}
