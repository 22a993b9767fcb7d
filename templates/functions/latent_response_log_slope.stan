// The log Jacobian of latent_response(): the sum of the logs of its derivatives by each position
real latent_response_log_slope(vector position, array[] int y, vector thresholds) {
  matrix[size(y), 4] interval = intervals(thresholds)[y];
  return sum(log(interval[, 2] + interval[, 3] ./ position + interval[, 4] ./ (1 - position)));
}
