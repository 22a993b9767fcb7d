// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   g =~ NA*om1 + om2 + om3 + om4
//   f ~~ g
//   f ~~ 1*f; g ~~ 1*g
// The data fit equally well if f or g changes sign, with its loadings and slopes. Start all chains
// on one side, or reflect the draws afterwards, as semstan does.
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
  real count;  // rows
  matrix[1, 1] root;  // root' * root is the cross-product of the rows of 1
  int<lower=1> f_cases;  // sets of persons with the same answers and like cavities
  array[N] int f_case;  // each person's
  vector[f_cases] f_count;  // the persons of each
  // the powers of z at each node, from 0 up; z^2 is a trifle larger, so that no variance is 0
  matrix[Q_grid, 3] f_powers;
  matrix[f_cases, Q_grid] f_cavity;  // the cavity's density there, times the spacing
  vector[f_cases] f_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[f_cases] f_cavity_precision;
  int<lower=1> patterns_f_1;  // distinct values of ox1 and ox2
  array[f_cases] int pattern_f_1;  // that of each case
  int<lower=1> answers_f_1;  // possible answers, over all items
  matrix[patterns_f_1, answers_f_1] chosen_f_1;  // 1 for the answers given
  array[answers_f_1] int item_f_1;  // the item of each answer
  array[answers_f_1] int below_f_1;  // the threshold below it
  array[answers_f_1] int above_f_1;  // the threshold above it
  int<lower=1> patterns_f_2;  // distinct values of ox3 and ox4
  array[f_cases] int pattern_f_2;  // that of each case
  int<lower=1> answers_f_2;  // possible answers, over all items
  matrix[patterns_f_2, answers_f_2] chosen_f_2;  // 1 for the answers given
  array[answers_f_2] int item_f_2;  // the item of each answer
  array[answers_f_2] int below_f_2;  // the threshold below it
  array[answers_f_2] int above_f_2;  // the threshold above it
  int<lower=1> g_cases;  // sets of persons with the same answers and like cavities
  array[N] int g_case;  // each person's
  vector[g_cases] g_count;  // the persons of each
  // the powers of z at each node, from 0 up; z^2 is a trifle larger, so that no variance is 0
  matrix[Q_grid, 3] g_powers;
  matrix[g_cases, Q_grid] g_cavity;  // the cavity's density there, times the spacing
  vector[g_cases] g_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[g_cases] g_cavity_precision;
  int<lower=1> patterns_g_1;  // distinct values of om1 and om2
  array[g_cases] int pattern_g_1;  // that of each case
  int<lower=1> answers_g_1;  // possible answers, over all items
  matrix[patterns_g_1, answers_g_1] chosen_g_1;  // 1 for the answers given
  array[answers_g_1] int item_g_1;  // the item of each answer
  array[answers_g_1] int below_g_1;  // the threshold below it
  array[answers_g_1] int above_g_1;  // the threshold above it
  int<lower=1> patterns_g_2;  // distinct values of om3 and om4
  array[g_cases] int pattern_g_2;  // that of each case
  int<lower=1> answers_g_2;  // possible answers, over all items
  matrix[patterns_g_2, answers_g_2] chosen_g_2;  // 1 for the answers given
  array[answers_g_2] int item_g_2;  // the item of each answer
  array[answers_g_2] int below_g_2;  // the threshold below it
  array[answers_g_2] int above_g_2;  // the threshold above it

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

  // Let d be a row of the data, (1), and t the unknown terms: [1] f, [2] g.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
  // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[2, 3] to_residual = append_col(-mu, identity_matrix(2));
  matrix[2, 2] L = cholesky_decompose(Sigma);
  matrix[2, 3] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[2, 1] from_data = whitened[, 1:1];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[2, 2] from_latent = whitened[, 2:3];
  matrix[2, 2] W = crossprod(from_latent);
  matrix[1, 2] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  matrix[2, 2] V = inverse_spd(W[1:2, 1:2]);  // the latents' covariance given a row's data
  real score_f = to_score[1, 1];
  real score_g = to_score[1, 2];
  real f_centre = to_score[1, 1:2] * -V[, 1];
  real g_centre = to_score[1, 1:2] * -V[, 2];

  // One step of expectation propagation. A site is a set of outcomes that depend on one variable,
  // u = site_centre + site_scale * z. Its cavity, which is data, is a normal approximation to z
  // given everything else; times the outcomes' likelihood it is the tilted distribution. The
  // likelihood is replaced by the function exp(log scale + information * u - precision * u^2 / 2)
  // that would give the same mass, mean and variance.
  // The site of ox1, ox2, ox3 and ox4, where u is f
  vector[f_cases] f_precision;
  vector[f_cases] f_information;
  {
    real site_centre = f_centre;
    real site_scale = sqrt(V[1, 1]);
    row_vector[Q_grid] f_grid = site_centre + site_scale * f_powers[, 2]';
    // The log probability of each answer to ox1, ox2, at each node. Multiplying it by `chosen` sums
    // those of a row's own answers.
    matrix[answers_f_1, Q_grid] log_p_f_1;
    {
      matrix[answers_f_1, Q_grid] predictor = lambda[1:2][item_f_1] * f_grid;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      vector[8] cuts = padded(tau[1:6]);  // all items' thresholds, end to end
      vector[answers_f_1 * Q_grid] low_end =
          to_vector(rep_matrix(cuts[below_f_1], Q_grid) - predictor);
      vector[answers_f_1 * Q_grid] high_end =
          to_vector(rep_matrix(cuts[above_f_1], Q_grid) - predictor);
      log_p_f_1 = to_matrix(probit_log_p(low_end, high_end), answers_f_1, Q_grid);
    }
    matrix[patterns_f_1, Q_grid] likelihood_f_1 = exp(chosen_f_1 * log_p_f_1);
    // The log probability of each answer to ox3, ox4, at each node. Multiplying it by `chosen` sums
    // those of a row's own answers.
    matrix[answers_f_2, Q_grid] log_p_f_2;
    {
      matrix[answers_f_2, Q_grid] predictor = lambda[3:4][item_f_2] * f_grid;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      // all items' thresholds, end to end
      vector[6] cuts = padded([tau[7], tau[8], tau[9], tau_2[1]]');
      vector[answers_f_2 * Q_grid] low_end =
          to_vector(rep_matrix(cuts[below_f_2], Q_grid) - predictor);
      vector[answers_f_2 * Q_grid] high_end =
          to_vector(rep_matrix(cuts[above_f_2], Q_grid) - predictor);
      log_p_f_2 = to_matrix(probit_log_p(low_end, high_end), answers_f_2, Q_grid);
    }
    matrix[patterns_f_2, Q_grid] likelihood_f_2 = exp(chosen_f_2 * log_p_f_2);
    matrix[f_cases, 3] site_moments =
        (likelihood_f_1[pattern_f_1] .* likelihood_f_2[pattern_f_2] .* f_cavity) * f_powers;
    vector[f_cases] tilted_mass = site_moments[, 1];
    vector[f_cases] tilted_mean = site_moments[, 2] ./ tilted_mass;
    vector[f_cases] tilted_variance = site_moments[, 3] ./ tilted_mass - square(tilted_mean);
    vector[f_cases] log_tilted_mass = log(tilted_mass);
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

  // The site of om1, om2, om3 and om4, where u is g
  vector[g_cases] g_precision;
  vector[g_cases] g_information;
  {
    real site_centre = g_centre;
    real site_scale = sqrt(V[2, 2]);
    row_vector[Q_grid] g_grid = site_centre + site_scale * g_powers[, 2]';
    // The log probability of each answer to om1, om2, at each node. Multiplying it by `chosen` sums
    // those of a row's own answers.
    matrix[answers_g_1, Q_grid] log_p_g_1;
    {
      matrix[answers_g_1, Q_grid] predictor = lambda[5:6][item_g_1] * g_grid;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      vector[8] cuts = padded(tau[10:15]);  // all items' thresholds, end to end
      vector[answers_g_1 * Q_grid] low_end =
          to_vector(rep_matrix(cuts[below_g_1], Q_grid) - predictor);
      vector[answers_g_1 * Q_grid] high_end =
          to_vector(rep_matrix(cuts[above_g_1], Q_grid) - predictor);
      log_p_g_1 = to_matrix(probit_log_p(low_end, high_end), answers_g_1, Q_grid);
    }
    matrix[patterns_g_1, Q_grid] likelihood_g_1 = exp(chosen_g_1 * log_p_g_1);
    // The log probability of each answer to om3, om4, at each node. Multiplying it by `chosen` sums
    // those of a row's own answers.
    matrix[answers_g_2, Q_grid] log_p_g_2;
    {
      matrix[answers_g_2, Q_grid] predictor = lambda[7:8][item_g_2] * g_grid;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      // all items' thresholds, end to end
      vector[6] cuts = padded([tau[16], tau[17], tau[18], tau_2[2]]');
      vector[answers_g_2 * Q_grid] low_end =
          to_vector(rep_matrix(cuts[below_g_2], Q_grid) - predictor);
      vector[answers_g_2 * Q_grid] high_end =
          to_vector(rep_matrix(cuts[above_g_2], Q_grid) - predictor);
      log_p_g_2 = to_matrix(probit_log_p(low_end, high_end), answers_g_2, Q_grid);
    }
    matrix[patterns_g_2, Q_grid] likelihood_g_2 = exp(chosen_g_2 * log_p_g_2);
    matrix[g_cases, 3] site_moments =
        (likelihood_g_1[pattern_g_1] .* likelihood_g_2[pattern_g_2] .* g_cavity) * g_powers;
    vector[g_cases] tilted_mass = site_moments[, 1];
    vector[g_cases] tilted_mean = site_moments[, 2] ./ tilted_mass;
    vector[g_cases] tilted_variance = site_moments[, 3] ./ tilted_mass - square(tilted_mean);
    vector[g_cases] log_tilted_mass = log(tilted_mass);
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[g_cases] site_gain = inv(tilted_variance) - g_cavity_precision;
    vector[g_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[g_cases] tilted_precision = g_cavity_precision + z_precision;
    vector[g_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[g_cases] z_information = tilted_information - g_cavity_mean .* g_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    g_precision = z_precision * inv_square(site_scale);
    g_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(g_count, log_tilted_mass)
        + 0.5 * (dot_product(g_count, log(tilted_precision))
        - dot_product(g_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(g_count, z_information)
        + 0.5 * site_shift * dot_product(g_count, z_precision));
  }

  // Integrate exactly over f and g, one after the other. In such a variable v, -2 * the log density
  // is precision * v^2 + 2 * b * v + the rest, where b is `linear` plus any `cross` coefficients
  // times their variables. By completing the square, the integral leaves log(precision) - b^2 /
  // precision + the rest.
  vector[N] precision_f = W[1, 1] + f_precision[f_case];
  vector[N] linear_f = score_f - f_information[f_case];
  vector[N] ratio_f = linear_f ./ precision_f;
  vector[N] ratio_f_g = rep_vector(W[1, 2], N) ./ precision_f;
  vector[N] precision_g = W[2, 2] + g_precision[g_case] - W[1, 2] * ratio_f_g;
  vector[N] linear_g = score_g - g_information[g_case] - W[1, 2] * ratio_f;
  vector[N] ratio_g = linear_g ./ precision_g;
  target += -0.5 * (sum(log(precision_f)) + sum(log(precision_g)) - dot_product(linear_f, ratio_f)
      - dot_product(linear_g, ratio_g));
}
