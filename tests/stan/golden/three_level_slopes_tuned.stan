// Written by semstan for this model:
//   level: within
//     y1 ~ rv("s")*x + z
//   level: room
//     y1 ~~ s
//     s ~ c1
//     y1 ~~ y1; s ~~ s
//   level: school
//     y1 ~~ s
//     y1 ~~ y1; s ~~ s
//     s ~ 1
// The likelihood is exact. Each unit's effects are linear in standard normals, which are integrated
// out one level after another.
functions {
  // The number of entries in the lower triangle of an n x n matrix
  int triangle(int n) {
    return (n * (n + 1)) %/% 2;
  }

  // Gives the first `own` of the n variables of each unit's form a standard normal prior, and
  // completes
  // the square in them. That is the first `own` columns of a Cholesky factorization, for all units
  // at
  // once. It leaves each pivot less 1 on the diagonal, and the form of the other variables after
  // them.
  matrix eliminate_normals(matrix forms, int n, int own) {
    int units = rows(forms);
    // its segments are faster than ranges of columns
    vector[units * cols(forms)] left = to_vector(forms);
    for (j in 1:(n + 1)) {
      int done = min(j - 1, own);
      matrix[units, done] row_j = to_matrix(segment(left, units * triangle(j - 1) + 1,
          units * done), units, done);
      vector[units] scale;
      for (i in j:(n + 1)) {
        int before = units * (triangle(i - 1) + j - 1);
        vector[units] entry = segment(left, before + 1, units);
        if (done > 0) {
          matrix[units, done] row_i =
              to_matrix(segment(left, units * triangle(i - 1) + 1, units * done), units, done);
          entry -= rows_dot_product(row_i, row_j);
        }
        if (j <= own && i == j) {
          scale = inv_sqrt(1 + entry);
        } else if (j <= own) {
          entry .*= scale;
        }
        left[(before + 1):(before + units)] = entry;
      }
    }
    return to_matrix(left, units, cols(forms));
  }

  // Each row of `flat` is an n x n covariance matrix, and `column_of` has the column of each entry.
  // Gives their inverses in the same way, and in one more column their log determinants. Small ones
  // are
  // swept all at once. Large ones are faster one at a time.
  matrix invert_each(matrix flat, int n, array[] int column_of) {
    int count = rows(flat);
    if (n >= 12) {
      matrix[n * n + 1, count] found;
      for (i in 1:count) {
        matrix[n, n] L = cholesky_decompose(to_matrix(flat[i], n, n));
        matrix[n, n] inverse_root = mdivide_left_tri_low(L, identity_matrix(n));
        found[, i] = append_row(to_vector(crossprod(inverse_root)), 2 * sum(log(diagonal(L))));
      }
      return found';
    }
    matrix[count, n * n] swept = flat;
    vector[count] log_det = rep_vector(0, count);
    for (k in 1:n) {
      matrix[count, n] column = swept[, (k * n - n + 1):(k * n)];
      vector[count] pivot = column[, k];
      log_det += log(pivot);
      column[, k] = rep_vector(-1, count);
      matrix[count, n] ratio = column ./ rep_matrix(pivot, n);
      swept -= to_matrix(rep_matrix(to_vector(ratio), n), count, n * n) .* column[, column_of];
      swept[, (k * n - n + 1):(k * n)] = ratio;
      for (j in 1:n) {
        swept[, j * n - n + k] = ratio[, j];
      }
    }
    return append_col(-swept, log_det);
  }

  // The log determinant of the precision of the variables that eliminate_normals has eliminated,
  // summed over the units
  real log_pivots(matrix left, int own) {
    real total = 0;
    for (k in 1:own) {
      total += sum(log(1 + left[, triangle(k)]));
    }
    return total;
  }

  // The sums of consecutive runs of `terms`; run j ends at last[j]
  vector sum_runs(vector terms, array[] int last) {
    vector[size(last)] so_far = cumulative_sum(terms)[last];
    return so_far - append_row(0, head(so_far, size(last) - 1));
  }

  // A matrix times x. Its rows are cut into pieces of one width, of which those of row j end at
  // last[j], and `at` has each entry's column. Without `at` the entries are those of a dense
  // matrix.
  vector sparse_times(vector entries, array[] int at, array[] int last, vector x) {
    if (size(at) == 0) {
      return to_matrix(entries, size(last), rows(x)) * x;
    }
    int pieces = last[size(last)];
    int width = size(at) %/% pieces;
    vector[pieces] sums = to_matrix(entries .* x[at], pieces, width) * rep_vector(1, width);
    if (pieces == size(last)) {
      return sums;
    }
    return sum_runs(sums, last);
  }

  // The forms in n variables that are left after the first `own`, summed over the units of each
  // parent.
  // The other arguments give sparse_times a matrix with a 1 for each parent and each of its units.
  matrix pool_forms(matrix left, int n, int own, vector members, array[] int at, array[] int last) {
    matrix[size(last), triangle(n + 1)] pooled;
    for (i in 1:(n + 1)) {
      for (j in 1:i) {
        pooled[, triangle(i - 1) + j] =
            sparse_times(members, at, last, left[, triangle(own + i - 1) + own + j]);
      }
    }
    return pooled;
  }

  // The transpose of `coefficients` times the precision matrix of each pattern, one below the
  // other.
  // `precisions` has the first column of every pattern's matrix, then the second, and so on.
  matrix times_precisions(matrix coefficients, matrix precisions) {
    int n = rows(precisions);
    return to_matrix(coefficients' * precisions, cols(coefficients) * (cols(precisions) %/% n), n);
  }

  // What normal outcomes say about n standard normals v of each unit. A unit's row is the lower
  // triangle of a form, row by row, such that v adds [v, 1] * form * [v, 1]' to -2 * the log
  // density.
  // `loadings` has, for each v in turn, its effects on the outcomes through each column of a
  // design.
  // `weighted` is the result of times_precisions for the table.
  matrix unit_forms(matrix loadings, int n, matrix precisions, matrix weighted,
      vector gram, array[] int gram_at, array[] int gram_last,
      vector cross, array[] int cross_at, array[] int cross_last) {
    int design = cols(loadings) %/% n;
    int pairs = design * design * (cols(precisions) %/% rows(precisions));
    matrix[size(gram_last), triangle(n + 1)] forms =
        rep_matrix(0, size(gram_last), triangle(n + 1));
    matrix[rows(weighted) * design, n] with_table =
        to_matrix(weighted * loadings, rows(weighted) * design, n);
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
}
data {
  int<lower=1> J;  // units of room
  int<lower=1> J_3;  // units of school
  // Which units of room each of school has
  int<lower=0> members_2_size;
  int<lower=0> members_2_stored;
  int<lower=1> members_2_rows;
  vector[members_2_size] members_2;
  array[members_2_stored] int members_2_at;
  array[members_2_rows] int members_2_last;
  // The outcomes of within: y1
  matrix[14, 14] basis_1;  // takes coefficients to those of orthonormal columns
  int<lower=1> P_1;  // missingness patterns
  array[1] int column_of_1;  // for the entries of a covariance matrix
  vector[P_1] count_1;  // each pattern's rows
  int<lower=1> width_1;  // columns of the table
  // Each pattern's cross-product of those columns, as sparse_times takes a matrix
  int<lower=0> squares_1_size;
  int<lower=0> squares_1_stored;
  int<lower=1> squares_1_rows;
  vector[squares_1_size] squares_1;
  array[squares_1_stored] int squares_1_at;
  array[squares_1_rows] int squares_1_last;
  // Over each unit's rows, the sums of what its effects multiply: times themselves, and times the
  // table
  int<lower=0> gram_1_size;
  int<lower=0> gram_1_stored;
  int<lower=1> gram_1_rows;
  vector[gram_1_size] gram_1;
  array[gram_1_stored] int gram_1_at;
  array[gram_1_rows] int gram_1_last;
  int<lower=0> cross_1_size;
  int<lower=0> cross_1_stored;
  int<lower=1> cross_1_rows;
  vector[cross_1_size] cross_1;
  array[cross_1_stored] int cross_1_at;
  array[cross_1_rows] int cross_1_last;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] beta_prior_sd;
  vector[1] nu_prior_mean;
  vector[1] nu_prior_sd;
  vector[1] alpha_prior_sd;
  vector[3] psi_prior_sd;
  vector[2] sigma_prior_sd;
  vector<lower=0>[3] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[2] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] sigma_sharpness;  // more data bend it more sharply
  matrix[2, 2] beta_basis;
  matrix[1, 3] alpha_basis;
  matrix[2, 2] y1_room_basis;  // makes y1 and s from the orthogonalized ones, which have the priors
  // makes y1 and s from the orthogonalized ones, which have the priors
  matrix[2, 2] y1_school_basis;
  real mean_x;
  real mean_c1;
  real mean_z;
}
parameters {
  vector[2] beta_orthogonal;  // Regression coefficients: [1] y1 ~ z [within], [2] s ~ c1 [room]
  vector[1] nu_centred;  // Intercepts: [1] y1 ~1 [school]
  vector[1] alpha_orthogonal;  // Latent means and intercepts: [1] s ~1 [school]
  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1 [within],
  // [2] y1 ~~ y1 [room] (orthogonalized), [3] y1 ~~ y1 [school] (orthogonalized)
  vector[3] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] s ~~ s [room], [2] s ~~ s [school]
  vector[2] sigma_raw;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of y1, s
  cholesky_factor_corr[2] L_Omega_2;  // Cholesky factor of the correlations of y1, s
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[3] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[2] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[2] beta = beta_basis * beta_orthogonal;
  vector[1] alpha_centred = alpha_basis * append_row(alpha_orthogonal, beta_orthogonal);

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real s_room_shift = mean_c1 * beta[2];
  real y1_within_shift = mean_x * alpha_centred[1] + mean_z * beta[1];
  vector[1] nu = nu_centred - [y1_within_shift]';
  vector[1] alpha = alpha_centred - [s_room_shift]';
}
model {
  // Priors
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  alpha_orthogonal ~ normal(0, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  L_Omega_2 ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian

  // Level 3: school
  // Cholesky factor for y1 and s
  matrix[2, 2] L_Theta_3 = (y1_school_basis * diag_pre_multiply([psi[3], sigma[2]]', L_Omega_2));
  matrix[2, 2] Sigma_3 = tcrossprod(L_Theta_3);  // the implied covariance
  vector[2] mu_3 = [nu[1], alpha[1]]';  // the implied means
  // The reduced form of y1 and s. Its columns multiply 1, and then the standard normals of the
  // units.
  matrix[2, 3] reduced_3 = rep_matrix(0, 2, 3);
  reduced_3[, 1] = mu_3;
  reduced_3[, 2:3] = L_Theta_3;

  // Level 2: room
  // Cholesky factor for y1 and s
  matrix[2, 2] L_Theta_2 = (y1_room_basis * diag_pre_multiply([psi[2], sigma[1]]', L_Omega));
  matrix[2, 2] Sigma_2 = tcrossprod(L_Theta_2);  // the implied covariance
  vector[2] mu_2 = rep_vector(0, 2);  // the implied means
  // Slopes. Columns: c1
  matrix[2, 1] Pi_2 = [
      [0],  // y1
      [beta[2]]];  // s
  // The reduced form of y1 and s. Its columns multiply 1, c1, and then the standard normals of the
  // units.
  matrix[2, 6] reduced_2 = rep_matrix(0, 2, 6);
  reduced_2[, 1] = mu_2;
  reduced_2[, 2:2] = Pi_2;
  reduced_2[, 3:4] = L_Theta_2;

  // Level 1: within
  matrix[1, 1] Sigma_1 = diag_matrix(square(psi[1:1]));  // the implied covariance
  vector[1] mu_1 = rep_vector(0, 1);  // the implied means
  // Slopes. Columns: z
  matrix[1, 1] Pi_1 = [
      [beta[1]]];  // y1
  // Slopes. Columns: the cluster's y1, the cluster's y1, the sum of the product terms in the
  // equation of y1
  matrix[1, 3] Delta_1 = [
      [1, 1, 1]];  // y1
  // The reduced form of y1. Its columns multiply 1, z, c1, x, c1:x, and then the standard normals
  // of the units.
  matrix[1, 13] reduced_1 = rep_matrix(0, 1, 13);
  reduced_1[, 1] = mu_1;
  reduced_1[, 2:2] = Pi_1;
  reduced_1[, {1, 3, 6, 8, 10, 12}] += Delta_1[, 1:1] * reduced_2[1:1];  // the effects of room
  reduced_1[, {1, 10, 12}] += Delta_1[, 2:2] * reduced_3[1:1];  // the effects of school
  // the effects of room, times x
  reduced_1[, {4, 5, 7, 9, 11, 13}] += Delta_1[, 3:3] * reduced_2[2:2];
  reduced_1[, {4, 11, 13}] += Delta_1[, 3:3] * reduced_3[2:2];  // the effects of school, times x

  // The residuals of y1 are linear in the data and the standard normals. Each pattern has their
  // covariance matrix as one row.
  matrix[1, 14] coefficients_1 = append_col(-identity_matrix(1), reduced_1) * basis_1;
  matrix[P_1, 1] covariances_1 = rep_matrix(to_row_vector(Sigma_1), P_1);
  matrix[P_1, 2] inverses_1 = invert_each(covariances_1, 1, column_of_1);
  target += -0.5 * dot_product(count_1, inverses_1[, 2]);
  matrix[1, P_1 * 1] precisions_1 = to_matrix(inverses_1[, 1:1], P_1 * 1, 1)';

  matrix[1, width_1] of_table_1 = coefficients_1[, 1:6];
  matrix[width_1 * P_1, 1] weighted_1 = times_precisions(of_table_1, precisions_1);
  for (k in 1:1) {
    vector[width_1] own = of_table_1[k]';
    // As an error SD nears 0, huge terms cancel below. 1e-10 is more than their rounding error and
    // too little to matter, so with it rounding can only lower the density, and makes no false
    // peak.
    target += -0.5 * (1 + 1e-10) * dot_product(weighted_1[, k],
        sparse_times(squares_1, squares_1_at, squares_1_last, own));
  }

  // For each unit of room, the rest of -2 * the log density is a quadratic form in its standard
  // normals and those above it. Integrate out its own.
  matrix[1, 8] loadings_1 = coefficients_1[, 7:14];
  matrix[J, 15] form_1 = unit_forms(loadings_1, 4, precisions_1, weighted_1, gram_1, gram_1_at,
      gram_1_last, cross_1, cross_1_at, cross_1_last);
  matrix[J, 15] left_2 = eliminate_normals(form_1, 4, 2);
  target += -0.5 * log_pivots(left_2, 2);

  // For each unit of school, the rest of -2 * the log density is a quadratic form in its standard
  // normals. Integrate out its own.
  matrix[J_3, 6] from_below_3 = pool_forms(left_2, 2, 2, members_2, members_2_at, members_2_last);
  matrix[J_3, 6] left_3 = eliminate_normals(from_below_3, 2, 2);
  target += -0.5 * log_pivots(left_3, 2);
  target += -0.5 * sum(left_3[, 6]);
}
