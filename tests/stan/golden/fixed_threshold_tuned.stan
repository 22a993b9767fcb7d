// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   ox1 | t1 + 0.1*t2 + t3
//   ox2 | e*t1
//   ox3 | e*t1
//   f ~~ 1*f
// The data fit equally well if f changes sign, with its loadings and slopes. Start all chains on
// one side, or reflect the draws afterwards, as semstan does.
// f is integrated out on a grid. With sums over the nodes for the integrals, a row's likelihood is
//   sum over f of p(f) * p(its items | f).
// In the matrix `likelihood`, these factors are multiplied up for each row and each node of f.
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

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_prior_sd;
  vector[7] tau_prior_sd;
  vector[1] tau_2_prior_sd;
  vector<lower=0>[4] lambda_weight;  // the factor's fixed or typical SD, over the noise's
  array[1] vector[7] tau_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 7] int tau_loading;  // which free loading multiplies that; the first is none
}
parameters {
  // Loadings, standardized: [1] f =~ ox1, [2] f =~ ox2, [3] f =~ ox3, [4] f =~ ox4
  vector[4] lambda_standardized;
  // Thresholds, standardized: [1] ox1 | t1, [2] ox1 | t3, [3] ox2 | t2, [4] ox2 | t3, [5] ox3 | t2,
  // [6] ox3 | t3, [7] ox4 | t1
  vector[7] tau_standardized;
  vector[1] tau_2;  // Thresholds: [1] ox2 | t1 (e)
}
transformed parameters {
  // An ordinal item's loading is sampled about as its standardized value. Near 1 the loading grows
  // steeply, and then in a straight line, which keeps its prior's tail normal.
  vector[4] lambda = (lambda_standardized
      + 4 * (log1p_exp(5 * (lambda_standardized - 1.2))
      - log1p_exp(-5 * (lambda_standardized + 1.2)))) ./ lambda_weight;

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[7] tau_unit = sqrt(1 + square(tau_weight[1] .* append_row(1, lambda)[tau_loading[1]]));
  vector[7] tau = tau_unit .* tau_standardized;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  tau ~ normal(0, tau_prior_sd);
  tau_2 ~ normal(0, tau_2_prior_sd);
  // the Jacobian of lambda
  target += sum(log(1 + 20 * (inv_logit(5 * (lambda_standardized - 1.2))
      + inv_logit(-5 * (lambda_standardized + 1.2)))));
  target += sum(log(tau_unit));  // the Jacobian of tau's scale

  require_increasing([tau[1], 0.1, tau[2]]');
  require_increasing([tau_2[1], tau[3], tau[4]]');
  require_increasing([tau_2[1], tau[5], tau[6]]');
  row_vector[Q] f = node;
  vector[Q] weight = spacing .* exp(-0.5 * square(node'));  // times the normal density there
  // The log probability of each answer to ox1, ox2, ox3, ox4, at each node. Multiplying it by
  // `chosen` sums those of a row's own answers.
  matrix[answers, Q] log_p;
  {
    matrix[answers, Q] predictor = lambda[item] * f;
    // probit_log_p takes vectors, so the table is flattened and then put back into shape.
    // all items' thresholds, end to end
    vector[12] cuts = padded([tau[1], 0.1, tau[2], tau_2[1], tau[3], tau[4], tau_2[1], tau[5],
        tau[6], tau[7]]');
    vector[answers * Q] low_end = to_vector(rep_matrix(cuts[below], Q) - predictor);
    vector[answers * Q] high_end = to_vector(rep_matrix(cuts[above], Q) - predictor);
    log_p = to_matrix(probit_log_p(low_end, high_end), answers, Q);
  }
  matrix[N, Q] likelihood = exp(chosen * log_p);

  target += dot_product(persons, log(likelihood * weight));
}
