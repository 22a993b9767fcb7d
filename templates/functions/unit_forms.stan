// What normal outcomes say about n standard normals v of each unit. A unit's row is the lower
// triangle of a form, row by row, such that v adds [v, 1] * form * [v, 1]' to -2 * the log density.
// `loadings` has, for each v in turn, its effects on the outcomes through each column of a design.
// `weighted` is the result of times_precisions for the table.
matrix unit_forms(matrix loadings, int n, matrix precisions, matrix weighted,
                  vector gram, array[] int gram_at, array[] int gram_last,
                  vector cross, array[] int cross_at, array[] int cross_last) {
  int design = cols(loadings) %/% n;
  int pairs = design * design * (cols(precisions) %/% rows(precisions));
  matrix[size(gram_last), triangle(n + 1)] forms = rep_matrix(0, size(gram_last), triangle(n + 1));
  matrix[rows(weighted) * design, n] with_table = to_matrix(weighted * loadings, rows(weighted) * design, n);
  for (i in 1:n) {
    matrix[rows(loadings), design] own = loadings[, (i * design - design + 1):(i * design)];
    matrix[pairs, n] with_own = to_matrix(times_precisions(own, precisions) * loadings, pairs, n);
    forms[, triangle(n) + i] = sparse_times(cross, cross_at, cross_last, with_table[, i]);
    for (j in 1:i) {
      forms[, triangle(i - 1) + j] = sparse_times(gram, gram_at, gram_last, with_own[, j]);
    }
  }
  return forms;
}
