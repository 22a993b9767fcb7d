// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   g =~ 1*om1 + om2 + om3 + om4
//   f ~ age + z
//   g ~ age + z
//   f ~~ g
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

  // Roughly the largest entry of each row. Subtracting it before exp() prevents underflow.
  vector row_peaks(matrix log_terms) {
    int stride = 7;  // exp() forgives an error of several hundred, so a few columns are enough
    vector[rows(log_terms)] peak = log_terms[, 1];
    for (k in 1:(cols(log_terms) %/% stride)) {  // %/% divides and rounds down
      peak = fmax(peak, log_terms[, stride * k]);
    }
    return peak;
  }
}
data {
  int<lower=1> N;  // persons
  int<lower=2> Q;  // grid nodes
  row_vector[Q] node;  // in SDs from the factor's mean
  vector[Q] spacing;  // the stretch that each node stands for
  matrix[N, 3] table;  // columns: 1, age, z
  real count;  // rows
  matrix[3, 3] root;  // root' * root is the cross-product of the rows of 1, age, z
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
  vector[6] lambda_prior_sd;
  vector[4] beta_prior_sd;
  vector[18] tau_prior_sd;
  vector[2] tau_2_prior_sd;
  vector[2] sigma_prior_sd;
  vector<lower=0>[2] sigma_unit;  // the SD at which a factor explains half of its marker's variance
  matrix[2, 4] sigma_explained;  // gives the variance that each factor's predictors add, roughly
  vector<lower=0>[6] lambda_weight;  // the factor's fixed or typical SD, over the noise's
  array[6] int lambda_sd;  // which free SD multiplies that; the first is none
  vector<lower=0>[6] lambda_least;  // keeps the loading finite as that SD goes to 0
  array[1] vector[18] tau_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 18] int tau_loading;  // which free loading multiplies that; the first is none
  array[1, 18] int tau_sd;  // which free SD does
  array[18] int tau_middle;  // where the middle threshold of each one's item stands
  array[12] int tau_gaps;  // where the others stand
  matrix[3, 2] tau_sums;  // adds up an item's gaps, outwards from its middle
  array[1] vector[2] tau_2_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 2] int tau_2_loading;  // which free loading multiplies that; the first is none
  array[1, 2] int tau_2_sd;  // which free SD does
  matrix[4, 4] beta_basis;
  real mean_age;
  real mean_z;
}
parameters {
  // Loadings, standardized: [1] f =~ ox2, [2] f =~ ox3, [3] f =~ ox4, [4] g =~ om2, [5] g =~ om3,
  // [6] g =~ om4
  vector[6] lambda_standardized;
  // Regression coefficients: [1] f ~ age, [2] f ~ z, [3] g ~ age, [4] g ~ z
  vector[4] beta_orthogonal;
  // Thresholds, standardized: [1] ox1 | t1, [2] ox1 | t2, [3] ox1 | t3, [4] ox2 | t1, [5] ox2 | t2,
  // [6] ox2 | t3, [7] ox3 | t1, [8] ox3 | t2, [9] ox3 | t3, [10] om1 | t1, [11] om1 | t2,
  // [12] om1 | t3, [13] om2 | t1, [14] om2 | t2, [15] om2 | t3, [16] om3 | t1, [17] om3 | t2,
  // [18] om3 | t3
  vector[18] tau_standardized;
  vector[2] tau_2_standardized;  // Thresholds, standardized: [1] ox4 | t1, [2] om4 | t1
  // SDs of latent variables or their disturbances, standardized: [1] f ~~ f, [2] g ~~ g
  vector[2] sigma_standardized;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
}
transformed parameters {
  // A factor's SD is sampled about as its marker's standardized loading, which a softplus keeps
  // positive. Near 1 the SD grows steeply, and then in a straight line.
  vector[2] sigma_marker = log1p_exp(6 * sigma_standardized) / 6;
  vector<lower=0>[2] sigma = sigma_unit .* (sigma_marker
      + 4 * (log1p_exp(5 * (sigma_marker - 1.2)) - log1p_exp(-5 * (sigma_marker + 1.2))));

  // the factors' whole SDs
  vector[2] sigma_total = sqrt(square(sigma) + sigma_explained * square(beta_orthogonal));

  // An ordinal item's loading is sampled about as its standardized value. Near 1 the loading grows
  // steeply, and then in a straight line, which keeps its prior's tail normal.
  vector[6] lambda_unit = inv_sqrt(square(lambda_weight .* append_row(1, sigma_total)[lambda_sd])
      + square(lambda_least));
  vector[6] lambda = lambda_unit .* (lambda_standardized
      + 4 * (log1p_exp(5 * (lambda_standardized - 1.2))
      - log1p_exp(-5 * (lambda_standardized + 1.2))));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[18] tau_unit = sqrt(1 + square(tau_weight[1] .* append_row(1,
      lambda)[tau_loading[1]] .* append_row(1, sigma_total)[tau_sd[1]]));
  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[12] tau_root = log1p_exp(6 * tau_standardized[tau_gaps]) / 6;
  vector[18] tau_centred = tau_unit .* (tau_standardized[tau_middle]
      + to_vector(tau_sums * to_matrix(tau_root .* square(tau_root), 2, 6)));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[2] tau_2_unit = sqrt(1 + square(tau_2_weight[1] .* append_row(1,
      lambda)[tau_2_loading[1]] .* append_row(1, sigma_total)[tau_2_sd[1]]));
  vector[2] tau_2_centred = tau_2_unit .* tau_2_standardized;

  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[4] beta = beta_basis * beta_orthogonal;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real f_shift = mean_age * beta[1] + mean_z * beta[2];
  real ox1_shift = f_shift;
  real ox2_shift = f_shift * lambda[1];
  real ox3_shift = f_shift * lambda[2];
  real g_shift = mean_age * beta[3] + mean_z * beta[4];
  real om1_shift = g_shift;
  real om2_shift = g_shift * lambda[4];
  real om3_shift = g_shift * lambda[5];
  real ox4_shift = f_shift * lambda[3];
  real om4_shift = g_shift * lambda[6];
  vector[18] tau = tau_centred + append_row(append_row(append_row(rep_vector(ox1_shift, 3),
      rep_vector(ox2_shift, 3)), rep_vector(ox3_shift, 3)),
      append_row(append_row(rep_vector(om1_shift, 3), rep_vector(om2_shift, 3)),
      rep_vector(om3_shift, 3)));
  vector[2] tau_2 = tau_2_centred + [ox4_shift, om4_shift]';
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta_orthogonal ~ normal(0, beta_prior_sd);
  tau_centred ~ normal(0, tau_prior_sd);
  tau_2_centred ~ normal(0, tau_2_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  // the Jacobian of sigma
  target += sum(log(1 + 20 * (inv_logit(5 * (sigma_marker - 1.2))
      + inv_logit(-5 * (sigma_marker + 1.2)))) + log_inv_logit(6 * sigma_standardized));
  // the Jacobian of lambda
  target += sum(log(lambda_unit) + log(1
      + 20 * (inv_logit(5 * (lambda_standardized - 1.2))
      + inv_logit(-5 * (lambda_standardized + 1.2)))));
  target += sum(log(tau_unit));  // the Jacobian of tau's scale
  // the Jacobian of tau's gaps
  target += sum(2 * log(tau_root) + log_inv_logit(6 * tau_standardized[tau_gaps]));
  target += sum(log(tau_2_unit));  // the Jacobian of tau_2's scale

  matrix[2, 2] L_Theta = diag_pre_multiply(sigma, L_Omega);  // Cholesky factor for f and g
  matrix[2, 2] Sigma = tcrossprod(L_Theta);  // the implied covariance
  vector[2] mu = rep_vector(0, 2);  // the implied means
  // Slopes. Columns: age, z
  matrix[2, 2] Pi = [
      [beta[1], beta[2]],  // f
      [beta[3], beta[4]]];  // g

  // Let d be a row of the data, (1, age, z), and t the unknown terms: [1] f, [2] g.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
  // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[2, 5] to_residual = append_col(append_col(-mu, -Pi), identity_matrix(2));
  matrix[2, 2] L = cholesky_decompose(Sigma);
  matrix[2, 5] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[2, 3] from_data = whitened[, 1:3];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[2, 2] from_latent = whitened[, 4:5];
  matrix[2, 2] W = crossprod(from_latent);
  matrix[3, 2] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  matrix[2, 2] V = inverse_spd(W[1:2, 1:2]);  // the latents' covariance given a row's data
  vector[N] f_centre = table * (to_score[, 1:2] * -V[, 1]);  // the mean of f given those data
  vector[N] g_centre = table * (to_score[, 1:2] * -V[, 2]);  // the mean of g given those data

  // The grid is centred on the average person, and each person's own mean reweights its nodes: the
  // log density of factors v is that for the average person, plus information * (v - centre), plus
  // terms without v, which the target gets once for all.
  matrix[N, 2] deviation;
  deviation[, 1] = f_centre - mean(f_centre);
  deviation[, 2] = g_centre - mean(g_centre);
  vector[2] centre = [mean(f_centre), mean(g_centre)]';
  matrix[N, 2] information = deviation * W;  // W is the inverse of V
  matrix[2, 2] V_total = V + crossprod(deviation) / N;  // the factors' covariance over all persons
  target += N * 0.5 * quad_form(W, centre);

  row_vector[Q] f = centre[1] + sqrt(V_total[1, 1]) * node;  // its value at each node
  target += N * 0.5 * log(V_total[1, 1]);  // the Jacobian from the nodes
  vector[Q] weight = spacing;
  // The log probability of each answer to ox1, ox2, ox3, ox4, at each node. Multiplying it by
  // `chosen` sums those of a row's own answers.
  matrix[answers_f, Q] log_p_f;
  {
    matrix[answers_f, Q] predictor = ([1, lambda[1], lambda[2], lambda[3]]')[item_f] * f;
    // probit_log_p takes vectors, so the table is flattened and then put back into shape.
    vector[12] cuts = padded(append_row(tau[1:9], tau_2[1]));  // all items' thresholds, end to end
    vector[answers_f * Q] low_end = to_vector(rep_matrix(cuts[below_f], Q) - predictor);
    vector[answers_f * Q] high_end = to_vector(rep_matrix(cuts[above_f], Q) - predictor);
    log_p_f = to_matrix(probit_log_p(low_end, high_end), answers_f, Q);
  }
  matrix[N, Q] log_likelihood = chosen_f * log_p_f + information[, 1] * (f - centre[1])
      + rep_matrix(-0.5 * V_total[1, 1] / V[1, 1] * square(node), N);
  // goes to the target as it is, so that exp() can't underflow
  vector[N] peak = row_peaks(log_likelihood);
  target += sum(peak);
  matrix[N, Q] likelihood = exp(log_likelihood - rep_matrix(peak, Q));

  // Sum over g, which is normal given f
  {
    real slope = V[1, 2] / V[1, 1];  // of its regression on f
    real unexplained = V[2, 2] - slope * V[1, 2];  // the residual variance
    row_vector[Q] expected = centre[2] + slope * (f - centre[1]);
    real width = sqrt(V_total[2, 2]);  // the SD that its own nodes are counted in
    row_vector[Q] g = centre[2] + width * node;
    // The log probability of each answer to om1, om2, om3, om4, at each node. Multiplying it by
    // `chosen` sums those of a row's own answers.
    matrix[answers_g, Q] log_p_g;
    {
      matrix[answers_g, Q] predictor = ([1, lambda[4], lambda[5], lambda[6]]')[item_g] * g;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      // all items' thresholds, end to end
      vector[12] cuts = padded(append_row(tau[10:18], tau_2[2]));
      vector[answers_g * Q] low_end = to_vector(rep_matrix(cuts[below_g], Q) - predictor);
      vector[answers_g * Q] high_end = to_vector(rep_matrix(cuts[above_g], Q) - predictor);
      log_p_g = to_matrix(probit_log_p(low_end, high_end), answers_g, Q);
    }
    matrix[N, Q] log_own = chosen_g * log_p_g + information[, 2] * (g - centre[2]);
    // goes to the target as it is, so that exp() can't underflow
    vector[N] own_peak = row_peaks(log_own);
    target += sum(own_peak);
    matrix[N, Q] own = exp(log_own - rep_matrix(own_peak, Q));
    // `own` has the likelihood of its items at its nodes. The matrix product sums that over them,
    // weighted by their normal density given each node of f.
    matrix[Q, Q] gap = rep_matrix(g', Q) - rep_matrix(expected, Q);
    likelihood .*= own * (rep_matrix(spacing, Q) .* exp(-0.5 * square(gap) / unexplained));
    target += N * log(width);  // the Jacobian from the nodes
  }

  target += sum(log(likelihood * weight));
}
