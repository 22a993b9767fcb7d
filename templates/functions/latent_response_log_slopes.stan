// The log Jacobian of latent_response() for each row: the log of its derivative by the position
vector latent_response_log_slopes(vector position, array[] int y, vector thresholds) {
  matrix[size(y), 4] interval = intervals(thresholds)[y];
  return log(interval[, 2] + interval[, 3] ./ position + interval[, 4] ./ (1 - position));
}
