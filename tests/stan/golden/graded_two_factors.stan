// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   g =~ NA*om1 + om2 + om3 + om4
//   f ~~ g
//   f ~~ 1*f; g ~~ 1*g
// The data fit equally well if f or g changes sign, with its loadings and slopes. Start all chains
// on one side, or reflect the draws afterwards, as semstan does.
// A row's likelihood is an integral over f and g, which is taken as two nested sums over a grid of
// their values:
//   p(row) = sum over q and r of p(items of f | f[q]) * weight[q, r] * p(items of g | g[r]),
// where weight[q, r] is the probability of the grid's cell around f[q] and g[r].
functions {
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
  array[3, N] int<lower=1, upper=4> ox;  // ox1, ox2, ox3
  // the lower answer is 1 and the higher 2, in ox4, om4
  array[2, N] int<lower=1, upper=2> item_category;
  array[3, N] int<lower=1, upper=4> om;  // om1, om2, om3
  int<lower=2> Q;  // nodes of the grid, for each factor
  vector[Q] node;  // in SDs from the factor's mean
  vector[Q] spacing;  // the width that each stands for
}
parameters {
  vector[3] lambda_ox;  // the items' loadings on f
  array[3] ordered[3] tau_ox;  // the items' thresholds
  vector[3] lambda_om;  // the items' loadings on g
  array[3] ordered[3] tau_om;  // the items' thresholds
  vector[2] lambda_item;  // the items' loadings on f and g
  vector[2] tau_item;  // the items' thresholds
  real<lower=-1, upper=1> rho_f_g;  // the correlation for f ~~ g
}
model {
  // Priors
  lambda_ox ~ normal(0, 4.2);
  for (i in 1:3) tau_ox[i] ~ normal(0, 5.6);
  lambda_om ~ normal(0, 4.2);
  for (i in 1:3) tau_om[i] ~ normal(0, 5.6);
  lambda_item ~ normal(0, 4.2);
  tau_item ~ normal(0, 5.6);
  rho_f_g ~ uniform(-1, 1);

  // The covariance matrix of the variables f, g
  matrix[2, 2] Sigma = [[1, rho_f_g], [rho_f_g, 1]];
  vector[2] mu = rep_vector(0, 2);  // the implied means
  real correlation = Sigma[1, 2] / sqrt(Sigma[1, 1] * Sigma[2, 2]);

  // A cell's probability is its area times the density of two standard normals with that
  // correlation.
  real unexplained = 1 - square(correlation);
  matrix[Q, Q] weight;
  for (r in 1:Q) {
    vector[Q] distance = (square(node) - 2 * correlation * node[r] * node
        + square(node[r])) / unexplained;
    weight[, r] = spacing[r] * spacing .* exp(-0.5 * distance) / (2 * pi() * sqrt(unexplained));
  }

  vector[Q] f = mu[1] + sqrt(Sigma[1, 1]) * node;  // its value at each node
  matrix[N, Q] p_given_f;  // the probability of each row's answers to its items, at each node
  for (q in 1:Q) {
    vector[N] log_p = rep_vector(0, N);
    for (i in 1:3) log_p += probit_categories(f[q] * lambda_ox[i], tau_ox[i])[ox[i]];
    log_p += probit_categories(f[q] * lambda_item[1], [tau_item[1]]')[item_category[1]];
    p_given_f[, q] = exp(log_p);
  }

  vector[Q] g = mu[2] + sqrt(Sigma[2, 2]) * node;  // its value at each node
  matrix[N, Q] p_given_g;  // the probability of each row's answers to its items, at each node
  for (q in 1:Q) {
    vector[N] log_p = rep_vector(0, N);
    for (i in 1:3) log_p += probit_categories(g[q] * lambda_om[i], tau_om[i])[om[i]];
    log_p += probit_categories(g[q] * lambda_item[2], [tau_item[2]]')[item_category[2]];
    p_given_g[, q] = exp(log_p);
  }

  // The matrix product is the sum over q, and each row's dot product the sum over r.
  vector[N] p_row = rows_dot_product(p_given_f * weight, p_given_g);
  target += sum(log(p_row));
}
generated quantities {
  real cov_f_g = rho_f_g;  // f ~~ g
}
