// The bends of a smooth term: a curve whose slope changes by weights[k] at knot k.
// Each knot adds a hinge, max(0, x - place), whose corner log1p_exp rounds over a short width.
// The hinge's own regression line is taken off, so the curve has no linear trend.
// The columns of knots are the place, the width, and that line's intercept and slope.
vector spline(vector x, vector weights, matrix knots) {
  vector[rows(x)] curve = -dot_product(weights, knots[, 3]) - dot_product(weights, knots[, 4]) * x;
  for (k in 1:rows(knots)) {
    real place = knots[k, 1];
    real width = knots[k, 2];
    curve += weights[k] * width * log1p_exp((x - place) / width);
  }
  return curve;
}
