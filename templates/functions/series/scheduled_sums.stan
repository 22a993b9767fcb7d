// Sums of products whose pattern is data, as in a sparse Cholesky factorization. A table starts with
// the `coefficients`, a 1 and two 0s, and each batch appends n sums of its entries. A row of `batch` has:
//   1  n
//   2  how many `weighted` entries are common to all those sums
//   3  how many more each sum has
//   4  how many products of a `left` and a `right` entry each sum has
//   5  what is kept: 0 the sum; 1 a pivot's inverse root; 2 the sum times an entry `by`; 3 its log
//   6  whether all its products are squares
vector scheduled_sums(vector coefficients, array[,] int batch, array[] int weighted, vector weight,
                      array[] int left, array[] int right, array[] int by) {
  int filled = rows(coefficients) + 3;
  int to_come = sum(batch[, 1]);
  vector[filled + to_come] table = append_row(coefficients, one_hot_vector(3 + to_come, 1));
  int e = 1;  // the next place in weighted, weight, left and by
  int w = 1;
  int p = 1;
  int s = 1;
  for (b in 1:size(batch)) {
    int n = batch[b, 1];
    int common = batch[b, 2];
    int own = batch[b, 3];
    int pairs = batch[b, 4];
    vector[n] sums;
    if (pairs > 0) {
      vector[pairs * n] factors = table[segment(left, p, pairs * n)];
      if (batch[b, 6]) {
        sums = run_products(factors, factors, n);
      } else {
        sums = run_products(factors, table[segment(right, p, pairs * n)], n);
      }
    }
    if (common > 0) {
      vector[n] more = to_matrix(segment(weight, w, n * common), n, common)
                       * table[segment(weighted, e, common)];
      sums = pairs > 0 ? sums + more : more;
    }
    if (own > 0) {
      vector[n] more = run_products(table[segment(weighted, e + common, own * n)],
                                    segment(weight, w + n * common, own * n), n);
      sums = pairs + common > 0 ? sums + more : more;
    }
    if (batch[b, 5] == 1) {
      sums = inv(sqrt(-sums));
    } else if (batch[b, 5] == 2) {
      sums .*= table[segment(by, s, n)];
      s += n;
    } else if (batch[b, 5] == 3) {
      sums = log(sums);
    }
    table[(filled + 1):(filled + n)] = sums;
    filled += n;
    e += common + own * n;
    w += (common + own) * n;
    p += pairs * n;
  }
  return table;
}
