// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   f ~ z
//   ox2 ~ z
//   f ~~ 0*ox2
// Given f (integrated on quadrature nodes placed for each person), all other latent variables are
// integrated out exactly.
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
  vector[N] z;
  array[N] int ox1_filled;  // any category where it is missing
  vector[N] ox1_given;  // 1 where it is observed, else 0
  array[N] int ox2;  // its category, counted from 1
  array[N] int ox3;  // its category, counted from 1
  array[N] int ox4;  // its category, counted from 1
  matrix[N, 2] table;  // columns: 1, z
  real count;  // rows
  matrix[2, 2] root;  // root' * root is the cross-product of the rows of 1, z
  int<lower=2> Q;  // quadrature nodes
  vector[Q] log_weight;  // of each node in the sum
  matrix[N, Q] f_node;  // each person's nodes, in SDs from that person's centre

  // Numbers that fit the priors and the sampler to the data's scale
  vector[3] lambda_prior_sd;
  vector[2] beta_prior_sd;
  vector[9] tau_prior_sd;
  vector[1] tau_2_prior_sd;
  vector[1] sigma_prior_sd;
  vector<lower=0>[1] sigma_unit;  // the SD at which a factor explains half of its marker's variance
  matrix[1, 2] sigma_explained;  // gives the variance that each factor's predictors add, roughly
  vector<lower=0>[3] lambda_weight;  // the factor's fixed or typical SD, over the noise's
  array[3] int lambda_sd;  // which free SD multiplies that; the first is none
  vector<lower=0>[3] lambda_least;  // keeps the loading finite as that SD goes to 0
  array[1] vector[9] tau_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 9] int tau_loading;  // which free loading multiplies that; the first is none
  array[1, 9] int tau_sd;  // which free SD does
  array[9] int tau_middle;  // where the middle threshold of each one's item stands
  array[6] int tau_gaps;  // where the others stand
  matrix[3, 2] tau_sums;  // adds up an item's gaps, outwards from its middle
  array[1] vector[1] tau_2_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 1] int tau_2_loading;  // which free loading multiplies that; the first is none
  array[1, 1] int tau_2_sd;  // which free SD does
  real mean_z;
}
parameters {
  // Loadings, standardized: [1] f =~ ox2, [2] f =~ ox3, [3] f =~ ox4
  vector[3] lambda_standardized;
  vector[2] beta;  // Regression coefficients: [1] f ~ z, [2] ox2 ~ z
  // Thresholds, standardized: [1] ox1 | t1, [2] ox1 | t2, [3] ox1 | t3, [4] ox2 | t1, [5] ox2 | t2,
  // [6] ox2 | t3, [7] ox3 | t1, [8] ox3 | t2, [9] ox3 | t3
  vector[9] tau_standardized;
  vector[1] tau_2_standardized;  // Thresholds, standardized: [1] ox4 | t1
  // SDs of latent variables or their disturbances, standardized: [1] f ~~ f
  vector[1] sigma_standardized;
}
transformed parameters {
  // A factor's SD is sampled about as its marker's standardized loading, which a softplus keeps
  // positive. Near 1 the SD grows steeply, and then in a straight line.
  vector[1] sigma_marker = log1p_exp(6 * sigma_standardized) / 6;
  vector<lower=0>[1] sigma = sigma_unit .* (sigma_marker
      + 4 * (log1p_exp(5 * (sigma_marker - 1.2)) - log1p_exp(-5 * (sigma_marker + 1.2))));

  // the factors' whole SDs
  vector[1] sigma_total = sqrt(square(sigma) + sigma_explained * square(beta));

  // An ordinal item's loading is sampled about as its standardized value. Near 1 the loading grows
  // steeply, and then in a straight line, which keeps its prior's tail normal.
  vector[3] lambda_unit = inv_sqrt(square(lambda_weight .* append_row(1, sigma_total)[lambda_sd])
      + square(lambda_least));
  vector[3] lambda = lambda_unit .* (lambda_standardized
      + 4 * (log1p_exp(5 * (lambda_standardized - 1.2))
      - log1p_exp(-5 * (lambda_standardized + 1.2))));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[9] tau_unit = sqrt(1 + square(tau_weight[1] .* append_row(1,
      lambda)[tau_loading[1]] .* append_row(1, sigma_total)[tau_sd[1]]));
  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[6] tau_root = log1p_exp(6 * tau_standardized[tau_gaps]) / 6;
  vector[9] tau_centred = tau_unit .* (tau_standardized[tau_middle]
      + to_vector(tau_sums * to_matrix(tau_root .* square(tau_root), 2, 3)));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[1] tau_2_unit = sqrt(1 + square(tau_2_weight[1] .* append_row(1,
      lambda)[tau_2_loading[1]] .* append_row(1, sigma_total)[tau_2_sd[1]]));
  vector[1] tau_2_centred = tau_2_unit .* tau_2_standardized;

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real f_shift = mean_z * beta[1];
  real ox1_shift = f_shift;
  real ox2_shift = f_shift * lambda[1] + mean_z * beta[2];
  real ox3_shift = f_shift * lambda[2];
  real ox4_shift = f_shift * lambda[3];
  vector[9] tau = tau_centred + append_row(append_row(rep_vector(ox1_shift, 3),
      rep_vector(ox2_shift, 3)), rep_vector(ox3_shift, 3));
  vector[1] tau_2 = tau_2_centred + [ox4_shift]';
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta ~ normal(0, beta_prior_sd);
  tau_centred ~ normal(0, tau_prior_sd);
  tau_2_centred ~ normal(0, tau_2_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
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

  matrix[1, 1] Sigma = diag_matrix(square(sigma));  // the implied covariance
  vector[1] mu = rep_vector(0, 1);  // the implied means
  // Slopes. Columns: z
  matrix[1, 1] Pi = [
      [beta[1]]];  // f

  // Let d be a row of the data, (1, z), and t the unknown terms: [1] f.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by its SD L
  // leaves independent standard normals, from_data * d + from_latent * t. So -2 * the log density
  // is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[1, 3] to_residual = append_col(append_col(-mu, -Pi), identity_matrix(1));
  real L = sqrt(Sigma[1, 1]);
  matrix[1, 3] whitened = to_residual / L;
  matrix[1, 2] from_data = whitened[, 1:2];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * log(L) - 0.5 * sum(square(from_data * root'));
  matrix[1, 1] from_latent = whitened[, 3:3];
  matrix[1, 1] W = crossprod(from_latent);
  matrix[2, 1] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  matrix[1, 1] V = inverse_spd(W[1:1, 1:1]);  // the latents' covariance given a row's data
  vector[N] f_centre = table * (to_score[, 1:1] * -V[, 1]);  // the mean of f given those data
  vector[N] score_f = table * to_score[, 1];

  // Integrate over f by adaptive quadrature, for all units at once: a weighted sum of the density
  // at nodes that lie where the unit's own data put f. log_term has the log of each term.
  matrix[N, Q] log_term;
  for (q in 1:Q) {
    vector[N] f = f_centre + sqrt(V[1, 1]) * f_node[, q];
    vector[N] ox2_predictor = lambda[1] * f + beta[2] * z;
    vector[N] ox3_predictor = lambda[2] * f;
    vector[N] ox4_predictor = lambda[3] * f;
    log_term[, q] = -0.5 * (f .* (2 * score_f + W[1, 1] * f))
        + ox1_given .* probit_log_p(padded(tau[1:3])[ox1_filled] - f,
        padded(tau[1:3])[2:][ox1_filled] - f)
        + probit_log_p(padded(tau[4:6])[ox2] - ox2_predictor,
        padded(tau[4:6])[2:][ox2] - ox2_predictor)
        + probit_log_p(padded(tau[7:9])[ox3] - ox3_predictor,
        padded(tau[7:9])[2:][ox3] - ox3_predictor)
        + probit_binary_log_p(ox4, ox4_predictor - tau_2[1]) + log_weight[q];
  }
  // log(sum(exp(log_term))) for each unit is peak + log(relative). Taking out the peak prevents
  // underflow.
  vector[N] peak = row_peaks(log_term);
  vector[N] relative = exp(log_term[, 1] - peak);
  for (q in 2:Q) {
    relative += exp(log_term[, q] - peak);
  }
  target += sum(peak + log(relative));
  target += log(sqrt(V[1, 1])) * N;  // the Jacobian of standardizing f
}
