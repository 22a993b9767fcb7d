// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + g + f:g
//   f ~~ g
//   f + g + h ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
// The groups are, in order: south, north, west.
// A row's likelihood is an integral over f, which is taken as a sum over a grid of its values:
//   p(row) = sum over q of p(row | f[q]) * p(f[q]) * (the width that node q stands for).
// Given f the model is linear, so g and h integrate out exactly, and the density of f and the
// continuous outcomes together is a multivariate normal one.
functions {
  // For each row r of `residual`, the multivariate normal log density less a constant:
  // -0.5 * log(det(Sigma)) - 0.5 * r * inverse(Sigma) * r'. Stan's own gives only their sum.
  vector multi_normal_log_p(matrix residual, matrix Sigma) {
    matrix[rows(Sigma), rows(Sigma)] L = cholesky_decompose(Sigma);  // Sigma = L * L'
    matrix[rows(Sigma), rows(residual)] z = mdivide_left_tri_low(L, residual');  // inverse(L) * r'
    return -sum(log(diagonal(L))) - 0.5 * columns_dot_self(z)';
  }
}
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  int<lower=2> Q;  // nodes of the grid
  vector[Q] node;  // in SDs from the mean of f
  vector[Q] spacing;  // the width that each stands for
  // each row's x1, x2, x3, m1, m2, m3, y1, y2, y3, with 0 for a missing value
  matrix[sum(N_by_group), 9] y_all;
  array[G] int<lower=0> P_by_group;  // missingness patterns, by which the rows are sorted
  array[sum(P_by_group)] int pattern_from_all;  // each pattern's first row
  array[sum(P_by_group)] int pattern_to_all;  // and its last
  array[sum(P_by_group)] int n_observed_all;  // how many variables it has
  array[sum(P_by_group), 10] int observed_all;  // which those are, and then zeros
  // Where each group's values begin and end
  array[G] int first_row;
  array[G] int last_row;
  array[G] int P_from;
  array[G] int P_to;
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  array[G] vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings on g, except for m1
  array[G] vector<lower=0>[3] psi_m;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings on h, except for y1
  array[G] vector<lower=0>[3] psi_y;  // the items' residual SDs
  vector[2] mean_f_free;  // f ~1
  vector<lower=0>[G] sd_f;
  vector[2] mean_g_free;  // g ~1
  vector<lower=0>[G] sd_g;
  vector[2] intercept_h_free;  // h ~1
  vector[G] h_on_f;
  vector[G] h_on_g;
  vector[G] h_on_f_by_g;
  vector<lower=0>[G] sd_h;
  vector<lower=-1, upper=1>[G] rho_f_g;  // the correlation for f ~~ g
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
  // by group; a fixed one is the origin for the others
  vector[3] mean_f = append_row(0, mean_f_free);
  // by group; a fixed one is the origin for the others
  vector[3] mean_g = append_row(0, mean_g_free);
  // by group; a fixed one is the origin for the others
  vector[3] intercept_h = append_row(0, intercept_h_free);
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.59, 3.58]);
  for (g in 1:3) psi_x[g] ~ normal(0, [2.97, 2.57, 3.54]);  // half-normal
  nu_m ~ normal([1, 1.98, 2.9], [11.4, 9.94, 13.4]);
  lambda_m_free ~ normal(0, [2.63, 3.54]);
  for (g in 1:3) psi_m[g] ~ normal(0, [2.84, 2.49, 3.35]);  // half-normal
  nu_y ~ normal([0.8, 1.9, 2.9], [13.1, 10.7, 14.1]);
  lambda_y_free ~ normal(0, [2.44, 3.23]);
  for (g in 1:3) psi_y[g] ~ normal(0, [3.27, 2.66, 3.52]);  // half-normal
  mean_f_free ~ normal(0, 11.9);
  sd_f ~ normal(0, 2.97);  // half-normal
  mean_g_free ~ normal(0, 11.4);
  sd_g ~ normal(0, 2.84);  // half-normal
  intercept_h_free ~ normal(0, [13.3, 13.1]);
  h_on_f ~ normal(0, 5.51);
  h_on_g ~ normal(0, 5.76);
  h_on_f_by_g ~ normal(0, 4.85);
  sd_h ~ normal(0, 3.27);  // half-normal
  rho_f_g ~ uniform(-1, 1);

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    int N = N_by_group[g];
    matrix[N, 9] y = y_all[first_row[g]:last_row[g]];
    int P = P_by_group[g];
    array[P] int pattern_from = pattern_from_all[P_from[g]:P_to[g]];
    array[P] int pattern_to = pattern_to_all[P_from[g]:P_to[g]];
    array[P] int n_observed = n_observed_all[P_from[g]:P_to[g]];
    array[P, 10] int observed = observed_all[P_from[g]:P_to[g]];

    matrix[N, Q] log_term;  // the log of each term of the sum
    for (q in 1:Q) {
      real f = mean_f[g] + sd_f[g] * node[q];
      // The node's width, in units of f. The density of f itself is part of the multivariate normal
      // below.
      vector[N] log_p = rep_vector(log(sd_f[g] * spacing[q]), N);

      // Loadings on f, g, h. f stands for itself, with a loading of 1.
      matrix[10, 3] Lambda = [
          [lambda_x[1], 0, 0],  // x1
          [lambda_x[2], 0, 0],  // x2
          [lambda_x[3], 0, 0],  // x3
          [0, lambda_m[1], 0],  // m1
          [0, lambda_m[2], 0],  // m2
          [0, lambda_m[3], 0],  // m3
          [0, 0, lambda_y[1]],  // y1
          [0, 0, lambda_y[2]],  // y2
          [0, 0, lambda_y[3]],  // y3
          [1, 0, 0]];  // f
      // Regression slopes: a row for each outcome, and a column for each of f, g, h
      matrix[3, 3] B = [
          [0, 0, 0],  // f
          [0, 0, 0],  // g
          [h_on_f[g], h_on_g[g] + f * h_on_f_by_g[g], 0]];  // h
      // The total effects of their residuals, along all paths
      matrix[10, 3] total = Lambda * inverse(identity_matrix(3) - B);
      // The covariance matrix of the residuals of f, g, h
      matrix[3, 3] Phi = diag_matrix(square([sd_f[g], sd_g[g], sd_h[g]]'));
      // f and g covary
      Phi[1:2, 1:2] = [[square(sd_f[g]), rho_f_g[g] * sd_f[g] * sd_g[g]],
          [rho_f_g[g] * sd_f[g] * sd_g[g], square(sd_g[g])]];
      // The covariance matrix of the observed variables' residuals; 0 for f, whose variance is in
      // Phi
      matrix[10, 10] Theta = diag_matrix(square([psi_x[g][1], psi_x[g][2], psi_x[g][3], psi_m[g][1],
          psi_m[g][2], psi_m[g][3], psi_y[g][1], psi_y[g][2], psi_y[g][3], 0]'));
      // The covariance matrix that the model implies
      matrix[10, 10] Sigma = total * Phi * total' + Theta;
      // the implied means
      vector[10] mu = [nu_x[1], nu_x[2], nu_x[3], nu_m[1], nu_m[2], nu_m[3], nu_y[1], nu_y[2],
          nu_y[3], 0]' + total * [mean_f[g], mean_g[g], intercept_h[g]]';

      matrix[N, 10] residual = append_col(y, rep_vector(f, N)) - rep_matrix(mu', N);
      // A row has the density of the values that it has: the others drop out of the mean and of
      // Sigma.
      for (k in 1:P) {
        int first = pattern_from[k];
        int last = pattern_to[k];
        array[n_observed[k]] int has = observed[k, 1:n_observed[k]];
        log_p[first:last] += multi_normal_log_p(residual[first:last, has], Sigma[has, has]);
      }
      log_term[, q] = log_p;
    }
    // log_sum_exp(a) is log(sum(exp(a))), computed without underflow.
    for (n in 1:N) target += log_sum_exp(log_term[n]);
  }
}
generated quantities {
  array[G] real cov_f_g;  // f ~~ g
  for (g in 1:G) cov_f_g[g] = rho_f_g[g] * sd_f[g] * sd_g[g];
}
