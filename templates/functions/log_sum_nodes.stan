// For each unit, the log of the sum over nodes. Terms are taken relative to the first and heaviest node.
vector log_sum_nodes(array[] vector log_terms) {
  vector[rows(log_terms[1])] others = exp(log_terms[2] - log_terms[1]);
  for (q in 3:size(log_terms)) {
    others += exp(log_terms[q] - log_terms[1]);
  }
  return log_terms[1] + log(1 + others);
}
