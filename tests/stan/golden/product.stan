// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + g + f:g
//   f ~~ g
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
  int<lower=1> N;  // rows
  int<lower=2> Q;  // nodes of the grid
  vector[Q] node;  // in SDs from the mean of f
  vector[Q] spacing;  // the width that each stands for
  matrix[N, 9] y;  // each row's x1, x2, x3, m1, m2, m3, y1, y2, y3
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings on g, except for m1
  vector<lower=0>[3] psi_m;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings on h, except for y1
  vector<lower=0>[3] psi_y;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  real h_on_f;
  real h_on_g;
  real h_on_f_by_g;
  real<lower=0> sd_h;
  real<lower=-1, upper=1> rho_f_g;  // the correlation for f ~~ g
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  psi_x ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  nu_m ~ normal([1, 1.98, 2.9], [11.4, 9.94, 13.4]);
  lambda_m_free ~ normal(0, [2.63, 3.54]);
  psi_m ~ normal(0, [2.84, 2.49, 3.35]);  // half-normal
  nu_y ~ normal([0.8, 1.9, 2.9], [12.9, 10.9, 13.9]);
  lambda_y_free ~ normal(0, [2.53, 3.24]);
  psi_y ~ normal(0, [3.23, 2.72, 3.49]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  sd_g ~ normal(0, 2.84);  // half-normal
  h_on_f ~ normal(0, 5.4);
  h_on_g ~ normal(0, 5.68);
  h_on_f_by_g ~ normal(0, 4.76);
  sd_h ~ normal(0, 3.23);  // half-normal
  rho_f_g ~ uniform(-1, 1);

  matrix[N, Q] log_term;  // the log of each term of the sum
  for (q in 1:Q) {
    real f = sd_f * node[q];
    // The node's width, in units of f. The density of f itself is part of the multivariate normal
    // below.
    vector[N] log_p = rep_vector(log(sd_f * spacing[q]), N);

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
        [h_on_f, h_on_g + f * h_on_f_by_g, 0]];  // h
    // The total effects of their residuals, along all paths
    matrix[10, 3] total = Lambda * inverse(identity_matrix(3) - B);
    // The covariance matrix of the residuals of f, g, h
    matrix[3, 3] Phi = diag_matrix(square([sd_f, sd_g, sd_h]'));
    // f and g covary
    Phi[1:2, 1:2] = [[square(sd_f), rho_f_g * sd_f * sd_g], [rho_f_g * sd_f * sd_g, square(sd_g)]];
    // The covariance matrix of the observed variables' residuals; 0 for f, whose variance is in Phi
    matrix[10, 10] Theta = diag_matrix(square([psi_x[1], psi_x[2], psi_x[3], psi_m[1], psi_m[2],
        psi_m[3], psi_y[1], psi_y[2], psi_y[3], 0]'));
    // The covariance matrix that the model implies
    matrix[10, 10] Sigma = total * Phi * total' + Theta;
    // the implied means
    vector[10] mu = [nu_x[1], nu_x[2], nu_x[3], nu_m[1], nu_m[2], nu_m[3], nu_y[1], nu_y[2],
        nu_y[3], 0]';

    matrix[N, 10] residual = append_col(y, rep_vector(f, N)) - rep_matrix(mu', N);
    log_p += multi_normal_log_p(residual, Sigma);
    log_term[, q] = log_p;
  }
  // log_sum_exp(a) is log(sum(exp(a))), computed without underflow.
  for (n in 1:N) target += log_sum_exp(log_term[n]);
}
generated quantities {
  real cov_f_g = rho_f_g * sd_f * sd_g;  // f ~~ g
}
