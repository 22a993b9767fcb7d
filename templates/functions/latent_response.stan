// A latent response must lie between the thresholds around its answer y. This takes a position in
// (0, 1) there: along a straight line if both thresholds are finite, and by a log if the interval
// is open below or above. For a missing answer, coded one past the last, both sides are open.
vector latent_response(vector position, array[] int y, vector thresholds) {
  matrix[size(y), 4] interval = intervals(thresholds)[y];  // start, width, open below, open above
  return interval[, 1] + interval[, 2] .* position + interval[, 3] .* log(position) - interval[, 4] .* log1m(position);
}
