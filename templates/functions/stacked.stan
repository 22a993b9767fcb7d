// Vectors of one length, end to end
vector stacked(array[] vector parts) {
  int n = rows(parts[1]);
  vector[size(parts) * n] whole;
  for (i in 1:size(parts)) {
    whole[((i - 1) * n + 1):(i * n)] = parts[i];
  }
  return whole;
}
