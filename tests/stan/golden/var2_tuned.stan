// Written by semstan for this model:
//   y ~ lag(y) + lag(y,2)
//   z ~ lag(y)
//   y ~~ z
// The likelihood is exact: the series starts from its stationary distribution, and all latent
// variables and missing values are integrated out.
functions {
  // The P with P = A * P * A' + Q, which is Q + A * Q * A' + ... Each turn doubles the terms.
  matrix stationary_cov(matrix A, matrix Q) {
    matrix[rows(A), rows(A)] power = A;
    matrix[rows(A), rows(A)] P = Q;
    for (k in 1:20) {
      P += power * P * power';
      power = power * power;
    }
    return 0.5 * (P + P');
  }

  // The largest absolute eigenvalue of A, which is the rate at which its powers grow
  real spectral_radius(matrix A) {
    matrix[rows(A), rows(A)] power = A;
    real log_radius = 0;
    for (k in 1:30) {
      real squares = sum(square(power)) + 1e-30;
      log_radius += log(squares) * 0.5 ^ k;
      power = power * power / squares;
    }
    return exp(log_radius);
  }

  // The normal_coefficients of each unit's first state, given its inputs at that occasion.
  // `step` (n x n) takes the m states and then the inputs from one occasion to the next, and Q is
  // the
  // covariance that it adds to the states. The inputs are polynomials in time, up to `degree`.
  matrix stationary_start(matrix step, matrix Q, int m, int n, int degree) {
    int units = rows(step);
    int q = n - m;
    matrix[units, m * m] A = step[, entry_places(1, m, n, m, 1)];
    matrix[units, m * m] stable = A .* rep_matrix(stationary_scale(A, m), m * m);
    matrix[units, m * m] P = stationary_covariance(stable, Q, m);
    if (q == 0) {
      return each_inverse(P, m);
    }
    // The mean M * inputs solves M = stable * M + slopes - M * change, one degree at each turn.
    matrix[units, m * q] slopes = step[, entry_places(m + 1, m, n, q, 1)];
    matrix[units, q * q] change =
        step[, entry_places(m * n + m + 1, q, n, q, 1)] - each_unit(identity_matrix(q), units);
    matrix[units, m * m] rest = each_unit(identity_matrix(m), units) - stable;
    matrix[units, m * q] M = each_solve(rest, slopes, m);
    for (k in 1:degree) {
      matrix[units, m * q] driven = slopes - each_product(M, change, m);
      M = each_solve(rest, driven, m);
    }
    return normal_coefficients(M, P, m);
  }

  // What each unit's m x m transition matrix is multiplied by for the start of its series.
  // That is 1 up to a squared spectral radius of 0.98, and then keeps the radius below 1, smoothly.
  vector stationary_scale(matrix A, int m) {
    vector[rows(A)] beyond = squared_radius(A, m) - 0.98;
    vector[rows(A)] excess = 0.5 * (beyond + abs(beyond));
    return sqrt(1 - square(excess) ./ ((0.02 + excess) .* (0.98 + excess)));
  }

  // The squared modulus of the largest eigenvalue of each unit's m x m matrix
  vector squared_radius(matrix A, int m) {
    int units = rows(A);
    if (m == 1) {
      return square(A[, 1]);
    }
    if (m == 2) {  // the eigenvalues are middle +- sqrt(spread)
      vector[units] middle = 0.5 * (A[, 1] + A[, 4]);
      vector[units] spread = 0.25 * square(A[, 1] - A[, 4]) + A[, 2] .* A[, 3];
      vector[units] extent = abs(spread);
      return square(middle) + extent + sqrt(2 * square(middle) .* (extent + spread) + 1e-100);
    }
    if (units == 1) {
      return [square(spectral_radius(to_matrix(A, m, m)))]';
    }
    // The growth from A^512 to A^1024 gives it closely enough. A^(2^k) is exp(log_norm) * power.
    matrix[units, m * m] power = A;
    vector[units] log_norm = rep_vector(0, units);
    vector[units] growth;
    for (k in 1:10) {
      power = each_product(power, power, m);
      vector[units] squares = rows_dot_self(power) + 1e-100;
      power = power .* rep_matrix(inv(sqrt(squares)), m * m);
      growth = log_norm + 0.5 * log(squares);
      log_norm += growth;
    }
    return exp(growth / 256);
  }

  // The P that solves P = A * P * A' + Q, for each unit's stable m x m matrix A
  matrix stationary_covariance(matrix A, matrix Q, int m) {
    int units = rows(A);
    if (m == 1) {
      return Q ./ (1 - square(A));
    }
    if (m == 2) {
      // The series is u[t] + B * u[t - 1], where u is an AR(2) with coefficients tr and -det.
      vector[units] tr = A[, 1] + A[, 4];
      vector[units] det = A[, 1] .* A[, 4] - A[, 2] .* A[, 3];
      vector[units] scale = inv((1 - det) .* (square(1 + det) - square(tr)));
      matrix[units, 4] B = append_col(append_col(-A[, 4], A[, 2:3]), -A[, 1]);
      matrix[units, 4] BQ = each_product(B, Q, 2);
      matrix[units, 4] transposed = each_transpose(B, 2);
      return rep_matrix(scale .* (1 + det), 4) .* (Q + each_product(BQ, transposed, 2))
          + rep_matrix(scale .* tr, 4) .* (BQ + each_transpose(BQ, 2));
    }
    if (units == 1) {
      return each_unit(stationary_cov(to_matrix(A, m, m)', to_matrix(Q, m, m)), 1);
    }
    // The sum of the first 1,024 terms A^k * Q * A'^k, whose number doubles at each turn
    array[units] row_vector[m * m] found;
    for (j in 1:units) {
      matrix[m, m] transposed = to_matrix(A[j], m, m);
      matrix[m, m] P = to_matrix(Q[j], m, m);
      for (k in 1:10) {
        P += transposed' * P * transposed;
        transposed = transposed * transposed + 1e-40;  // numbers that underflow are very slow
      }
      found[j] = to_row_vector(P);
    }
    return to_matrix(found);
  }

  // Each unit's inverse(A) * B, where A is n x n
  matrix each_solve(matrix A, matrix B, int n) {
    matrix[rows(A), n * n] inverted = each_inverse(A, n)[, 1:(n * n)];
    return each_product(inverted, B, n);
  }

  // Sums of products whose pattern is data, as in a sparse Cholesky factorization. A table starts
  // with
  // the `coefficients`, a 1 and two 0s, and each batch appends n sums of its entries. A row of
  // `batch` has:
  //   1  n
  //   2  how many `weighted` entries are common to all those sums
  //   3  how many more each sum has
  //   4  how many products of a `left` and a `right` entry each sum has
  //   5  what is kept: 0 the sum; 1 a pivot's inverse root; 2 the sum times an entry `by`; 3 its
  //     log
  //   6  whether all its products are squares
  vector scheduled_sums(vector coefficients, array[,] int batch, array[] int weighted,
      vector weight,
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

  // The inner products of n consecutive runs of a and b
  vector run_products(vector a, vector b, int n) {
    int width = rows(a) %/% n;
    if (width == 1) {
      return a .* b;
    }
    return columns_dot_product(to_matrix(a, width, n), to_matrix(b, width, n))';
  }

  // A copy of A for each unit. The functions each_* work on the small matrices of all units at
  // once:
  // a unit has one row, which holds its matrix row by row.
  matrix each_unit(matrix A, int units) {
    return rep_matrix(to_row_vector(A'), units);
  }

  // Each unit's A * A', where A has n rows
  matrix each_tcrossprod(matrix A, int n) {
    matrix[rows(A), cols(A)] transposed = each_transpose(A, n);
    return each_product(A, transposed, n);
  }

  // The normal_coefficients of a state given that before a gap, for each `wanted` row of a table of
  // gaps.
  // That table begins with each unit's single step, as for stationary_start. Each further gap is a
  // `first`
  // and a `second` one in turn, which makes a power of the step. Each round uses the rounds before
  // it.
  matrix across_gaps(matrix step, matrix Q, int m, int n, array[] int first, array[] int second,
      array[] int round_size, array[] int wanted) {
    int units = rows(step);
    int done = 0;
    matrix[units + size(first), n * n] power = append_row(step, rep_matrix(0, size(first), n * n));
    matrix[units + size(first), m * m] added = append_row(Q, rep_matrix(0, size(first), m * m));
    for (count in round_size) {
      array[count] int early = first[(done + 1):(done + count)];
      array[count] int late = second[(done + 1):(done + count)];
      matrix[count, n * n] before = power[early];
      matrix[count, n * n] after = power[late];
      matrix[count, m * m] A = after[, entry_places(1, m, n, m, 1)];
      matrix[count, m * m] carried = added[early];
      added[(units + done + 1):(units + done + count)] = each_sandwich(A, carried, m) + added[late];
      power[(units + done + 1):(units + done + count)] = each_product(after, before, n);
      done += count;
    }
    matrix[size(wanted), m * n] F = power[wanted, 1:(m * n)];
    matrix[size(wanted), m * m] S = added[wanted];
    return normal_coefficients(F, S, m);
  }

  // If n variables y are normal with mean F * x and covariance S, and W = inverse(S), then
  // -2 * their log density is y'W y + log det(S) - 2 y'(W F) x + x'(F'W F) x and a constant.
  // This gives each unit's W, log det(S), W F and F'W F, side by side.
  matrix normal_coefficients(matrix F, matrix S, int n) {
    matrix[rows(S), n * n + 1] inverted = each_inverse(S, n);
    matrix[rows(S), n * n] W = inverted[, 1:(n * n)];
    matrix[rows(S), cols(F)] WF = each_product(W, F, n);
    matrix[rows(S), cols(F)] transposed = each_transpose(F, n);
    return append_col(inverted, append_col(WF, each_product(transposed, WF, cols(F) %/% n)));
  }

  // Each unit's inverse of the n x n matrix A and, in one more column, its log determinant.
  // By Gauss-Jordan elimination from the last row up, without exchanging rows.
  matrix each_inverse(matrix A, int n) {
    int units = rows(A);
    if (n == 1) {
      return append_col(inv(A), log(A));
    }
    if (n == 2) {
      vector[units] det = A[, 1] .* A[, 4] - A[, 2] .* A[, 3];
      return append_col(A[, {4, 2, 3, 1}] .* (inv(det) * [1, -1, -1, 1]), log(det));
    }
    matrix[units, n * n] swept = A;
    vector[units] log_det = rep_vector(0, units);
    for (done in 1:n) {
      int k = n + 1 - done;
      vector[units] pivot = swept[, (k - 1) * n + k];
      matrix[units, n * n] column_k = swept[, entry_places(k, n, n, n, 0)];
      swept[, entry_places(k, n, n, 1, 0)] = rep_matrix(identity_matrix(n)[k], units);
      matrix[units, n] row_k = swept[, ((k - 1) * n + 1):(k * n)] .* rep_matrix(inv(pivot), n);
      swept -= column_k .* row_k[, entry_places(1, n, 0, n, 1)];
      swept[, ((k - 1) * n + 1):(k * n)] = row_k;
      log_det += log(pivot);
    }
    return append_col(swept, log_det);
  }

  // Each unit's A * S * A', all being n x n
  matrix each_sandwich(matrix A, matrix S, int n) {
    matrix[rows(A), n * n] left = each_product(A, S, n);
    matrix[rows(A), n * n] right = each_transpose(A, n);
    return each_product(left, right, n);
  }

  // Each unit's A', where A has n rows
  matrix each_transpose(matrix A, int n) {
    int m = cols(A) %/% n;
    if (n == 1 || m == 1) {
      return A;
    }
    return A[, entry_places(1, m, 1, n, m)];
  }

  // Each unit's A * B, where A has n rows
  matrix each_product(matrix A, matrix B, int n) {
    int inner = cols(A) %/% n;
    int m = cols(B) %/% inner;
    if (n * inner * m == 1) {
      return A .* B;
    }
    matrix[rows(A), n * m] total =
        A[, entry_places(1, n, inner, m, 0)] .* B[, entry_places(1, n, 0, m, 1)];
    for (k in 2:inner) {
      total += A[, entry_places(k, n, inner, m, 0)] .* B[,
          entry_places((k - 1) * m + 1, n, 0, m, 1)];
    }
    return total;
  }

  // Where the entries of an n x m block stand, row by row, if the first is at `first`
  // and the others are `down` and `across` from their neighbours
  array[] int entry_places(int first, int n, int down, int m, int across) {
    array[n * m] int places;
    for (i in 1:n) {
      for (j in 1:m) {
        places[(i - 1) * m + j] = first + (i - 1) * down + (j - 1) * across;
      }
    }
    return places;
  }
}
data {
  vector[2] series_centre;  // the means of y, z, from which the data are measured
  int<lower=1> n_gaps;  // lengths of gap, and the table that builds them from halves
  int<lower=1> n_powers;
  int<lower=1> n_rounds;
  array[n_powers] int first_half;
  array[n_powers] int second_half;
  array[n_rounds] int round_size;
  array[n_gaps] int gap_place;
  int<lower=1> n_coefficients;
  // The schedule of sums, which depends on the data and on where values are missing: see
  // scheduled_sums.
  int<lower=1> n_batch;
  int<lower=1> n_weighted;
  int<lower=1> n_weight;
  int<lower=1> n_left;
  int<lower=1> n_by;
  int<lower=1> n_result;
  array[n_batch, 6] int sum_batch;
  array[n_weighted] int sum_weighted;
  vector[n_weight] sum_weight;
  array[n_left] int sum_left;
  array[n_left] int sum_right;
  array[n_by] int sum_by;
  array[n_result] int sum_result;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[3] beta_prior_sd;
  vector[2] nu_prior_mean;
  vector[2] nu_prior_sd;
  vector[2] psi_prior_sd;
  vector<lower=0>[2] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] psi_sharpness;  // more data bend it more sharply
  real mean_y;
}
parameters {
  vector[3] beta;  // Regression coefficients: [1] y ~ lag(y), [2] y ~ lag(y,2), [3] z ~ lag(y)
  vector[2] nu_centred;  // Intercepts: [1] y ~1, [2] z ~1
  vector[2] psi_raw;  // Residual SDs, before the softplus that gives psi: [1] y ~~ y, [2] z ~~ z
  vector<lower=-1, upper=1>[1] rho;  // Correlations: [1] y ~~ z
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[2] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  vector[2] nu = nu_centred - [mean_y * beta[1] + mean_y * beta[2], mean_y * beta[3]]';
}
model {
  // Priors
  beta ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  rho[1] ~ uniform(-1, 1);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian

  // Each matrix below is laid out in a single row.

  // y, z, lag(y), 1 given lag(y), lag(z), lag(y,2), 1, with the residuals of y and z
  matrix[1, 16] slopes_of_state = each_unit([[beta[1], 0, beta[2],
      nu[1] - series_centre[1] + beta[1] * series_centre[1] + beta[2] * series_centre[1]],
      [beta[3], 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]], 1);
  // Cholesky factor for y and z
  matrix[2, 2] L_of_state = diag_pre_multiply(psi, cholesky_decompose([[1, rho[1]], [rho[1], 1]]));
  matrix[1, 8] weights_of_state = each_unit([[1, 0], [0, 1], [0, 0], [0, 0]], 1);
  matrix[1, 8] root_of_state = each_product(weights_of_state, each_unit(L_of_state, 1), 4);
  matrix[1, 9] cov_of_state = each_tcrossprod(root_of_state[, 1:6], 3);
  // The coefficients of a state's density at the start of a series, after one step, and after each
  // length of gap
  matrix[1, 14] at_start = stationary_start(slopes_of_state, cov_of_state, 3, 4, 0);
  matrix[1, 4] cov_of_step = cov_of_state[, entry_places(1, 2, 3, 2, 1)];
  matrix[1, 29] of_step = normal_coefficients(slopes_of_state[, 1:8], cov_of_step, 2);
  matrix[n_gaps, 38] of_gap = across_gaps(slopes_of_state, cov_of_state, 3, 4, first_half,
      second_half, round_size, gap_place);

  // Twice the log density of a series is a quadratic form in its unknown values and in 1. Each
  // entry of that form is a sum of the coefficients above, weighted by the data's sums of products.
  // Intercepts and slopes that are taken off the data multiply some of them. The unknown values,
  // which are the latent variables and whatever is missing, are integrated out by a sparse Cholesky
  // factorization. That leaves the lower triangle of the rest.
  vector[n_coefficients] coefficients =
      append_row(append_row(to_vector(at_start), to_vector(of_step)),
      append_row(to_vector(of_gap), [nu[2] + beta[3] * series_centre[1] - series_centre[2]]'));
  vector[n_result] results = scheduled_sums(coefficients, sum_batch, sum_weighted, sum_weight,
      sum_left, sum_right, sum_by)[sum_result];
  matrix[1, 1] series_form = to_matrix(results, 1, 1);
  target += 0.5 * sum(series_form[, 1]);
}
