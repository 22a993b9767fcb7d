// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   ox1 | t1 + 0.1*t2 + t3
//   ox2 | e*t1
//   ox3 | e*t1
//   f ~~ 1*f
// The data fit equally well if f changes sign, with its loadings and slopes. Start all chains on
// one side, or reflect the draws afterwards, as semstan does.
// f is integrated out on a grid.
functions {
  // Thresholds with one more at each end, so that category k lies between entries k and k + 1. 1e5
  // stands for infinity, whose gradient would be NaN.
  vector padded(vector thresholds) {
    return append_row(append_row(thresholds[1] - 1e5, thresholds),
        thresholds[rows(thresholds)] + 1e5);
  }

  // log(Phi(high) - Phi(low)), mirrored into the lower tail, where the difference keeps its digits.
  // Phi underflows near -38, so beyond -30 its log is continued as -z^2 / 2.
  vector probit_log_p(vector low, vector high) {
    vector[rows(low)] width = high - low;
    vector[rows(low)] near = 0.5 * (width - abs(high + low));
    vector[rows(low)] beyond = 0.5 * (abs(near + 30) - (near + 30));
    vector[rows(low)] held = near + beyond;
    return log(Phi(held) - Phi(held - width)) - beyond .* (30 + 0.5 * beyond);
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
  int<lower=1> N;  // distinct patterns of answers
  vector[N] persons;  // who gave each
  int<lower=2> Q;  // grid nodes
  row_vector[Q] node;  // in SDs from the factor's mean
  vector[Q] spacing;  // the stretch that each node stands for
  int<lower=1> answers;  // possible answers, over all items
  matrix[N, answers] chosen;  // 1 for the answers given
  array[answers] int item;  // the item of each answer
  array[answers] int below;  // the threshold below it
  array[answers] int above;  // the threshold above it
}
parameters {
  vector[3] lambda;  // the items' loadings
  vector[2] tau_ox1_free;  // the thresholds of ox1
  vector[2] tau_ox2_free;  // the thresholds of ox2
  real e_v;  // a threshold of ox2
  vector[2] tau_ox3_free;  // the thresholds of ox3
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
  row_vector[Q] f = node;
  vector[Q] weight = spacing .* exp(-0.5 * square(node'));  // a normal density
  // The log probability of each answer to ox1, ox2, ox3, ox4, at each node
  matrix[answers, Q] log_p;
  {
    matrix[answers, Q] predictor = ([lambda[1], lambda[2], lambda[3], ox4_on_f]')[item] * f;
    vector[12] cuts = padded([tau[1][1], tau[1][2], tau[1][3], tau[2][1], tau[2][2], tau[2][3],
        tau[3][1], tau[3][2], tau[3][3], tau_ox4]');
    log_p = to_matrix(probit_log_p(to_vector(rep_matrix(cuts[below], Q) - predictor),
        to_vector(rep_matrix(cuts[above], Q) - predictor)), answers, Q);
  }
  matrix[N, Q] likelihood = exp(chosen * log_p);

  target += dot_product(persons, log(likelihood * weight));
}
