// Written by semstan for this model:
//   class =~ ox1 + ox2 + ox3 + ox4
//   class ~ 1
// The likelihood is exact. The class is summed out: a row's likelihood is its term for class 1,
// times the total odds of all classes against that one.
functions {
  // The weighted sum over the rows of log(1 + the sum over k of exp(log_odds[k])).
  // Written out like that it is fastest, but exp() overflows from about 709. Where it would,
  // the fast sum is taken of zeros and dropped, and log_sum_exp takes over.
  real log_total_odds(array[] vector log_odds, vector weight) {
    real highest = max(log_odds[1]);
    for (k in 2:size(log_odds)) {
      highest = fmax(highest, max(log_odds[k]));
    }
    real is_safe = highest < 700;
    vector[rows(weight)] odds = 1 + exp(is_safe * log_odds[1]);
    for (k in 2:size(log_odds)) {
      odds += exp(is_safe * log_odds[k]);
    }
    real total = is_safe * dot_product(weight, log(odds));
    if (is_safe == 0) {
      vector[rows(weight)] so_far = log1p_exp(log_odds[1]);
      for (k in 2:size(log_odds)) {
        so_far = log_sum_exp(so_far, log_odds[k]);
      }
      total = dot_product(weight, so_far);
    }
    return total;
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
}
data {
  int<lower=2> K;  // latent classes
  int<lower=1> N;  // distinct rows
  vector[N] persons;  // how often each counts
  // Features of a row, in which a class's log density is linear: dummies for the answers to ox1,
  // ox2, ox3 and ox4.
  matrix[N, 10] features;  // those whose coefficients differ between classes
  row_vector[10] feature_sums;  // over the persons
  int<lower=1> answers;  // possible answers, over all items
  matrix[11, answers] chosen;  // 1 for the answers given
  array[answers] int item;  // the item of each answer
  array[answers] int below;  // the threshold below it
  array[answers] int above;  // the threshold above it

  // Numbers that fit the priors and the sampler to the data's scale
  vector[27] tau_free_prior_sd;
  vector[3] tau_free_2_prior_sd;
  vector[2] membership_free_prior_sd;
  array[27] int tau_free_middle;  // where the middle threshold of each one's item stands
  array[18] int tau_free_gaps;  // where the others stand
  matrix[3, 2] tau_free_sums;  // adds up an item's gaps, outwards from its middle
  int<lower=0> membership_free_basis_size;  // the basis is a sparse matrix, stored row by row
  array[3] int membership_free_basis_from;
  vector[membership_free_basis_size] membership_free_basis;
  array[membership_free_basis_size] int membership_free_basis_at;
  array[K, 10] int tau_at;  // where each group's tau stands in values
  array[K, 1] int membership_at;  // where each group's membership stands in values
}
parameters {
  vector[27] tau_free_standardized;  // Thresholds, standardized, of all groups
  vector[3] tau_free_2;  // Thresholds, of all groups
  vector[2] membership_free_orthogonal;  // Membership, of all groups
}
transformed parameters {
  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[18] tau_free_root = log1p_exp(6 * tau_free_standardized[tau_free_gaps]) / 6;
  vector[27] tau_free = tau_free_standardized[tau_free_middle]
      + to_vector(tau_free_sums * to_matrix(tau_free_root .* square(tau_free_root), 2, 9));

  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[2] membership_free = csr_matrix_times_vector(2, 2, membership_free_basis,
      membership_free_basis_at, membership_free_basis_from, membership_free_orthogonal);
  // Every distinct value, free or fixed. Groups that share a parameter point to the same entry.
  vector[33] values = append_row(append_row(tau_free, tau_free_2),
      append_row(membership_free, [0]'));
}
model {
  // Priors
  tau_free ~ normal(0, tau_free_prior_sd);
  tau_free_2 ~ normal(0, tau_free_2_prior_sd);
  membership_free_orthogonal ~ normal(0, membership_free_prior_sd);
  // the Jacobian of tau_free's gaps
  target += sum(2 * log(tau_free_root) + log_inv_logit(6 * tau_free_standardized[tau_free_gaps]));

  // Each class's log odds of membership plus its log density, in parts
  vector[K] constant;
  array[K] vector[10] coefficients;  // of the features
  vector[K] logits;  // of membership
  for (k in 1:K) {
    // Thresholds: [1] ox1 | t1, [2] ox1 | t2, [3] ox1 | t3, [4] ox2 | t1, [5] ox2 | t2,
    // [6] ox2 | t3, [7] ox3 | t1, [8] ox3 | t2, [9] ox3 | t3, [10] ox4 | t1
    vector[10] tau = values[tau_at[k]];
    vector[1] membership = values[membership_at[k]];  // Membership: [1] class ~1
    row_vector[1] origin = [0];  // the items have no predictors, so their table has one node
    // The log probability of each answer to ox1, ox2, ox3, ox4, at each node. Multiplying it by
    // `chosen` sums those of a row's own answers.
    matrix[answers, 1] log_p;
    {
      matrix[answers, 1] predictor = rep_vector(1, 4)[item] * origin;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      vector[12] cuts = padded(tau);  // all items' thresholds, end to end
      vector[answers * 1] low_end = to_vector(rep_matrix(cuts[below], 1) - predictor);
      vector[answers * 1] high_end = to_vector(rep_matrix(cuts[above], 1) - predictor);
      log_p = to_matrix(probit_log_p(low_end, high_end), answers, 1);
    }
    // The first row of `chosen` has the first answer to each complete item. The others have what
    // each dummy changes.
    vector[11] of_answers = to_vector(chosen * log_p);
    constant[k] = membership[1] + of_answers[1];
    coefficients[k] = of_answers[2:];
    logits[k] = membership[1];
  }

  // All rows in class 1, and each row's log odds of the later classes against it
  target += sum(persons) * constant[1] + feature_sums * coefficients[1];
  array[K - 1] vector[N] log_odds;
  for (k in 2:K) {
    log_odds[k - 1] = (constant[k] - constant[1]) + features * (coefficients[k] - coefficients[1]);
  }
  target += log_total_odds(log_odds, persons);

  // Dividing by the total odds of membership turns them into probabilities.
  target += -sum(persons) * log_sum_exp(logits);
}
