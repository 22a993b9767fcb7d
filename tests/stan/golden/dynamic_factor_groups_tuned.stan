// Written by semstan for this model:
//   level: within
//     f =~ 1*y + z + gaps
//     f ~ lag(f) + lag(f,2)
//   level: between
//     y ~~ y; z ~~ z; gaps ~~ gaps
// The likelihood is exact: states, missing values and each cluster's effects are integrated out.
functions {
  // For each unit, the log integral over v of exp(-[v, 1] * form * [v, 1]' / 2), less a constant.
  // This is Gaussian elimination on the lower triangle, done for all units at once. A unit that
  // holds the sufficient statistics of `count` units gets the log determinant of each.
  vector integrate_normals(array[,] vector form, vector count) {
    int n = size(form);
    int units = rows(form[1, 1]);
    array[n, n] vector[units] left = form;  // what is left of it after each step
    vector[units] log_det = rep_vector(0, units);
    for (k in 1:(n - 1)) {  // complete the square in variable k
      log_det += log(left[k, k]);
      for (i in (k + 1):n) {
        vector[units] ratio = left[i, k] ./ left[k, k];
        for (j in (k + 1):i) {
          left[i, j] -= ratio .* left[j, k];
        }
      }
    }
    return -0.5 * (count .* log_det + left[n, n]);
  }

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
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> J_by_group;  // clusters
  // the means of y, z, gaps, from which the data are measured
  array[G] vector[3] series_centre_all;
  // lengths of gap, and the table that builds them from halves
  array[G] int<lower=1> n_gaps_by_group;
  array[G] int<lower=1> n_powers_by_group;
  array[G] int<lower=1> n_rounds_by_group;
  array[sum(n_powers_by_group)] int first_half_all;
  array[sum(n_powers_by_group)] int second_half_all;
  array[sum(n_rounds_by_group)] int round_size_all;
  array[sum(n_gaps_by_group)] int gap_place_all;
  array[G] int<lower=1> n_coefficients_by_group;
  // The schedule of sums, which depends on the data and on where values are missing: see
  // scheduled_sums.
  array[G] int<lower=1> n_batch_by_group;
  array[G] int<lower=1> n_weighted_by_group;
  array[G] int<lower=1> n_weight_by_group;
  array[G] int<lower=1> n_left_by_group;
  array[G] int<lower=1> n_by_by_group;
  array[G] int<lower=1> n_result_by_group;
  array[sum(n_batch_by_group), 6] int sum_batch_all;
  array[sum(n_weighted_by_group)] int sum_weighted_all;
  vector[sum(n_weight_by_group)] sum_weight_all;
  array[sum(n_left_by_group)] int sum_left_all;
  array[sum(n_left_by_group)] int sum_right_all;
  array[sum(n_by_by_group)] int sum_by_all;
  array[sum(n_result_by_group)] int sum_result_all;
  // Where each group's values begin and end
  array[G] int n_gaps_from;
  array[G] int n_gaps_to;
  array[G] int n_powers_from;
  array[G] int n_powers_to;
  array[G] int n_rounds_from;
  array[G] int n_rounds_to;
  array[G] int n_batch_from;
  array[G] int n_batch_to;
  array[G] int n_weighted_from;
  array[G] int n_weighted_to;
  array[G] int n_weight_from;
  array[G] int n_weight_to;
  array[G] int n_left_from;
  array[G] int n_left_to;
  array[G] int n_by_from;
  array[G] int n_by_to;
  array[G] int n_result_from;
  array[G] int n_result_to;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_free_prior_sd;
  vector[4] beta_free_prior_sd;
  vector[6] nu_free_prior_mean;
  vector[6] nu_free_prior_sd;
  vector[12] psi_free_prior_sd;
  vector[2] sigma_free_prior_sd;
  vector<lower=0>[12] psi_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[12] psi_free_sharpness;  // more data bend it more sharply
  vector<lower=0>[2] sigma_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] sigma_free_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[4] lambda_free_floor;
  int<lower=0> lambda_free_weights_size;  // a sparse matrix, stored row by row
  array[5] int lambda_free_weights_from;
  vector[lambda_free_weights_size] lambda_free_weights;
  array[lambda_free_weights_size] int lambda_free_weights_at;
  array[G, 2] int lambda_at;  // where each group's lambda stands in values
  array[G, 2] int beta_at;  // where each group's beta stands in values
  array[G, 6] int psi_at;  // where each group's psi stands in values
  array[G, 1] int sigma_at;  // where each group's sigma stands in values
  array[G, 3] int nu_at;  // where each group's nu stands in values
}
parameters {
  vector[4] lambda_free_scaled;  // Loadings, of all groups
  vector[4] beta_free;  // Regression coefficients, of all groups
  vector[6] nu_free;  // Intercepts, of all groups
  vector[12] psi_free_raw;  // Residual SDs, of all groups
  vector[2] sigma_free_raw;  // SDs of latent variables or their disturbances, of all groups
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[12] psi_free =
      psi_free_softplus_scale .* log1p_exp(psi_free_sharpness .* psi_free_raw);
  vector<lower=0>[2] sigma_free =
      sigma_free_softplus_scale .* log1p_exp(sigma_free_sharpness .* sigma_free_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[4] lambda_free_multiplier =
      sqrt(lambda_free_floor + csr_matrix_times_vector(4, 2, lambda_free_weights,
      lambda_free_weights_at, lambda_free_weights_from, square(sigma_free)));
  vector[4] lambda_free = lambda_free_scaled ./ lambda_free_multiplier;
  // Every distinct value, free or fixed. Groups that share a parameter point to the same entry.
  vector[28] values = append_row(append_row(append_row(lambda_free, beta_free), nu_free),
      append_row(square(psi_free), square(sigma_free)));
}
model {
  // Priors
  lambda_free ~ normal(0, lambda_free_prior_sd);
  beta_free ~ normal(0, beta_free_prior_sd);
  nu_free ~ normal(nu_free_prior_mean, nu_free_prior_sd);
  psi_free ~ normal(0, psi_free_prior_sd);
  sigma_free ~ normal(0, sigma_free_prior_sd);
  target += sum(log_inv_logit(psi_free_sharpness .* psi_free_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_free_sharpness .* sigma_free_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_free_multiplier));  // the Jacobian of that scaling

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    // Loadings: [1] f =~ z [within], [2] f =~ gaps [within]
    vector[2] lambda = values[lambda_at[g]];
    // Regression coefficients: [1] f ~ lag(f) [within], [2] f ~ lag(f,2) [within]
    vector[2] beta = values[beta_at[g]];
    // Residual SDs: [1] y ~~ y [within], [2] z ~~ z [within], [3] gaps ~~ gaps [within],
    // [4] y ~~ y [between], [5] z ~~ z [between], [6] gaps ~~ gaps [between]
    vector[6] psi = sqrt(values[psi_at[g]]);
    // SDs of latent variables or their disturbances: [1] f ~~ f [within]
    vector[1] sigma = sqrt(values[sigma_at[g]]);
    // Intercepts: [1] y ~1 [between], [2] z ~1 [between], [3] gaps ~1 [between]
    vector[3] nu = values[nu_at[g]];
    int J = J_by_group[g];
    vector[3] series_centre = series_centre_all[g];
    int n_gaps = n_gaps_by_group[g];
    int n_powers = n_powers_by_group[g];
    int n_rounds = n_rounds_by_group[g];
    array[n_powers] int first_half = first_half_all[n_powers_from[g]:n_powers_to[g]];
    array[n_powers] int second_half = second_half_all[n_powers_from[g]:n_powers_to[g]];
    array[n_rounds] int round_size = round_size_all[n_rounds_from[g]:n_rounds_to[g]];
    array[n_gaps] int gap_place = gap_place_all[n_gaps_from[g]:n_gaps_to[g]];
    int n_coefficients = n_coefficients_by_group[g];
    int n_batch = n_batch_by_group[g];
    int n_weighted = n_weighted_by_group[g];
    int n_weight = n_weight_by_group[g];
    int n_left = n_left_by_group[g];
    int n_by = n_by_by_group[g];
    int n_result = n_result_by_group[g];
    array[n_batch, 6] int sum_batch = sum_batch_all[n_batch_from[g]:n_batch_to[g]];
    array[n_weighted] int sum_weighted = sum_weighted_all[n_weighted_from[g]:n_weighted_to[g]];
    vector[n_weight] sum_weight = sum_weight_all[n_weight_from[g]:n_weight_to[g]];
    array[n_left] int sum_left = sum_left_all[n_left_from[g]:n_left_to[g]];
    array[n_left] int sum_right = sum_right_all[n_left_from[g]:n_left_to[g]];
    array[n_by] int sum_by = sum_by_all[n_by_from[g]:n_by_to[g]];
    array[n_result] int sum_result = sum_result_all[n_result_from[g]:n_result_to[g]];

    matrix[3, 3] Sigma_between = diag_matrix(square(psi[4:6]));  // the implied covariance
    vector[3] mu_between = nu;  // the implied means

    // Let d be a row of the data, (1), and t the unknown terms: [1] y, [2] z, [3] gaps.
    // The residual, which is to_residual_between * (d, t), is multi_normal(0, Sigma_between).
    // Dividing it by the Cholesky factor L_between leaves independent standard normals,
    // from_data * d + from_latent * t. So -2 * the log density is the log determinant plus their
    // squares,
    //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
    matrix[3, 4] to_residual_between = append_col(-mu_between, identity_matrix(3));
    matrix[3, 3] L_between = cholesky_decompose(Sigma_between);
    matrix[3, 4] whitened_between = mdivide_left_tri_low(L_between, to_residual_between);
    matrix[3, 1] from_data_between = whitened_between[, 1:1];
    matrix[3, 3] from_latent_between = whitened_between[, 2:4];
    matrix[3, 3] W_between = crossprod(from_latent_between);
    // a row's scores are d' * to_score
    matrix[1, 3] to_score_between = from_data_between' * from_latent_between;
    real y_between_centre = mu_between[1];
    real z_between_centre = mu_between[2];
    real gaps_between_centre = mu_between[3];

    // Within clusters
    // Each matrix below is laid out in a row: one for each person, or one that all share.

    // f, lag(f) given lag(f), lag(f,2), with the residual of f
    matrix[1, 4] slopes_of_state = each_unit([[beta[1], beta[2]], [1, 0]], 1);
    matrix[1, 2] root_of_state = each_unit([[sigma[1]], [0]], 1);
    matrix[1, 4] cov_of_state = each_tcrossprod(root_of_state, 2);
    // The coefficients of a state's density at the start of a series, after one step, and after
    // each length of gap
    matrix[1, 5] at_start = stationary_start(slopes_of_state, cov_of_state, 2, 2, 0);
    matrix[1, 1] cov_of_step = cov_of_state[, entry_places(1, 1, 2, 1, 1)];
    matrix[1, 8] of_step = normal_coefficients(slopes_of_state[, 1:2], cov_of_step, 1);
    matrix[n_gaps, 13] of_gap = across_gaps(slopes_of_state, cov_of_state, 2, 2, first_half,
        second_half, round_size, gap_place);

    // y given f, with the residual of y
    matrix[1, 1] slopes_of_y_within = each_unit([[1]], 1);
    matrix[1, 1] root_of_y_within = each_unit([[psi[1]]], 1);
    matrix[1, 1] cov_of_y_within = each_tcrossprod(root_of_y_within, 1);
    matrix[1, 4] of_y_within = normal_coefficients(slopes_of_y_within, cov_of_y_within, 1);

    // z given f, with the residual of z
    matrix[1, 1] slopes_of_z_within = each_unit([[lambda[1]]], 1);
    matrix[1, 1] root_of_z_within = each_unit([[psi[2]]], 1);
    matrix[1, 1] cov_of_z_within = each_tcrossprod(root_of_z_within, 1);
    matrix[1, 4] of_z_within = normal_coefficients(slopes_of_z_within, cov_of_z_within, 1);

    // gaps given f, with the residual of gaps
    matrix[1, 1] slopes_of_gaps_within = each_unit([[lambda[2]]], 1);
    matrix[1, 1] root_of_gaps_within = each_unit([[psi[3]]], 1);
    matrix[1, 1] cov_of_gaps_within = each_tcrossprod(root_of_gaps_within, 1);
    matrix[1, 4] of_gaps_within = normal_coefficients(slopes_of_gaps_within, cov_of_gaps_within, 1);

    // Twice the log density of a series is a quadratic form in its unknown values, in y, z, gaps
    // and in 1. Each entry of that form is a sum of the coefficients above, weighted by the data's
    // sums of products. The unknown values, which are the latent variables and whatever is missing,
    // are integrated out by a sparse Cholesky factorization. That leaves the lower triangle of the
    // rest, for each person.
    vector[n_coefficients] coefficients =
        append_row(append_row(append_row(to_vector(at_start), to_vector(of_step)),
        to_vector(of_gap)), append_row(append_row(to_vector(of_y_within), to_vector(of_z_within)),
        to_vector(of_gaps_within)));
    vector[n_result] results = scheduled_sums(coefficients, sum_batch, sum_weighted, sum_weight,
        sum_left, sum_right, sum_by)[sum_result];
    matrix[J, 10] series_form = to_matrix(results, J, 10);
    real offset_of_y_within = -series_centre[1] + y_between_centre;
    real offset_of_z_within = -series_centre[2] + z_between_centre;
    real offset_of_gaps_within = -series_centre[3] + gaps_between_centre;
    vector[J] times_y = -2 * series_form[, 2] - 2 * offset_of_y_within * series_form[, 3]
        - 2 * offset_of_z_within * series_form[, 5] - 2 * offset_of_gaps_within * series_form[, 8];
    vector[J] times_y_y = -series_form[, 3];
    vector[J] times_z = -2 * series_form[, 4] - 2 * offset_of_y_within * series_form[, 5]
        - 2 * offset_of_z_within * series_form[, 6] - 2 * offset_of_gaps_within * series_form[, 9];
    vector[J] times_y_z = -2 * series_form[, 5];
    vector[J] times_z_z = -series_form[, 6];
    vector[J] times_gaps = -2 * series_form[, 7] - 2 * offset_of_y_within * series_form[, 8]
        - 2 * offset_of_z_within * series_form[, 9] - 2 * offset_of_gaps_within * series_form[, 10];
    vector[J] times_y_gaps = -2 * series_form[, 8];
    vector[J] times_z_gaps = -2 * series_form[, 9];
    vector[J] times_gaps_gaps = -series_form[, 10];
    // The density is now normal in y, z and gaps. Minus twice its log is a quadratic form in these
    // and the constant 1, which is integrated exactly.
    array[4, 4] vector[J] form;
    form[1, 1] = times_y_y + W_between[1, 1];
    form[2, 1] = 0.5 * times_y_z;
    form[2, 2] = times_z_z + W_between[2, 2];
    form[3, 1] = 0.5 * times_y_gaps;
    form[3, 2] = 0.5 * times_z_gaps;
    form[3, 3] = times_gaps_gaps + W_between[3, 3];
    form[4, 1] = 0.5 * times_y;
    form[4, 2] = 0.5 * times_z;
    form[4, 3] = 0.5 * times_gaps;
    form[4, 4] = rep_vector(0, J);
    target += -0.5 * (-sum(series_form[, 1]) - 2 * offset_of_y_within * sum(series_form[, 2])
        - square(offset_of_y_within) * sum(series_form[, 3])
        - 2 * offset_of_z_within * sum(series_form[, 4])
        - 2 * offset_of_y_within * offset_of_z_within * sum(series_form[, 5])
        - square(offset_of_z_within) * sum(series_form[, 6])
        - 2 * offset_of_gaps_within * sum(series_form[, 7])
        - 2 * offset_of_gaps_within * offset_of_y_within * sum(series_form[, 8])
        - 2 * offset_of_gaps_within * offset_of_z_within * sum(series_form[, 9])
        - square(offset_of_gaps_within) * sum(series_form[, 10])
        + 2 * sum(log(diagonal(L_between))) * J
        - 2 * sum(integrate_normals(form, rep_vector(1, J))));
  }
}
