// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   f ~ z
//   ox2 ~ z
//   f ~~ 0*ox2
// A row's likelihood is an integral over f, which is taken as a sum over a grid of its values:
//   p(row) = sum over q of p(row | f[q]) * p(f[q]) * (the width that node q stands for).
functions {
  // Thresholds with one more at each end, so that answer k lies between entries k and k + 1
  vector padded(vector thresholds) {
    real far = 1e5;  // stands for infinity, whose gradient would be undefined
    return append_row(append_row(thresholds[1] - far, thresholds),
        thresholds[rows(thresholds)] + far);
  }

  // log(Phi(z)) for each z. Phi underflows near -38, so a z that lies `beyond` -30 is held there,
  // and its log probability goes on falling as -z^2 / 2 does.
  vector log_Phi(vector z) {
    vector[rows(z)] beyond = 0.5 * (abs(z + 30) - (z + 30));  // max(0, -30 - z)
    return log(Phi(z + beyond)) - beyond .* (30 + 0.5 * beyond);
  }

  // The log probability of each answer, 1 or 2, to a probit item. `above` is its predictor less its
  // one threshold.
  vector probit_binary_log_p(array[] int y, vector above) {
    vector[size(y)] z = (2 * to_vector(y) - 3) .* above;
    return log_Phi(z);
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
}
data {
  int<lower=1> N;  // rows
  vector[N] z;
  // ox1, ox2, ox3; a placeholder stands for each missing value
  array[3, N] int<lower=1, upper=4> ox;
  array[3] vector[N] ox_observed;  // 1 where an item is observed, else 0
  array[N] int ox4;  // its category, counted from 1
  int<lower=2> Q;  // nodes of the grid
  vector[Q] node;  // in SDs from the mean of f
  vector[Q] spacing;  // the width that each stands for
  real z_bar;  // the mean of z
}
parameters {
  vector[2] lambda_free;  // the items' loadings, except for ox1
  array[3] ordered[3] tau;  // the items' thresholds
  real f_on_z;
  real<lower=0> sd_f;
  real ox2_on_z;
  real ox4_on_f;
  real tau_ox4;  // a threshold of ox4
}
transformed parameters {
  vector[3] lambda = append_row(1, lambda_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  lambda_free ~ normal(0, 3);
  f_on_z ~ normal(0, 6.56);
  sd_f ~ normal(0, 3.5);  // half-normal
  ox2_on_z ~ normal(0, 6.56);
  ox4_on_f ~ normal(0, 3);
  // A threshold's prior is on its value at the predictors' means, whatever their origin.
  tau[1] - f_on_z * z_bar ~ normal(0, 5.6);
  tau[2] - f_on_z * lambda[2] * z_bar - ox2_on_z * z_bar ~ normal(0, 5.6);
  tau[3] - f_on_z * lambda[3] * z_bar ~ normal(0, 5.6);
  tau_ox4 - f_on_z * ox4_on_f * z_bar ~ normal(0, 5.6);

  matrix[N, Q] log_term;  // the log of each term of the sum
  for (q in 1:Q) {
    vector[N] f = f_on_z * z + sd_f * node[q];
    // log_p starts as the log probability of the stretch that the node stands for.
    vector[N] log_p = rep_vector(std_normal_lpdf(node[q]) + log(spacing[q]), N);

    // Add each outcome's log density given f. An ordinal answer k says that the predictor plus
    // noise lies between thresholds k - 1 and k, which are entries k and k + 1 of the padded ones.
    log_p += ox_observed[1] .* probit_log_p(padded(tau[1])[ox[1]] - lambda[1] * f,
        padded(tau[1])[2:][ox[1]] - lambda[1] * f);
    log_p += ox_observed[2] .* probit_log_p(padded(tau[2])[ox[2]] - (lambda[2] * f + ox2_on_z * z),
        padded(tau[2])[2:][ox[2]] - (lambda[2] * f + ox2_on_z * z));
    log_p += ox_observed[3] .* probit_log_p(padded(tau[3])[ox[3]] - lambda[3] * f,
        padded(tau[3])[2:][ox[3]] - lambda[3] * f);
    log_p += probit_binary_log_p(ox4, ox4_on_f * f - tau_ox4);
    log_term[, q] = log_p;
  }
  // log_sum_exp(a) is log(sum(exp(a))), computed without underflow.
  for (n in 1:N) target += log_sum_exp(log_term[n]);
}
