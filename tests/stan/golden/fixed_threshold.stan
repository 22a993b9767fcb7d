// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   ox1 | t1 + 0.1*t2 + t3
//   ox2 | e*t1
//   ox3 | e*t1
//   f ~~ 1*f
// The data fit equally well if f changes sign, with its loadings and slopes. Start all chains on
// one side, or reflect the draws afterwards, as semstan does.
// A row's likelihood is an integral over f, which is taken as a sum over a grid of its values:
//   p(row) = sum over q of p(row | f[q]) * p(f[q]) * (the width that node q stands for).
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

  // Thresholds that are fixed or tied in part can't be declared `ordered`
  void require_increasing(vector thresholds) {
    for (k in 2:rows(thresholds)) {
      if (thresholds[k] <= thresholds[k - 1]) {
        reject("thresholds out of order");
      }
    }
  }
}
data {
  int<lower=1> N;  // rows
  array[3, N] int<lower=1, upper=4> ox;  // ox1, ox2, ox3
  array[N] int ox4;  // its category, counted from 1
  int<lower=2> Q;  // nodes of the grid
  vector[Q] node;  // in SDs from the mean of f
  vector[Q] spacing;  // the width that each stands for
}
parameters {
  vector[3] lambda;  // the items' loadings
  vector[2] tau_ox1_free;  // free thresholds of ox1
  vector[2] tau_ox2_free;  // free thresholds of ox2
  real e_v;  // a threshold of ox2
  vector[2] tau_ox3_free;  // free thresholds of ox3
  real ox4_on_f;
  real tau_ox4;  // a threshold of ox4
}
transformed parameters {
  vector[3] tau_ox1 = [tau_ox1_free[1], 0.1, tau_ox1_free[2]]';
  vector[3] tau_ox2 = append_row(e_v, tau_ox2_free);
  vector[3] tau_ox3 = append_row(e_v, tau_ox3_free);
  array[3] vector[3] tau = {tau_ox1, tau_ox2, tau_ox3};
}
model {
  // Priors
  lambda ~ normal(0, 4.2);
  tau_ox1_free ~ normal(0, 5.6);
  tau_ox2_free ~ normal(0, 5.6);
  e_v ~ normal(0, 5.6);
  tau_ox3_free ~ normal(0, 5.6);
  ox4_on_f ~ normal(0, 4.2);
  tau_ox4 ~ normal(0, 5.6);

  require_increasing(tau[1]);
  require_increasing(tau[2]);
  require_increasing(tau[3]);
  matrix[N, Q] log_term;  // the log of each term of the sum
  for (q in 1:Q) {
    real f = node[q];
    // log_p starts as the log probability of the stretch that the node stands for.
    vector[N] log_p = rep_vector(std_normal_lpdf(node[q]) + log(spacing[q]), N);

    // Add each outcome's log density given f.
    for (i in 1:3) log_p += probit_categories(f * lambda[i], tau[i])[ox[i]];
    log_p += probit_categories(f * ox4_on_f, [tau_ox4]')[ox4];
    log_term[, q] = log_p;
  }
  // log_sum_exp(a) is log(sum(exp(a))), computed without underflow.
  for (n in 1:N) target += log_sum_exp(log_term[n]);
}
