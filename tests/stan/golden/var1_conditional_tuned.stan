// Written by semstan for this model:
//   level: within
//     y ~ rv("yy")*lag(y) + lag(z)
//     z ~ rv("zy")*lag(y) + lag(z)
//     y ~~ z
//     y ~~ rv("v")*y
//   level: between
//     y ~~ y; yy ~~ yy; zy ~~ zy; v ~~ v
//     yy + zy + v ~ 1
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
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

  // Each unit's A', where A has n rows
  matrix each_transpose(matrix A, int n) {
    int m = cols(A) %/% n;
    if (n == 1 || m == 1) {
      return A;
    }
    return A[, entry_places(1, m, 1, n, m)];
  }

  // A copy of A for each unit. The functions each_* work on the small matrices of all units at
  // once:
  // a unit has one row, which holds its matrix row by row.
  matrix each_unit(matrix A, int units) {
    return rep_matrix(to_row_vector(A'), units);
  }

  // Each unit's inverse(A) * B, where A is n x n
  matrix each_solve(matrix A, matrix B, int n) {
    matrix[rows(A), n * n] inverted = each_inverse(A, n)[, 1:(n * n)];
    return each_product(inverted, B, n);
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
  int<lower=1> N;  // occasions, in order and with the skipped ones
  int<lower=1> J;  // clusters
  array[N] int<lower=1> cluster;  // of each occasion
  int<lower=0> y_n;  // how many values of y were observed
  vector[y_n] y_observed;
  int<lower=0> y_n_missing;
  array[N] int y_order;  // puts the observed and then the missing values in their rows
  array[J] int<lower=1> first;  // the row at which each series begins
  int<lower=0> z_n;  // how many values of z were observed
  vector[z_n] z_observed;
  int<lower=0> z_n_missing;
  array[N] int z_order;  // puts the observed and then the missing values in their rows
  real z_origin;  // the sample mean of z, near which a series begins if it is not stationary

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] beta_prior_sd;
  vector[2] nu_prior_mean;
  vector[2] nu_prior_sd;
  vector[3] alpha_prior_mean;
  vector[3] alpha_prior_sd;
  vector[2] psi_prior_sd;
  vector[3] sigma_prior_sd;
  real mean_z;
}
parameters {
  vector[2] beta;  // Regression coefficients: [1] y ~ lag(z) [within], [2] z ~ lag(z) [within]
  vector[2] nu_centred;  // Intercepts: [1] z ~1 [within], [2] y ~1 [between]
  // Latent means and intercepts: [1] yy ~1 [between], [2] zy ~1 [between], [3] v ~1 [between]
  vector[3] alpha;
  vector<lower=0>[2] psi;  // Residual SDs: [1] z ~~ z [within], [2] y ~~ y [between]
  // SDs of latent variables or their disturbances: [1] yy ~~ yy [between], [2] zy ~~ zy [between],
  // [3] v ~~ v [between]
  vector<lower=0>[3] sigma;
  vector<lower=-1, upper=1>[1] rho;  // Correlations: [1] y ~~ z [within]
  vector[J] y_between_z;
  vector[J] yy_z;
  vector[J] zy_z;
  vector[J] v_z;
  vector[y_n_missing] y_missing;
  vector[J] y_0;  // y at the occasion before the first
  vector[z_n_missing] z_missing;
  vector[J] z_0;  // z at the occasion before the first
}
transformed parameters {
  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real y_within_shift = (mean_z * beta[1] / (1 - alpha[1]));
  vector[2] nu = nu_centred - [y_within_shift * alpha[2] + mean_z * beta[2], y_within_shift]';

  vector[J] y_between = nu[2] + psi[2] * y_between_z;
  vector[J] yy = alpha[1] + sigma[1] * yy_z;
  vector[J] zy = alpha[2] + sigma[2] * zy_z;
  vector[J] v = alpha[3] + sigma[3] * v_z;
}
model {
  // Priors
  beta ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  alpha ~ normal(alpha_prior_mean, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  rho[1] ~ uniform(-1, 1);

  vector[N] y = append_row(y_observed, y_missing)[y_order];
  vector[N] z = append_row(z_observed, z_missing)[z_order];
  vector[N] sd_y_within = exp(0.5 * v)[cluster];  // the residual SD of y, from its log variance
  vector[N] y_within = y - y_between[cluster];  // y around its latent mean
  vector[N] lag_z = append_row(0, head(z, N - 1));  // z, one occasion earlier
  lag_z[first] = z_0;  // a lag never reaches into another series
  vector[N] lag_y = append_row(0, head(y_within, N - 1));  // y, one occasion earlier
  lag_y[first] = y_0 - y_between;  // a lag never reaches into another series
  // Latent variables
  y_between_z ~ std_normal();
  yy_z ~ std_normal();
  zy_z ~ std_normal();
  v_z ~ std_normal();

  // Observed variables
  y ~ normal(lag_y .* yy[cluster] + beta[1] * lag_z + y_between[cluster], sd_y_within);
  // its residual given the earlier ones, standardized
  vector[N] y_within_innovation = (y - lag_y .* yy[cluster] - beta[1] * lag_z
      - y_between[cluster]) .* inv(sd_y_within);
  z ~ normal(nu[1] + lag_y .* zy[cluster] + beta[2] * lag_z + psi[1] * rho[1] * y_within_innovation,
      psi[1] * sqrt(1 - square(rho[1])));

  // The values before the first occasion come from the stationary distribution.
  // each series' transition matrix, row by row
  matrix[J, 4] A = append_col(append_col(yy, rep_vector(beta[1], J)),
      append_col(zy, rep_vector(beta[2], J)));
  // and its innovations' covariances
  matrix[J, 4] Q = append_col(append_col(exp(v), psi[1] * rho[1] * exp(0.5 * v)),
      append_col(psi[1] * rho[1] * exp(0.5 * v), rep_vector(square(psi[1]), J)));
  vector[J] shrink = stationary_scale(A, 2);
  matrix[J, 4] A_start = A .* rep_matrix(shrink, 4);
  matrix[J, 4] P = stationary_covariance(A_start, Q, 2);
  matrix[J, 5] P_inverse = each_inverse(P, 2);  // and its log determinant
  matrix[J, 2] origin = rep_matrix([0, z_origin], J);
  matrix[J, 4] A_rest = A - A_start;
  matrix[J, 2] start_gap = origin + (append_col(y_0 - y_between, z_0)
      - origin) ./ rep_matrix(shrink, 2);
  matrix[J, 4] I_minus_A = each_unit(identity_matrix(2), J) - A_start;
  matrix[J, 2] start_mean;
  matrix[J, 2] drift_1 = append_col(rep_vector(0, J), rep_vector(nu[1], J))
      + each_product(A_rest, origin, 2);
  start_mean = each_solve(I_minus_A, drift_1, 2);
  start_gap -= start_mean;
  matrix[J, 4] start_precision = P_inverse[, 1:4];
  target += -0.5 * sum(start_gap .* each_product(start_precision, start_gap, 2))
      - 0.5 * sum(P_inverse[, 5]) - 2 * sum(log(shrink));
}
