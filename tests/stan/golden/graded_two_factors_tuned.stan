// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   g =~ NA*om1 + om2 + om3 + om4
//   f ~~ g
//   f ~~ 1*f; g ~~ 1*g
// The data fit equally well if f or g changes sign, with its loadings and slopes. Start all chains
// on one side, or reflect the draws afterwards, as semstan does.
// f is integrated out on a grid, and given it so is g. With sums over the nodes for the integrals,
// a row's likelihood is
//   sum over f of p(f) * p(its items | f) * [sum over g of p(g | f) * p(its items | g)].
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
}
data {
  int<lower=1> N;  // distinct patterns of answers
  vector[N] persons;  // who gave each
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

  // Numbers that fit the priors and the sampler to the data's scale
  vector[8] lambda_prior_sd;
  vector[18] tau_prior_sd;
  vector[2] tau_2_prior_sd;
  vector<lower=0>[8] lambda_weight;  // the factor's fixed or typical SD, over the noise's
  array[1] vector[18] tau_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 18] int tau_loading;  // which free loading multiplies that; the first is none
  array[18] int tau_middle;  // where the middle threshold of each one's item stands
  array[12] int tau_gaps;  // where the others stand
  matrix[3, 2] tau_sums;  // adds up an item's gaps, outwards from its middle
  array[1] vector[2] tau_2_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 2] int tau_2_loading;  // which free loading multiplies that; the first is none
}
parameters {
  // Loadings, standardized: [1] f =~ ox1, [2] f =~ ox2, [3] f =~ ox3, [4] f =~ ox4, [5] g =~ om1,
  // [6] g =~ om2, [7] g =~ om3, [8] g =~ om4
  vector[8] lambda_standardized;
  // Thresholds, standardized: [1] ox1 | t1, [2] ox1 | t2, [3] ox1 | t3, [4] ox2 | t1, [5] ox2 | t2,
  // [6] ox2 | t3, [7] ox3 | t1, [8] ox3 | t2, [9] ox3 | t3, [10] om1 | t1, [11] om1 | t2,
  // [12] om1 | t3, [13] om2 | t1, [14] om2 | t2, [15] om2 | t3, [16] om3 | t1, [17] om3 | t2,
  // [18] om3 | t3
  vector[18] tau_standardized;
  vector[2] tau_2_standardized;  // Thresholds, standardized: [1] ox4 | t1, [2] om4 | t1
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
}
transformed parameters {
  // An ordinal item's loading is sampled about as its standardized value. Near 1 the loading grows
  // steeply, and then in a straight line, which keeps its prior's tail normal.
  vector[8] lambda = (lambda_standardized
      + 4 * (log1p_exp(5 * (lambda_standardized - 1.2))
      - log1p_exp(-5 * (lambda_standardized + 1.2)))) ./ lambda_weight;

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[18] tau_unit = sqrt(1 + square(tau_weight[1] .* append_row(1, lambda)[tau_loading[1]]));
  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[12] tau_root = log1p_exp(6 * tau_standardized[tau_gaps]) / 6;
  vector[18] tau = tau_unit .* (tau_standardized[tau_middle]
      + to_vector(tau_sums * to_matrix(tau_root .* square(tau_root), 2, 6)));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[2] tau_2_unit = sqrt(1 + square(tau_2_weight[1] .* append_row(1,
      lambda)[tau_2_loading[1]]));
  vector[2] tau_2 = tau_2_unit .* tau_2_standardized;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  tau ~ normal(0, tau_prior_sd);
  tau_2 ~ normal(0, tau_2_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  // the Jacobian of lambda
  target += sum(log(1 + 20 * (inv_logit(5 * (lambda_standardized - 1.2))
      + inv_logit(-5 * (lambda_standardized + 1.2)))));
  target += sum(log(tau_unit));  // the Jacobian of tau's scale
  // the Jacobian of tau's gaps
  target += sum(2 * log(tau_root) + log_inv_logit(6 * tau_standardized[tau_gaps]));
  target += sum(log(tau_2_unit));  // the Jacobian of tau_2's scale

  matrix[2, 2] L_Theta = L_Omega;  // Cholesky factor for f and g
  matrix[2, 2] Sigma = tcrossprod(L_Theta);  // the implied covariance
  vector[2] mu = rep_vector(0, 2);  // the implied means

  vector[2] centre = mu;
  matrix[2, 2] V = Sigma;  // of f and g

  row_vector[Q] f = centre[1] + sqrt(V[1, 1]) * node;  // its value at each node
  vector[Q] weight = spacing .* exp(-0.5 * square(node'));  // times the normal density there
  // The log probability of each answer to ox1, ox2, ox3, ox4, at each node. Multiplying it by
  // `chosen` sums those of a row's own answers.
  matrix[answers_f, Q] log_p_f;
  {
    matrix[answers_f, Q] predictor = lambda[1:4][item_f] * f;
    // probit_log_p takes vectors, so the table is flattened and then put back into shape.
    vector[12] cuts = padded(append_row(tau[1:9], tau_2[1]));  // all items' thresholds, end to end
    vector[answers_f * Q] low_end = to_vector(rep_matrix(cuts[below_f], Q) - predictor);
    vector[answers_f * Q] high_end = to_vector(rep_matrix(cuts[above_f], Q) - predictor);
    log_p_f = to_matrix(probit_log_p(low_end, high_end), answers_f, Q);
  }
  matrix[N, Q] likelihood = exp(chosen_f * log_p_f);

  // Sum over g, which is normal given f
  {
    real slope = V[1, 2] / V[1, 1];  // of its regression on f
    real unexplained = V[2, 2] - slope * V[1, 2];  // the residual variance
    row_vector[Q] expected = centre[2] + slope * (f - centre[1]);
    real width = sqrt(V[2, 2]);  // the SD that its own nodes are counted in
    row_vector[Q] g = centre[2] + width * node;
    // The log probability of each answer to om1, om2, om3, om4, at each node. Multiplying it by
    // `chosen` sums those of a row's own answers.
    matrix[answers_g, Q] log_p_g;
    {
      matrix[answers_g, Q] predictor = lambda[5:8][item_g] * g;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      // all items' thresholds, end to end
      vector[12] cuts = padded(append_row(tau[10:18], tau_2[2]));
      vector[answers_g * Q] low_end = to_vector(rep_matrix(cuts[below_g], Q) - predictor);
      vector[answers_g * Q] high_end = to_vector(rep_matrix(cuts[above_g], Q) - predictor);
      log_p_g = to_matrix(probit_log_p(low_end, high_end), answers_g, Q);
    }
    matrix[N, Q] own = exp(chosen_g * log_p_g);
    // `own` has the likelihood of its items at its nodes. The matrix product sums that over them,
    // weighted by their normal density given each node of f.
    matrix[Q, Q] gap = rep_matrix(g', Q) - rep_matrix(expected, Q);
    likelihood .*= own * (rep_matrix(spacing, Q) .* exp(-0.5 * square(gap) / unexplained));
    // the nodes' Jacobian, and the normal density's 1 / SD
    target += sum(persons) * log(width / sqrt(unexplained));
  }

  target += dot_product(persons, log(likelihood * weight));
}
