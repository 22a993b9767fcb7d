// log(Phi(z)) for each z. Phi underflows near -38, so a z that lies `beyond` -30 is held there,
// and its log probability goes on falling as -z^2 / 2 does.
vector log_Phi(vector z) {
  vector[rows(z)] beyond = 0.5 * (abs(z + 30) - (z + 30));  // max(0, -30 - z)
  return log(Phi(z + beyond)) - beyond .* (30 + 0.5 * beyond);
}
