// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   g =~ NA*om1 + om2 + om3 + om4
//   all =~ NA*ox1 + ox2 + ox3 + ox4 + om1 + om2 + om3 + om4 + ok1 + ok2
//   f ~~ 0*g + 0*all
//   g ~~ 0*all
//   f ~~ 1*f; g ~~ 1*g; all ~~ 1*all
// The data fit equally well if f, g or all changes sign, with its loadings and slopes. Start all
// chains on one side, or reflect the draws afterwards, as semstan does.
// all is integrated out on a grid, and given it so are f and g. With sums over the nodes for the
// integrals, a row's likelihood is
//   sum over all of p(all) * p(its items | all) * [sum over f of p(f | all) * p(its items | f,
//     all)] * [sum over g of p(g | all) * p(its items | g, all)].
// In the matrix `likelihood`, these factors are multiplied up for each row and each node of all.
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
  int<lower=1> N;  // distinct patterns of answers
  vector[N] persons;  // who gave each
  array[2, N] int<lower=1, upper=4> ok;  // ok1, ok2
  int<lower=2> Q;  // grid nodes
  row_vector[Q] node;  // in SDs from the factor's mean
  vector[Q] spacing;  // the stretch that each node stands for
  int<lower=1> answers_f;  // possible answers, over all items
  matrix[N, answers_f] chosen_f;  // 1 for the answers given
  array[answers_f] int item_f;  // the item of each answer
  array[answers_f] int below_f;  // the threshold below it
  array[answers_f] int above_f;  // the threshold above it
  int<lower=1> answers_g;  // possible answers, over all items
  matrix[N, answers_g] chosen_g;  // 1 for the answers given
  array[answers_g] int item_g;  // the item of each answer
  array[answers_g] int below_g;  // the threshold below it
  array[answers_g] int above_g;  // the threshold above it
}
parameters {
  vector[3] lambda_f_ox;  // the items' loadings on f
  vector[3] lambda_all_ox;  // the items' loadings on all
  array[3] ordered[3] tau_ox;  // the items' thresholds
  vector[3] lambda_g_om;  // the items' loadings on g
  vector[3] lambda_all_om;  // the items' loadings on all
  array[3] ordered[3] tau_om;  // the items' thresholds
  vector[2] lambda_ok;  // the items' loadings on all
  array[2] ordered[3] tau_ok;  // the items' thresholds
  vector[2] lambda_item;  // the items' loadings on f and all
  vector[2] lambda_2_item;  // the items' loadings on all and g
  vector[2] tau_item;  // the items' thresholds
}
model {
  // Priors
  lambda_f_ox ~ normal(0, 4.2);
  lambda_all_ox ~ normal(0, 4.2);
  for (i in 1:3) tau_ox[i] ~ normal(0, 5.6);
  lambda_g_om ~ normal(0, 4.2);
  lambda_all_om ~ normal(0, 4.2);
  for (i in 1:3) tau_om[i] ~ normal(0, 5.6);
  lambda_ok ~ normal(0, 4.2);
  for (i in 1:2) tau_ok[i] ~ normal(0, 5.6);
  lambda_item ~ normal(0, 4.2);
  lambda_2_item ~ normal(0, 4.2);
  tau_item ~ normal(0, 5.6);

  // The covariance matrix of the variables all, f, g
  matrix[3, 3] Sigma = identity_matrix(3);
  vector[3] mu = rep_vector(0, 3);  // the implied means

  vector[3] centre = mu;
  matrix[3, 3] V = Sigma;  // of all, f and g

  row_vector[Q] all = centre[1] + sqrt(V[1, 1]) * node;  // its value at each node
  vector[Q] weight = spacing .* exp(-0.5 * square(node'));  // times the normal density there
  matrix[N, Q] log_items_all;  // each row's log probability of its ok1, ok2, at each node
  for (q in 1:Q) {
    vector[N] log_p = rep_vector(0, N);
    for (i in 1:2) log_p += probit_categories(all[q] * lambda_ok[i], tau_ok[i])[ok[i]];
    log_items_all[, q] = log_p;
  }
  matrix[N, Q] likelihood = exp(log_items_all);

  // Sum over f, which is normal given all
  {
    real slope = V[1, 2] / V[1, 1];  // of its regression on all
    real unexplained = V[2, 2] - slope * V[1, 2];  // the residual variance
    row_vector[Q] expected = centre[2] + slope * (all - centre[1]);
    real width = sqrt(unexplained);
    // Its items load on both factors, so they are evaluated on every pair of nodes.
    row_vector[Q * Q] f = to_row_vector(rep_matrix(expected', Q) + rep_matrix(width * node, Q));
    // The log probability of each answer to ox1, ox2, ox3, ox4, at each node. Multiplying it by
    // `chosen` sums those of a row's own answers.
    matrix[answers_f, Q * Q] log_p_f;
    {
      matrix[answers_f, Q * Q] predictor =
          ([lambda_f_ox[1], lambda_f_ox[2], lambda_f_ox[3], lambda_item[1]]')[item_f] * f
          + ([lambda_all_ox[1], lambda_all_ox[2], lambda_all_ox[3],
          lambda_2_item[1]]')[item_f] * to_row_vector(rep_matrix(all', Q));
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      // all items' thresholds, end to end
      vector[12] cuts = padded([tau_ox[1][1], tau_ox[1][2], tau_ox[1][3], tau_ox[2][1],
          tau_ox[2][2], tau_ox[2][3], tau_ox[3][1], tau_ox[3][2], tau_ox[3][3], tau_item[1]]');
      log_p_f = to_matrix(probit_log_p(to_vector(rep_matrix(cuts[below_f], Q * Q) - predictor),
          to_vector(rep_matrix(cuts[above_f], Q * Q) - predictor)), answers_f, Q * Q);
    }
    matrix[N, Q * Q] own = exp(chosen_f * log_p_f);
    // `own` has their likelihood there. Reshaped, it has a column for each node of f, over which
    // the matrix product sums, weighted by the normal density.
    vector[Q] density = spacing .* exp(-0.5 * square(width * node') / unexplained);
    likelihood .*= to_matrix(to_matrix(own, N * Q, Q) * density, N, Q);
  }

  // Sum over g, which is normal given all
  {
    real slope = V[1, 3] / V[1, 1];  // of its regression on all
    real unexplained = V[3, 3] - slope * V[1, 3];  // the residual variance
    row_vector[Q] expected = centre[3] + slope * (all - centre[1]);
    real width = sqrt(unexplained);
    // Its items load on both factors, so they are evaluated on every pair of nodes.
    row_vector[Q * Q] g = to_row_vector(rep_matrix(expected', Q) + rep_matrix(width * node, Q));
    // The log probability of each answer to om1, om2, om3, om4, at each node. Multiplying it by
    // `chosen` sums those of a row's own answers.
    matrix[answers_g, Q * Q] log_p_g;
    {
      matrix[answers_g, Q * Q] predictor =
          ([lambda_g_om[1], lambda_g_om[2], lambda_g_om[3], lambda_2_item[2]]')[item_g] * g
          + ([lambda_all_om[1], lambda_all_om[2], lambda_all_om[3],
          lambda_item[2]]')[item_g] * to_row_vector(rep_matrix(all', Q));
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      // all items' thresholds, end to end
      vector[12] cuts = padded([tau_om[1][1], tau_om[1][2], tau_om[1][3], tau_om[2][1],
          tau_om[2][2], tau_om[2][3], tau_om[3][1], tau_om[3][2], tau_om[3][3], tau_item[2]]');
      log_p_g = to_matrix(probit_log_p(to_vector(rep_matrix(cuts[below_g], Q * Q) - predictor),
          to_vector(rep_matrix(cuts[above_g], Q * Q) - predictor)), answers_g, Q * Q);
    }
    matrix[N, Q * Q] own = exp(chosen_g * log_p_g);
    // `own` has their likelihood there. Reshaped, it has a column for each node of g, over which
    // the matrix product sums, weighted by the normal density.
    vector[Q] density = spacing .* exp(-0.5 * square(width * node') / unexplained);
    likelihood .*= to_matrix(to_matrix(own, N * Q, Q) * density, N, Q);
  }

  target += dot_product(persons, log(likelihood * weight));
}
