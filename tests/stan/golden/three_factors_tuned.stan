// Written by semstan for this model:
//   level: within
//     f =~ 1*y1 + y2 + y3
//   level: room
//     g =~ 1*y1 + y2 + y3
//     y1 ~~ y1; y2 ~~ y2; y3 ~~ y3; g ~~ g
//   level: school
//     h =~ 1*y1 + y2 + y3
//     y1 ~~ y1; y2 ~~ y2; y3 ~~ y3; h ~~ h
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
  int<lower=1> J_3;  // units of school
  // The outcomes of within: y1, y2, y3
  matrix[10, 10] basis_1;  // takes coefficients to those of orthonormal columns
  int<lower=1> P_1;  // patterns: the cluster means of each size, and then the deviations from them
  matrix[P_1, 2] shares_1;  // of the covariance matrices within and between clusters in each
  array[9] int column_of_1;  // for the entries of a covariance matrix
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
  vector[6] lambda_prior_sd;
  vector[3] nu_prior_mean;
  vector[3] nu_prior_sd;
  vector[9] psi_prior_sd;
  vector[3] sigma_prior_sd;
  vector<lower=0>[9] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[9] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[3] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[6] lambda_floor;
  matrix[6, 3] lambda_weights;
  matrix[6, 6] lambda_basis;
}
parameters {
  // Loadings, before the scaling below: [1] f =~ y2 [within], [2] f =~ y3 [within],
  // [3] g =~ y2 [room], [4] g =~ y3 [room], [5] h =~ y2 [school], [6] h =~ y3 [school]
  vector[6] lambda_scaled;
  vector[3] nu;  // Intercepts: [1] y1 ~1 [school], [2] y2 ~1 [school], [3] y3 ~1 [school]
  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1 [within], [2] y2 ~~ y2 [within],
  // [3] y3 ~~ y3 [within], [4] y1 ~~ y1 [room], [5] y2 ~~ y2 [room], [6] y3 ~~ y3 [room],
  // [7] y1 ~~ y1 [school], [8] y2 ~~ y2 [school], [9] y3 ~~ y3 [school]
  vector[9] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f [within], [2] g ~~ g [room], [3] h ~~ h [school]
  vector[3] sigma_raw;
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[9] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[3] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[6] lambda_multiplier = sqrt(lambda_floor + lambda_weights * square(sigma));
  vector[6] lambda_orthogonal = lambda_scaled ./ lambda_multiplier;
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[6] lambda = lambda_basis * lambda_orthogonal;
}
model {
  // Priors
  lambda_orthogonal ~ normal(0, lambda_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling

  // Level 3: school
  vector[3] Lambda_3 = [1, lambda[5], lambda[6]]';  // loadings on h
  vector[3] common_3 = sigma[3] * Lambda_3;  // loadings on the standardized factor
  // the implied covariance
  matrix[3, 3] Sigma_3 = add_diag(common_3 * common_3', square(psi[7:9]));
  vector[3] mu_3 = nu;  // the implied means
  matrix[3, 3] L_3 = cholesky_decompose(Sigma_3);
  // The reduced form of y1, y2 and y3. Its columns multiply 1, and then the standard normals of the
  // units.
  matrix[3, 4] reduced_3 = rep_matrix(0, 3, 4);
  reduced_3[, 1] = mu_3;
  reduced_3[, 2:4] = L_3;

  // Level 2: room
  vector[3] Lambda_2 = [1, lambda[3], lambda[4]]';  // loadings on g
  vector[3] common_2 = sigma[2] * Lambda_2;  // loadings on the standardized factor
  // the implied covariance
  matrix[3, 3] Sigma_2 = add_diag(common_2 * common_2', square(psi[4:6]));
  vector[3] mu_2 = rep_vector(0, 3);  // the implied means
  matrix[3, 3] L_2 = cholesky_decompose(Sigma_2);
  // The reduced form of y1, y2 and y3. Its columns multiply 1, and then the standard normals of the
  // units.
  matrix[3, 4] reduced_2 = rep_matrix(0, 3, 4);
  reduced_2[, 1] = mu_2;
  reduced_2[, 2:4] = L_2;

  // Level 1: within
  vector[3] Lambda_1 = [1, lambda[1], lambda[2]]';  // loadings on f
  vector[3] common_1 = sigma[1] * Lambda_1;  // loadings on the standardized factor
  // the implied covariance
  matrix[3, 3] Sigma_1 = add_diag(common_1 * common_1', square(psi[1:3]));
  vector[3] mu_1 = rep_vector(0, 3);  // the implied means
  // Slopes. Columns: the cluster's y1, the cluster's y1, the cluster's y2, the cluster's y2, the
  // cluster's y3, the cluster's y3
  matrix[3, 6] Delta_1 = [
      [1, 1, 0, 0, 0, 0],  // y1
      [0, 0, 1, 1, 0, 0],  // y2
      [0, 0, 0, 0, 1, 1]];  // y3
  // The reduced form of y1, y2 and y3. Its columns multiply 1, and then the standard normals of the
  // units.
  matrix[3, 7] reduced_1 = rep_matrix(0, 3, 7);
  reduced_1[, 1] = mu_1;
  reduced_1[, {1, 5, 6, 7}] += Delta_1[, {1, 3, 5}] * reduced_2[1:3];  // the effects of room
  reduced_1[, 1:4] += Delta_1[, {2, 4, 6}] * reduced_3[1:3];  // the effects of school

  // The residuals of y1, y2 and y3 are linear in the data and the standard normals. Each pattern
  // has their covariance matrix as one row.
  matrix[3, 10] coefficients_1 = append_col(-identity_matrix(3), reduced_1) * basis_1;
  matrix[P_1, 9] covariances_1 = shares_1 * append_row(to_row_vector(Sigma_1),
      to_row_vector(tcrossprod(coefficients_1[, 8:10])));
  matrix[P_1, 10] inverses_1 = invert_each(covariances_1, 3, column_of_1);
  target += -0.5 * dot_product(count_1, inverses_1[, 10]);
  matrix[3, P_1 * 3] precisions_1 = to_matrix(inverses_1[, 1:9], P_1 * 3, 3)';

  matrix[3, width_1] of_table_1 = coefficients_1[, 1:4];
  matrix[width_1 * P_1, 3] weighted_1 = times_precisions(of_table_1, precisions_1);
  for (k in 1:3) {
    vector[width_1] own = of_table_1[k]';
    // As an error SD nears 0, huge terms cancel below. 1e-10 is more than their rounding error and
    // too little to matter, so with it rounding can only lower the density, and makes no false
    // peak.
    target += -0.5 * (1 + 1e-10) * dot_product(weighted_1[, k],
        sparse_times(squares_1, squares_1_at, squares_1_last, own));
  }

  // For each unit of school, the rest of -2 * the log density is a quadratic form in its standard
  // normals. Integrate out its own.
  matrix[3, 3] loadings_1 = coefficients_1[, 5:7];
  matrix[J_3, 10] form_1 = unit_forms(loadings_1, 3, precisions_1, weighted_1, gram_1, gram_1_at,
      gram_1_last, cross_1, cross_1_at, cross_1_last);
  matrix[J_3, 10] left_3 = eliminate_normals(form_1, 3, 3);
  target += -0.5 * log_pivots(left_3, 3);
  target += -0.5 * sum(left_3[, 10]);
}
