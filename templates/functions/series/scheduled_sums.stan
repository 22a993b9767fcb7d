// Sums of products whose pattern is data, as in a sparse Cholesky factorization. A table starts with
// the `coefficients` and a 0. Each batch appends n values, each the sum of so many `weighted` entries
// of the table and of so many products of a `left` and a `right` entry. The row of `batch` has n, those
// two counts, and what is done with the sum:
//   0 nothing;  1 it is minus a pivot, and 1 / sqrt(pivot) is kept;  2 it is times an entry `by`;  3 its log.
vector scheduled_sums(vector coefficients, array[,] int batch, array[] int weighted, vector weight,
                      array[] int left, array[] int right, array[] int by) {
  int filled = rows(coefficients) + 1;
  vector[filled + sum(batch[, 1])] table = append_row(coefficients, rep_vector(0, 1 + sum(batch[, 1])));
  int w = 0;  // how much of weighted, of left and of by has been read
  int p = 0;
  int s = 0;
  for (b in 1:size(batch)) {
    int n = batch[b, 1];
    int terms = batch[b, 2];
    int products = batch[b, 3];
    row_vector[n] sums;
    if (terms > 0) {
      sums = columns_dot_product(to_matrix(table[segment(weighted, w + 1, terms * n)], terms, n),
                                 to_matrix(segment(weight, w + 1, terms * n), terms, n));
    }
    if (products > 0) {
      row_vector[n] more =
          columns_dot_product(to_matrix(table[segment(left, p + 1, products * n)], products, n),
                              to_matrix(table[segment(right, p + 1, products * n)], products, n));
      if (terms > 0) {
        sums += more;
      } else {
        sums = more;
      }
    }
    if (batch[b, 4] == 1) {
      sums = inv(sqrt(-sums));
    } else if (batch[b, 4] == 2) {
      sums .*= table[segment(by, s + 1, n)]';
      s += n;
    } else if (batch[b, 4] == 3) {
      sums = log(sums);
    }
    table[(filled + 1):(filled + n)] = sums';
    filled += n;
    w += terms * n;
    p += products * n;
  }
  return table;
}
