// A series has a stationary distribution only if its largest root lies between -1 and 1. For its
// start alone, its lagged effects are multiplied by this: 1 for a root up to about 0.99, and
// beyond that just small enough to leave a wide distribution.
vector shrinkages(vector roots) {
  vector[rows(roots)] r = fmax(square(roots), 0.98);
  return sqrt((1 - 0.0004 ./ (r - 0.96)) ./ r);
}
