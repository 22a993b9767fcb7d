// Written by semstan for this model:
//   level: within
//     f =~ 1*y + z + gaps
//     f ~ lag(f) + lag(f,2)
//   level: between
//     y ~~ y; z ~~ z; gaps ~~ gaps
// The groups are, in order: 1, 0.
// Conditional form: each occasion and each cluster has latent values of its own, which are sampled
// too.
// It stands in for the marginal form, whose formula is too long or too slow for this model.
functions {
  // A series has a stationary distribution only if its largest root lies between -1 and 1. For its
  // start alone, its lagged effects are multiplied by this: 1 for a root up to about 0.99, and
  // beyond that just small enough to leave a wide distribution.
  real shrinkage(real root) {
    real r = fmax(square(root), 0.98);
    return sqrt((1 - 0.0004 / (r - 0.96)) / r);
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
}
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // occasions, in order and with the skipped ones
  array[G] int<lower=1> J_by_group;  // clusters
  array[sum(N_by_group)] int<lower=1> cluster_all;  // the cluster of each occasion
  array[sum(J_by_group)] int<lower=1> first_all;  // the row at which each series begins
  // y, z, gaps; a placeholder stands for each missing value
  array[3] vector[sum(N_by_group)] item_all;
  array[G, 3] int<lower=0> item_n_all;  // how many values of each item were observed
  // for each item, where they are, padded with zeros
  array[3, sum(N_by_group)] int<lower=0> item_rows_all;
  // Where each group's values begin and end
  array[G] int first_row;
  array[G] int last_row;
  array[G] int first_cluster;
  array[G] int last_cluster;
}
parameters {
  array[G] vector[2] lambda_within_free;  // the items' loadings, except for y
  array[G] vector<lower=0>[3] psi_within;  // the items' residual SDs
  array[G] vector[3] nu;  // the items' intercepts
  array[G] vector<lower=0>[3] psi_between;  // the items' residual SDs
  vector[G] f_on_lag_f;
  vector[G] f_on_lag_f_2;
  vector<lower=0>[G] sd_f;
  // non-centred: item_between is computed from these z-scores
  array[3] vector[sum(J_by_group)] item_between_z_all;
  vector[sum(N_by_group)] f_all;  // each occasion's latent score
  vector[sum(J_by_group)] f_0_all;  // f at the occasion before the first
  vector[sum(J_by_group)] f_minus_1_all;  // f, 2 occasions before the first
}
transformed parameters {
  array[G] vector[3] lambda_within;  // all loadings; a fixed loading gives its factor a scale
  for (g in 1:G) lambda_within[g] = append_row(1, lambda_within_free[g]);
  array[3] vector[sum(J_by_group)] item_between_all;
  for (g in 1:G) {  // each group in turn, with its own part of each variable
    int J = J_by_group[g];
    array[3] vector[J] item_between_z = item_between_z_all[, first_cluster[g]:last_cluster[g]];
    array[3] vector[J] item_between;  // each cluster's intercept of each item
    for (i in 1:3) item_between[i] = nu[g][i] + psi_between[g][i] * item_between_z[i];

    item_between_all[, first_cluster[g]:last_cluster[g]] = item_between;
  }
}
model {
  // Priors
  for (g in 1:2) lambda_within_free[g] ~ normal(0, [3.95, 2.04]);
  for (g in 1:2) psi_within[g] ~ normal(0, [3.43, 4.52, 2.33]);  // half-normal
  for (g in 1:2) nu[g] ~ normal([-0.1, -0.1, -0.78], [13.7, 18.1, 9.32]);
  for (g in 1:2) psi_between[g] ~ normal(0, [3.43, 4.52, 2.33]);  // half-normal
  f_on_lag_f ~ normal(0, 1);
  f_on_lag_f_2 ~ normal(0, 1);
  sd_f ~ normal(0, 3.43);  // half-normal

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    int N = N_by_group[g];
    int J = J_by_group[g];
    array[N] int cluster = cluster_all[first_row[g]:last_row[g]];
    array[J] int first = first_all[first_cluster[g]:last_cluster[g]];
    array[3] vector[N] item = item_all[, first_row[g]:last_row[g]];
    array[3] int item_n = item_n_all[g];
    array[3, N] int item_rows = item_rows_all[, first_row[g]:last_row[g]];
    array[3] vector[J] item_between_z = item_between_z_all[, first_cluster[g]:last_cluster[g]];
    vector[N] f = f_all[first_row[g]:last_row[g]];
    vector[J] f_0 = f_0_all[first_cluster[g]:last_cluster[g]];
    vector[J] f_minus_1 = f_minus_1_all[first_cluster[g]:last_cluster[g]];
    array[3] vector[J] item_between = item_between_all[, first_cluster[g]:last_cluster[g]];
    vector[N] lag_f = append_row(0, head(f, N - 1));  // f, one occasion earlier
    lag_f[first] = f_0;  // a lag never reaches into another series
    vector[N] lag2_f = append_row(0, head(lag_f, N - 1));  // f, 2 occasions earlier
    lag2_f[first] = f_minus_1;  // a lag never reaches into another series

    for (i in 1:3) item_between_z[i] ~ std_normal();
    f ~ normal(f_on_lag_f[g] * lag_f + f_on_lag_f_2[g] * lag2_f, sd_f[g]);
    for (i in 1:3) {
      array[item_n[i]] int seen = item_rows[i, 1:item_n[i]];  // missing values are left out
      item[i, seen] ~ normal(item_between[i][cluster][seen] + lambda_within[g][i] * f[seen],
          psi_within[g][i]);
    }

    // The values before the first occasion come from the stationary distribution.
    // The state has lag(f), lag(f, 2), and A takes it to the next occasion
    matrix[2, 2] A = [[f_on_lag_f[g], f_on_lag_f_2[g]], [1, 0]];
    real shrink = shrinkage(spectral_radius(A));  // 1, unless a root is beyond 0.99
    matrix[2, 2] A_start = shrink * A;
    matrix[2, 2] Q = [[square(sd_f[g]), 0], [0, 0]];  // the innovations' covariances
    matrix[2, 2] P = stationary_cov(A_start, Q);  // the stationary covariances
    for (j in 1:J) {  // each cluster's series
      [f_0[j], f_minus_1[j]]' ~ multi_normal(rep_vector(0, 2), square(shrink) * P);
    }
  }
}
