// log(Phi(high) - Phi(low)), mirrored into the lower tail, where the difference keeps its digits.
// Phi underflows near -38, so beyond -30 its log is continued as -z^2 / 2.
vector probit_log_p(vector low, vector high) {
  vector[rows(low)] width = high - low;
  vector[rows(low)] near = 0.5 * (width - abs(high + low));
  vector[rows(low)] beyond = 0.5 * (abs(near + 30) - (near + 30));
  vector[rows(low)] held = near + beyond;
  return log(Phi(held) - Phi(held - width)) - beyond .* (30 + 0.5 * beyond);
}
