// log(Phi(high) - Phi(low)): the log probability that a standard normal lies between two limits
vector probit_log_p(vector low, vector high) {
  vector[rows(low)] width = high - low;
  // The interval is mirrored into the lower tail, where the difference keeps its digits.
  // `near` is then its upper end.
  vector[rows(low)] near = 0.5 * (width - abs(high + low));
  // Phi underflows near -38. So an interval that lies `beyond` -30 is `held` there, and its log
  // probability goes on falling as -z^2 / 2 does. The next line is max(0, -30 - near).
  vector[rows(low)] beyond = 0.5 * (abs(near + 30) - (near + 30));
  vector[rows(low)] held = near + beyond;
  return log(Phi(held) - Phi(held - width)) - beyond .* (30 + 0.5 * beyond);
}
