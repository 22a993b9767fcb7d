// Written by semstan for this model:
//   class =~ ox1 + ox2 + ox3 + ox4
//   class ~ 1
// A row's class is unknown, so it is summed out:
//   p(row) = sum over k of p(class k) * p(row | class k).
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
  int<lower=2> K;  // latent classes
  int<lower=1> N;  // rows
  array[3, N] int<lower=1, upper=4> ox;  // ox1, ox2, ox3
  array[N] int ox4;  // its category, counted from 1
}
parameters {
  array[K, 3] ordered[3] tau;  // the items' thresholds
  vector[2] intercept_class_free;  // class ~1
  vector[K] tau_ox4;  // the thresholds of ox4
}
transformed parameters {
  vector[3] intercept_class = append_row(0, intercept_class_free);
}
model {
  // Priors
  for (k in 1:3) for (i in 1:3) tau[k][i] ~ normal(0, 1.4);
  tau_ox4 ~ normal(0, 1.4);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  intercept_class_free[1] ~ normal(0, 2.5);
  intercept_class_free[2] - 0.5 * intercept_class_free[1] ~ normal(0, 2.17);

  vector[K] log_share = log_softmax(intercept_class);  // log p(class k)
  matrix[N, K] log_joint;  // the log of each term of the sum
  for (k in 1:K) {
    vector[N] log_p = rep_vector(log_share[k], N);
    for (i in 1:3) log_p += probit_categories(0, tau[k][i])[ox[i]];
    log_p += probit_categories(0, [tau_ox4[k]]')[ox4];
    log_joint[, k] = log_p;
  }
  // log_sum_exp(a) is log(sum(exp(a))), computed without underflow.
  for (n in 1:N) target += log_sum_exp(log_joint[n]);
}
