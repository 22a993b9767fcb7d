// Maps each position in (0, 1) into the interval of its answer y. The first and last intervals
// are open-ended, and answer K + 1 stands for a missing one, whose latent response may lie
// anywhere.
vector latent_response(vector position, array[] int y, vector thresholds) {
  matrix[size(y), 4] interval = intervals(thresholds)[y];
  return interval[, 1] + interval[, 2] .* position + interval[, 3] .* log(position) - interval[, 4] .* log1m(position);
}
