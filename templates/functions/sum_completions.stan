// Each unit's log of the sum of exp(terms) over its completions. All units' first completions
// come first, ending at last[1]; then the second ones, and so on. Units with more completions
// stand before those with fewer.
vector sum_completions(vector terms, array[] int last) {
  vector[last[1]] so_far = terms[1:last[1]];
  for (k in 2:size(last)) {
    int n = last[k] - last[k - 1];
    so_far[1:n] = log_sum_exp(so_far[1:n], terms[(last[k - 1] + 1):last[k]]);
  }
  return so_far;
}
