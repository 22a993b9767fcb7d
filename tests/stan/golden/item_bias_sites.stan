// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   f ~ z
//   ox2 ~ z
//   f ~~ 0*ox2
// For each person, the discrete outcomes are replaced by normal pseudo-observations. Then all
// latent variables are integrated out exactly.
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
  int<lower=1> N;  // persons
  int<lower=2> Q_grid;  // nodes of a grid that all persons share
  matrix[N, 2] table;  // columns: 1, z
  real count;  // rows
  matrix[2, 2] root;  // root' * root is the cross-product of the rows of 1, z
  int<lower=1> f_cases;  // sets of persons with the same answers and like cavities
  array[N] int f_case;  // each person's
  vector[f_cases] f_count;  // the persons of each
  // the powers of z at each node, from 0 up; z^2 is a trifle larger, so that no variance is 0
  matrix[Q_grid, 3] f_powers;
  matrix[f_cases, Q_grid] f_log_cavity;  // the log of the cavity's density there times the spacing
  // the entry of that matrix that lies nearest to each case's posterior mean
  array[f_cases] int f_peak_at;
  vector[f_cases] f_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[f_cases] f_cavity_precision;
  int<lower=1> patterns_f_1;  // distinct values of ox1, ox3 and ox4
  array[f_cases] int pattern_f_1;  // that of each case
  int<lower=1> answers_f_1;  // possible answers, over all items
  matrix[patterns_f_1, answers_f_1] chosen_f_1;  // 1 for the answers given
  array[answers_f_1] int item_f_1;  // the item of each answer
  array[answers_f_1] int below_f_1;  // the threshold below it
  array[answers_f_1] int above_f_1;  // the threshold above it
  int<lower=1> patterns_f_2;  // distinct values of ox2 and z
  array[f_cases] int pattern_f_2;  // that of each case
  vector[patterns_f_2] z_f_2;
  array[patterns_f_2] int ox2_f_2;  // its category, counted from 1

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
  vector[N] score_f = table * to_score[, 1];
  vector[N] f_centre = table * (to_score[, 1:1] * -V[, 1]);  // the mean of f given those data

  // One step of expectation propagation. A site is a set of outcomes that depend on one variable,
  // u = site_centre + site_scale * z. Its cavity, which is data, is a normal approximation to z
  // given everything else; times the outcomes' likelihood it is the tilted distribution. The
  // likelihood is replaced by the function exp(log scale + information * u - precision * u^2 / 2)
  // that would give the same mass, mean and variance.
  // The site of ox1, ox2, ox3 and ox4, where u is f
  vector[f_cases] f_precision;
  vector[f_cases] f_information;
  {
    real site_centre = mean(f_centre);
    real site_scale = sqrt(V[1, 1] + dot_self(f_centre - site_centre) / N);
    row_vector[Q_grid] f_grid = site_centre + site_scale * f_powers[, 2]';
    // The log probability of each answer to ox1, ox3, ox4, at each node. Multiplying it by `chosen`
    // sums those of a row's own answers.
    matrix[answers_f_1, Q_grid] log_p_f_1;
    {
      matrix[answers_f_1, Q_grid] predictor = ([1, lambda[2], lambda[3]]')[item_f_1] * f_grid;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      // all items' thresholds, end to end
      vector[9] cuts = padded([tau[1], tau[2], tau[3], tau[7], tau[8], tau[9], tau_2[1]]');
      vector[answers_f_1 * Q_grid] low_end =
          to_vector(rep_matrix(cuts[below_f_1], Q_grid) - predictor);
      vector[answers_f_1 * Q_grid] high_end =
          to_vector(rep_matrix(cuts[above_f_1], Q_grid) - predictor);
      log_p_f_1 = to_matrix(probit_log_p(low_end, high_end), answers_f_1, Q_grid);
    }
    matrix[patterns_f_1, Q_grid] log_likelihood_f_1 = chosen_f_1 * log_p_f_1;
    // The log probability of each row's answer to ox2, at each node
    matrix[patterns_f_2, Q_grid] log_p_f_2;
    for (q in 1:Q_grid) {
      vector[patterns_f_2] node_predictor = beta[2] * z_f_2 + f_grid[q] * lambda[1];
      log_p_f_2[, q] = probit_log_p(padded(tau[4:6])[ox2_f_2] - node_predictor,
          padded(tau[4:6])[2:][ox2_f_2] - node_predictor);
    }
    matrix[patterns_f_2, Q_grid] log_likelihood_f_2 = log_p_f_2;
    matrix[f_cases, Q_grid] site_log_term = log_likelihood_f_1[pattern_f_1]
        + log_likelihood_f_2[pattern_f_2] + f_log_cavity;
    // taken out, so that exp() can't underflow
    vector[f_cases] site_peak = to_vector(site_log_term)[f_peak_at];
    matrix[f_cases, 3] site_moments = exp(site_log_term - rep_matrix(site_peak, Q_grid)) * f_powers;
    vector[f_cases] tilted_mass = site_moments[, 1];
    vector[f_cases] tilted_mean = site_moments[, 2] ./ tilted_mass;
    vector[f_cases] tilted_variance = site_moments[, 3] ./ tilted_mass - square(tilted_mean);
    vector[f_cases] log_tilted_mass = log(tilted_mass) + site_peak;
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[f_cases] site_gain = inv(tilted_variance) - f_cavity_precision;
    vector[f_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[f_cases] tilted_precision = f_cavity_precision + z_precision;
    vector[f_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[f_cases] z_information = tilted_information - f_cavity_mean .* f_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    f_precision = z_precision * inv_square(site_scale);
    f_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(f_count, log_tilted_mass)
        + 0.5 * (dot_product(f_count, log(tilted_precision))
        - dot_product(f_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(f_count, z_information)
        + 0.5 * site_shift * dot_product(f_count, z_precision));
  }

  // Integrate exactly over f. In such a variable v, -2 * the log density is precision * v^2 + 2 * b
  // * v + the rest, where b is `linear` plus any `cross` coefficients times their variables. By
  // completing the square, the integral leaves log(precision) - b^2 / precision + the rest.
  vector[N] precision_f = W[1, 1] + f_precision[f_case];
  vector[N] linear_f = score_f - f_information[f_case];
  vector[N] ratio_f = linear_f ./ precision_f;
  target += -0.5 * (sum(log(precision_f)) - dot_product(linear_f, ratio_f));
}
