// Written by semstan for this model:
//   f =~ 1*ox3 + cx1 + cx2 + cx3
//   x1 ~ f
//   x2 ~ f
//   x1 ~~ x2
// A row's likelihood is an integral over f, which is taken as a sum over a grid of its values:
//   p(row) = sum over q of p(row | f[q]) * p(f[q]) * (the width that node q stands for).
// Given f the model is linear, so the density of f and the continuous outcomes together is a
// multivariate normal one.
functions {
  // For each row r of `residual`, the multivariate normal log density less a constant:
  // -0.5 * log(det(Sigma)) - 0.5 * r * inverse(Sigma) * r'. Stan's own gives only their sum.
  vector multi_normal_log_p(matrix residual, matrix Sigma) {
    matrix[rows(Sigma), rows(Sigma)] L = cholesky_decompose(Sigma);  // Sigma = L * L'
    matrix[rows(Sigma), rows(residual)] z = mdivide_left_tri_low(L, residual');  // inverse(L) * r'
    return -sum(log(diagonal(L))) - 0.5 * columns_dot_self(z)';
  }

  // The log probability of each count, whose mean is exp(predictor).
  // Its variance is mean + mean^2 / shape.
  vector negative_binomial_log_p(vector y, vector predictor, vector shape) {
    vector[rows(y)] log_odds = predictor - log(shape);
    return lgamma(y + shape) - lgamma(shape) - lgamma(y + 1) + y .* log_odds
        - (y + shape) .* log1p_exp(log_odds);
  }

  // The log probability of each count, whose mean is exp(predictor)
  vector poisson_log_p(vector y, vector predictor) {
    return y .* predictor - exp(predictor) - lgamma(y + 1);
  }

  // Thresholds with one more at each end, so that answer k lies between entries k and k + 1
  vector padded(vector thresholds) {
    real far = 1e5;  // stands for infinity, whose gradient would be undefined
    return append_row(append_row(thresholds[1] - far, thresholds),
        thresholds[rows(thresholds)] + far);
  }

  // log(Phi(high) - Phi(low)): the log probability that a standard normal lies between two limits
  vector probit_log_p(vector low, vector high) {
    vector[rows(low)] width = high - low;
    // The interval is mirrored into the lower tail, where the difference keeps its digits.
    // `near` is then its upper end.
    vector[rows(low)] near = 0.5 * (width - abs(high + low));
    // Phi underflows near -38. So an interval that lies `beyond` -30 is `held` there, and its log
    // probability goes on falling as -z^2 / 2 does. The next line is max(0, -30 - near).
    vector[rows(low)] beyond = 0.5 * (abs(near + 30) - (near + 30));
    vector[rows(low)] held = near + beyond;
    return log(Phi(held) - Phi(held - width)) - beyond .* (30 + 0.5 * beyond);
  }

  // The log probability of each of the K answers to a probit item
  vector probit_categories(real predictor, vector thresholds) {
    int K = rows(thresholds) + 1;
    vector[K + 1] ends = padded(thresholds) - predictor;  // of the noise, for each answer
    return probit_log_p(ends[1:K], ends[2:(K + 1)]);
  }
}
data {
  int<lower=1> N;  // rows
  array[N] int ox3;  // its category, counted from 1
  array[2] vector[N] item_value;  // cx1, cx3
  vector[N] cx2_filled;  // any value where it is missing
  vector[N] cx2_given;  // 1 where it is observed, else 0
  int<lower=2> Q;  // nodes of the grid
  vector[Q] node;  // in SDs from the mean of f
  vector[Q] spacing;  // the width that each stands for
  matrix[N, 2] y;  // each row's x1, x2
}
parameters {
  vector[2] nu;  // the items' intercepts
  vector[2] lambda;  // the items' loadings
  real<lower=0> sd_f;
  ordered[3] tau_ox3;  // the thresholds of ox3
  real intercept_cx2;
  real cx2_on_f;
  real<lower=0> shape_cx2;
  real intercept_x1;
  real x1_on_f;
  real<lower=0> sd_x1;
  real intercept_x2;
  real x2_on_f;
  real<lower=0> sd_x2;
  real<lower=-1, upper=1> rho_x1_x2;  // the correlation for x1 ~~ x2
}
model {
  // Priors
  nu ~ normal(0.6, 10);
  lambda ~ normal(0, 2.14);
  sd_f ~ normal(0, 3.5);  // half-normal
  tau_ox3 ~ normal(0, 5.6);
  intercept_cx2 ~ normal(0.6, 10);
  cx2_on_f ~ normal(0, 2.14);
  shape_cx2 ~ inv_gamma(0.4, 0.3);
  intercept_x1 ~ normal(1, 11.9);
  x1_on_f ~ normal(0, 4.26);
  sd_x1 ~ normal(0, 2.98);  // half-normal
  intercept_x2 ~ normal(2, 10.3);
  x2_on_f ~ normal(0, 3.67);
  sd_x2 ~ normal(0, 2.57);  // half-normal
  rho_x1_x2 ~ uniform(-1, 1);

  matrix[N, Q] log_term;  // the log of each term of the sum
  for (q in 1:Q) {
    real f = sd_f * node[q];
    // The node's width, in units of f. The density of f itself is part of the multivariate normal
    // below.
    vector[N] log_p = rep_vector(log(sd_f * spacing[q]), N);

    // Regression slopes: a row for each outcome, and a column for each of x1, x2, f
    matrix[3, 3] B = [
        [0, 0, x1_on_f],  // x1
        [0, 0, x2_on_f],  // x2
        [0, 0, 0]];  // f
    // The total effects of their residuals, along all paths
    matrix[3, 3] total = inverse(identity_matrix(3) - B);
    // The covariance matrix of the residuals of x1, x2, f
    matrix[3, 3] Phi = diag_matrix(square([sd_x1, sd_x2, sd_f]'));
    // x1 and x2 covary
    Phi[1:2, 1:2] = [[square(sd_x1), rho_x1_x2 * sd_x1 * sd_x2],
        [rho_x1_x2 * sd_x1 * sd_x2, square(sd_x2)]];
    // The covariance matrix that the model implies
    matrix[3, 3] Sigma = total * Phi * total';
    vector[3] mu = total * [intercept_x1, intercept_x2, 0]';  // the implied means

    matrix[N, 3] residual = append_col(y, rep_vector(f, N)) - rep_matrix(mu', N);
    log_p += multi_normal_log_p(residual, Sigma);
    // Add each outcome's log density given f.
    log_p += probit_categories(f, tau_ox3)[ox3];
    log_p += poisson_log_p(item_value[1], rep_vector(nu[1] + f * lambda[1], N));
    log_p += cx2_given .* negative_binomial_log_p(cx2_filled,
        rep_vector(intercept_cx2 + cx2_on_f * f, N), rep_vector(shape_cx2, N));
    log_p += poisson_log_p(item_value[2], rep_vector(nu[2] + f * lambda[2], N));
    log_term[, q] = log_p;
  }
  // log_sum_exp(a) is log(sum(exp(a))), computed without underflow.
  for (n in 1:N) target += log_sum_exp(log_term[n]);
}
generated quantities {
  real cov_x1_x2 = rho_x1_x2 * sd_x1 * sd_x2;  // x1 ~~ x2
}
