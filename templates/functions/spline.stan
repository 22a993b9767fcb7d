// The bends of a smooth term: a curve whose slope changes by weights[k] around knot k.
// A knot's hinge is |x - place| / 2, whose slope goes from -1/2 to 1/2, with the corner rounded.
// Each hinge has its own regression line taken off, so that the curve has no linear trend.
vector spline(vector x, vector weights, matrix knots) {
  vector[rows(x)] curve = rep_vector(0, rows(x));
  for (k in 1:rows(knots)) {
    real place = knots[k, 1];
    real width = knots[k, 2];  // of the rounded corner
    curve += weights[k] / 2 * sqrt(square(x - place) + square(width));
  }
  real intercept = dot_product(weights, knots[, 3]);  // of those lines together
  real slope = dot_product(weights, knots[, 4]);
  return curve - intercept - slope * x;
}
