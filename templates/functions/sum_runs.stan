// The sums of consecutive runs of `terms`; run j ends at last[j]
vector sum_runs(vector terms, array[] int last) {
  vector[size(last)] so_far = cumulative_sum(terms)[last];
  return so_far - append_row(0, head(so_far, size(last) - 1));
}
