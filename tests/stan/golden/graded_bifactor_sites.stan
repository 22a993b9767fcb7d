// Written by semstan for this model:
//   f =~ NA*ox1 + ox2 + ox3 + ox4
//   g =~ NA*om1 + om2 + om3 + om4
//   all =~ NA*ox1 + ox2 + ox3 + ox4 + om1 + om2 + om3 + om4 + ok1 + ok2
//   f ~~ 0*g + 0*all
//   g ~~ 0*all
//   f ~~ 1*f; g ~~ 1*g; all ~~ 1*all
// The data fit equally well if f, g or all changes sign, with its loadings and slopes. Start all
// chains on one side, or reflect the draws afterwards, as semstan does.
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
  int<lower=1> all_cases;  // sets of persons with the same answers and like cavities
  array[N] int all_case;  // each person's
  vector[all_cases] all_count;  // the persons of each
  // the powers of z at each node, from 0 up; z^2 is a trifle larger, so that no variance is 0
  matrix[Q_grid, 5] all_powers;
  matrix[all_cases, Q_grid] all_cavity;  // the cavity's density there, times the spacing
  vector[all_cases] all_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[all_cases] all_cavity_precision;
  int<lower=1> patterns_all;  // distinct values of ok1 and ok2
  array[all_cases] int pattern_all;  // that of each case
  int<lower=1> answers_all;  // possible answers, over all items
  matrix[patterns_all, answers_all] chosen_all;  // 1 for the answers given
  array[answers_all] int item_all;  // the item of each answer
  array[answers_all] int below_all;  // the threshold below it
  array[answers_all] int above_all;  // the threshold above it
  int<lower=1> ox1_cases;  // sets of persons with the same answers and like cavities
  array[N] int ox1_case;  // each person's
  vector[ox1_cases] ox1_count;  // the persons of each
  // the padded threshold below each one's answer; without an answer, the first
  array[ox1_cases] int ox1_below;
  array[ox1_cases] int ox1_above;  // the one above it, or the last
  vector[ox1_cases] ox1_cavity_variance;
  vector[ox1_cases] ox1_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[ox1_cases] ox1_cavity_precision;
  int<lower=1> ox2_cases;  // sets of persons with the same answers and like cavities
  array[N] int ox2_case;  // each person's
  vector[ox2_cases] ox2_count;  // the persons of each
  // the padded threshold below each one's answer; without an answer, the first
  array[ox2_cases] int ox2_below;
  array[ox2_cases] int ox2_above;  // the one above it, or the last
  vector[ox2_cases] ox2_cavity_variance;
  vector[ox2_cases] ox2_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[ox2_cases] ox2_cavity_precision;
  int<lower=1> ox3_cases;  // sets of persons with the same answers and like cavities
  array[N] int ox3_case;  // each person's
  vector[ox3_cases] ox3_count;  // the persons of each
  // the padded threshold below each one's answer; without an answer, the first
  array[ox3_cases] int ox3_below;
  array[ox3_cases] int ox3_above;  // the one above it, or the last
  vector[ox3_cases] ox3_cavity_variance;
  vector[ox3_cases] ox3_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[ox3_cases] ox3_cavity_precision;
  int<lower=1> ox4_cases;  // sets of persons with the same answers and like cavities
  array[N] int ox4_case;  // each person's
  vector[ox4_cases] ox4_count;  // the persons of each
  // the padded threshold below each one's answer; without an answer, the first
  array[ox4_cases] int ox4_below;
  array[ox4_cases] int ox4_above;  // the one above it, or the last
  vector[ox4_cases] ox4_cavity_variance;
  vector[ox4_cases] ox4_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[ox4_cases] ox4_cavity_precision;
  int<lower=1> om1_cases;  // sets of persons with the same answers and like cavities
  array[N] int om1_case;  // each person's
  vector[om1_cases] om1_count;  // the persons of each
  // the padded threshold below each one's answer; without an answer, the first
  array[om1_cases] int om1_below;
  array[om1_cases] int om1_above;  // the one above it, or the last
  vector[om1_cases] om1_cavity_variance;
  vector[om1_cases] om1_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[om1_cases] om1_cavity_precision;
  int<lower=1> om2_cases;  // sets of persons with the same answers and like cavities
  array[N] int om2_case;  // each person's
  vector[om2_cases] om2_count;  // the persons of each
  // the padded threshold below each one's answer; without an answer, the first
  array[om2_cases] int om2_below;
  array[om2_cases] int om2_above;  // the one above it, or the last
  vector[om2_cases] om2_cavity_variance;
  vector[om2_cases] om2_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[om2_cases] om2_cavity_precision;
  int<lower=1> om3_cases;  // sets of persons with the same answers and like cavities
  array[N] int om3_case;  // each person's
  vector[om3_cases] om3_count;  // the persons of each
  // the padded threshold below each one's answer; without an answer, the first
  array[om3_cases] int om3_below;
  array[om3_cases] int om3_above;  // the one above it, or the last
  vector[om3_cases] om3_cavity_variance;
  vector[om3_cases] om3_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[om3_cases] om3_cavity_precision;
  int<lower=1> om4_cases;  // sets of persons with the same answers and like cavities
  array[N] int om4_case;  // each person's
  vector[om4_cases] om4_count;  // the persons of each
  // the padded threshold below each one's answer; without an answer, the first
  array[om4_cases] int om4_below;
  array[om4_cases] int om4_above;  // the one above it, or the last
  vector[om4_cases] om4_cavity_variance;
  vector[om4_cases] om4_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[om4_cases] om4_cavity_precision;
  int<lower=1> stack_size;  // the persons times the sites with several latents
  // where each one's result stands when those of these sites lie end to end
  array[stack_size] int stack_case;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[18] lambda_prior_sd;
  vector[24] tau_prior_sd;
  vector[2] tau_2_prior_sd;
  vector<lower=0>[18] lambda_weight;  // the factor's fixed or typical SD, over the noise's
  array[2] vector[24] tau_weight;  // the slopes of each one's item, as far as they are fixed
  array[2, 24] int tau_loading;  // which free loading multiplies that; the first is none
  array[24] int tau_middle;  // where the middle threshold of each one's item stands
  array[16] int tau_gaps;  // where the others stand
  matrix[3, 2] tau_sums;  // adds up an item's gaps, outwards from its middle
  array[2] vector[2] tau_2_weight;  // the slopes of each one's item, as far as they are fixed
  array[2, 2] int tau_2_loading;  // which free loading multiplies that; the first is none
}
parameters {
  // Loadings, standardized: [1] f =~ ox1, [2] f =~ ox2, [3] f =~ ox3, [4] f =~ ox4, [5] g =~ om1,
  // [6] g =~ om2, [7] g =~ om3, [8] g =~ om4, [9] all =~ ox1, [10] all =~ ox2, [11] all =~ ox3,
  // [12] all =~ ox4, [13] all =~ om1, [14] all =~ om2, [15] all =~ om3, [16] all =~ om4,
  // [17] all =~ ok1, [18] all =~ ok2
  vector[18] lambda_standardized;
  // Thresholds, standardized: [1] ox1 | t1, [2] ox1 | t2, [3] ox1 | t3, [4] ox2 | t1, [5] ox2 | t2,
  // [6] ox2 | t3, [7] ox3 | t1, [8] ox3 | t2, [9] ox3 | t3, [10] om1 | t1, [11] om1 | t2,
  // [12] om1 | t3, [13] om2 | t1, [14] om2 | t2, [15] om2 | t3, [16] om3 | t1, [17] om3 | t2,
  // [18] om3 | t3, [19] ok1 | t1, [20] ok1 | t2, [21] ok1 | t3, [22] ok2 | t1, [23] ok2 | t2,
  // [24] ok2 | t3
  vector[24] tau_standardized;
  vector[2] tau_2_standardized;  // Thresholds, standardized: [1] ox4 | t1, [2] om4 | t1
}
transformed parameters {
  // An ordinal item's loading is sampled about as its standardized value. Near 1 the loading grows
  // steeply, and then in a straight line, which keeps its prior's tail normal.
  vector[18] lambda = (lambda_standardized
      + 4 * (log1p_exp(5 * (lambda_standardized - 1.2))
      - log1p_exp(-5 * (lambda_standardized + 1.2)))) ./ lambda_weight;

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[24] tau_unit = sqrt(1 + square(tau_weight[1] .* append_row(1, lambda)[tau_loading[1]])
      + square(tau_weight[2] .* append_row(1, lambda)[tau_loading[2]]));
  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[16] tau_root = log1p_exp(6 * tau_standardized[tau_gaps]) / 6;
  vector[24] tau = tau_unit .* (tau_standardized[tau_middle]
      + to_vector(tau_sums * to_matrix(tau_root .* square(tau_root), 2, 8)));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[2] tau_2_unit = sqrt(1 + square(tau_2_weight[1] .* append_row(1, lambda)[tau_2_loading[1]])
      + square(tau_2_weight[2] .* append_row(1, lambda)[tau_2_loading[2]]));
  vector[2] tau_2 = tau_2_unit .* tau_2_standardized;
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
  // the Jacobian of tau's gaps
  target += sum(2 * log(tau_root) + log_inv_logit(6 * tau_standardized[tau_gaps]));
  target += sum(log(tau_2_unit));  // the Jacobian of tau_2's scale

  matrix[3, 3] Sigma = diag_matrix(square(rep_vector(1, 3)));  // the implied covariance
  vector[3] mu = rep_vector(0, 3);  // the implied means

  // Let d be a row of the data, (1), and t the unknown terms: [1] all, [2] f, [3] g.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
  // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[3, 4] to_residual = append_col(-mu, identity_matrix(3));
  matrix[3, 3] L = cholesky_decompose(Sigma);
  matrix[3, 4] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[3, 1] from_data = whitened[, 1:1];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[3, 3] from_latent = whitened[, 2:4];
  matrix[3, 3] W = crossprod(from_latent);
  matrix[1, 3] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  matrix[3, 3] V = inverse_spd(W[1:3, 1:3]);  // the latents' covariance given a row's data
  real score_all = to_score[1, 1];
  real score_f = to_score[1, 2];
  real score_g = to_score[1, 3];
  real all_centre = to_score[1, 1:3] * -V[, 1];
  real f_centre = to_score[1, 1:3] * -V[, 2];
  real g_centre = to_score[1, 1:3] * -V[, 3];

  // One step of expectation propagation. A site is a set of outcomes that depend on one variable,
  // u = site_centre + site_scale * z. Its cavity, which is data, is a normal approximation to z
  // given everything else; times the outcomes' likelihood it is the tilted distribution. The
  // likelihood is replaced by the function exp(log scale + information * u - precision * u^2 / 2)
  // that would give the same mass, mean and variance.
  // The site of ok1 and ok2, where u is all
  vector[all_cases] all_precision;
  vector[all_cases] all_information;
  vector[all_cases] all_tilted_mean;  // of u
  vector[all_cases] all_tilted_variance;
  vector[all_cases] all_cumulant;  // its third, over that variance cubed
  // a quarter of its fourth cumulant, over that variance to the fourth
  vector[all_cases] all_kurtosis;
  {
    real site_centre = all_centre;
    real site_scale = sqrt(V[1, 1]);
    row_vector[Q_grid] all_grid = site_centre + site_scale * all_powers[, 2]';
    // The log probability of each answer to ok1, ok2, at each node. Multiplying it by `chosen` sums
    // those of a row's own answers.
    matrix[answers_all, Q_grid] log_p_all;
    {
      matrix[answers_all, Q_grid] predictor = lambda[17:18][item_all] * all_grid;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      vector[8] cuts = padded(tau[19:24]);  // all items' thresholds, end to end
      vector[answers_all * Q_grid] low_end =
          to_vector(rep_matrix(cuts[below_all], Q_grid) - predictor);
      vector[answers_all * Q_grid] high_end =
          to_vector(rep_matrix(cuts[above_all], Q_grid) - predictor);
      log_p_all = to_matrix(probit_log_p(low_end, high_end), answers_all, Q_grid);
    }
    matrix[patterns_all, Q_grid] likelihood_all = exp(chosen_all * log_p_all);
    matrix[all_cases, 5] site_moments = (likelihood_all[pattern_all] .* all_cavity) * all_powers;
    vector[all_cases] tilted_mass = site_moments[, 1];
    vector[all_cases] tilted_mean = site_moments[, 2] ./ tilted_mass;
    vector[all_cases] tilted_variance = site_moments[, 3] ./ tilted_mass - square(tilted_mean);
    // its third cumulant
    vector[all_cases] tilted_third = site_moments[, 4] ./ tilted_mass
        - tilted_mean .* (3 * tilted_variance + square(tilted_mean));
    vector[all_cases] tilted_fourth = site_moments[, 5] ./ tilted_mass
        - 4 * tilted_mean .* tilted_third - 3 * square(tilted_variance + square(tilted_mean))
        + 2 * square(square(tilted_mean));
    vector[all_cases] log_tilted_mass = log(tilted_mass);
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[all_cases] site_gain = inv(tilted_variance) - all_cavity_precision;
    vector[all_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[all_cases] tilted_precision = all_cavity_precision + z_precision;
    vector[all_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[all_cases] z_information = tilted_information - all_cavity_mean .* all_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    all_precision = z_precision * inv_square(site_scale);
    all_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(all_count, log_tilted_mass)
        + 0.5 * (dot_product(all_count, log(tilted_precision))
        - dot_product(all_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(all_count, z_information)
        + 0.5 * site_shift * dot_product(all_count, z_precision));
    all_tilted_mean = site_centre + site_scale * tilted_mean;
    all_tilted_variance = square(site_scale) ./ tilted_precision;
    vector[all_cases] site_ratio = tilted_precision / site_scale;
    all_cumulant = tilted_third .* site_ratio .* square(site_ratio);
    all_kurtosis = 0.25 * tilted_fourth .* square(square(site_ratio));
  }

  // The site of ox1, where u is the sum of its terms in f and all
  vector[ox1_cases] ox1_precision;
  vector[ox1_cases] ox1_information;
  vector[ox1_cases] ox1_tilted_mean;  // of u
  vector[ox1_cases] ox1_tilted_variance;
  vector[ox1_cases] ox1_cumulant;  // its third, over that variance cubed
  // a quarter of its fourth cumulant, over that variance to the fourth
  vector[ox1_cases] ox1_kurtosis;
  {
    real site_centre = f_centre * lambda[1] + all_centre * lambda[9];
    real site_scale = sqrt(V[2, 2] * square(lambda[1]) + 2 * V[1, 2] * lambda[1] * lambda[9]
        + V[1, 1] * square(lambda[9]));
    // Under the cavity the latent response is normal, and the answer truncates it to between two
    // limits, here in SDs.
    real site_slope = site_scale;  // of the linear predictor on z
    // of z and the latent response
    vector[ox1_cases] site_covariance = site_slope * ox1_cavity_variance;
    vector[ox1_cases] response_mean = site_slope * ox1_cavity_mean;
    vector[ox1_cases] response_sd = sqrt(site_slope * site_covariance + 1);
    vector[5] site_cuts = padded(tau[1:3]) - (site_centre);
    vector[ox1_cases] site_low = (site_cuts[ox1_below] - response_mean) ./ response_sd;
    vector[ox1_cases] site_high = (site_cuts[ox1_above] - response_mean) ./ response_sd;
    vector[ox1_cases] log_tilted_mass = probit_log_p(site_low, site_high);
    // The truncated density at each limit, from which its mean and variance follow
    vector[ox1_cases] log_divisor = log_tilted_mass + 0.5 * log(2 * pi());
    vector[ox1_cases] at_low = exp(-0.5 * square(site_low) - log_divisor);
    vector[ox1_cases] at_high = exp(-0.5 * square(site_high) - log_divisor);
    vector[ox1_cases] truncated_mean = at_low - at_high;
    // of z on the standardized latent response
    vector[ox1_cases] site_gradient = site_covariance ./ response_sd;
    vector[ox1_cases] tilted_mean = ox1_cavity_mean + site_gradient .* truncated_mean;
    // of its mean square over 1
    vector[ox1_cases] truncated_excess = site_low .* at_low - site_high .* at_high;
    // which keeps the precision finite
    vector[ox1_cases] tilted_variance = ox1_cavity_variance
        + square(site_gradient) .* (truncated_excess - square(truncated_mean)) + 1e-8;
    vector[ox1_cases] tilted_third =
        site_gradient .* square(site_gradient) .* (square(site_low) .* at_low
        - square(site_high) .* at_high
        + truncated_mean .* (2 * square(truncated_mean) - 3 * truncated_excess - 1));
    vector[ox1_cases] from_low = site_low - truncated_mean;
    vector[ox1_cases] from_high = site_high - truncated_mean;
    vector[ox1_cases] truncated_variance = 1 + truncated_excess - square(truncated_mean);
    vector[ox1_cases] tilted_fourth =
        square(square(site_gradient)) .* (from_low .* square(from_low) .* at_low
        - from_high .* square(from_high) .* at_high
        + 3 * truncated_variance .* (1 - truncated_variance))
        - site_gradient .* truncated_mean .* tilted_third;
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[ox1_cases] site_gain = inv(tilted_variance) - ox1_cavity_precision;
    vector[ox1_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[ox1_cases] tilted_precision = ox1_cavity_precision + z_precision;
    vector[ox1_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[ox1_cases] z_information = tilted_information - ox1_cavity_mean .* ox1_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    ox1_precision = z_precision * inv_square(site_scale);
    ox1_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(ox1_count, log_tilted_mass)
        + 0.5 * (dot_product(ox1_count, log(tilted_precision))
        - dot_product(ox1_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(ox1_count, z_information)
        + 0.5 * site_shift * dot_product(ox1_count, z_precision));
    ox1_tilted_mean = site_centre + site_scale * tilted_mean;
    ox1_tilted_variance = square(site_scale) ./ tilted_precision;
    vector[ox1_cases] site_ratio = tilted_precision / site_scale;
    ox1_cumulant = tilted_third .* site_ratio .* square(site_ratio);
    ox1_kurtosis = 0.25 * tilted_fourth .* square(square(site_ratio));
  }

  // The site of ox2, where u is the sum of its terms in f and all
  vector[ox2_cases] ox2_precision;
  vector[ox2_cases] ox2_information;
  vector[ox2_cases] ox2_tilted_mean;  // of u
  vector[ox2_cases] ox2_tilted_variance;
  vector[ox2_cases] ox2_cumulant;  // its third, over that variance cubed
  // a quarter of its fourth cumulant, over that variance to the fourth
  vector[ox2_cases] ox2_kurtosis;
  {
    real site_centre = f_centre * lambda[2] + all_centre * lambda[10];
    real site_scale = sqrt(V[2, 2] * square(lambda[2]) + 2 * V[1, 2] * lambda[10] * lambda[2]
        + V[1, 1] * square(lambda[10]));
    // Under the cavity the latent response is normal, and the answer truncates it to between two
    // limits, here in SDs.
    real site_slope = site_scale;  // of the linear predictor on z
    // of z and the latent response
    vector[ox2_cases] site_covariance = site_slope * ox2_cavity_variance;
    vector[ox2_cases] response_mean = site_slope * ox2_cavity_mean;
    vector[ox2_cases] response_sd = sqrt(site_slope * site_covariance + 1);
    vector[5] site_cuts = padded(tau[4:6]) - (site_centre);
    vector[ox2_cases] site_low = (site_cuts[ox2_below] - response_mean) ./ response_sd;
    vector[ox2_cases] site_high = (site_cuts[ox2_above] - response_mean) ./ response_sd;
    vector[ox2_cases] log_tilted_mass = probit_log_p(site_low, site_high);
    // The truncated density at each limit, from which its mean and variance follow
    vector[ox2_cases] log_divisor = log_tilted_mass + 0.5 * log(2 * pi());
    vector[ox2_cases] at_low = exp(-0.5 * square(site_low) - log_divisor);
    vector[ox2_cases] at_high = exp(-0.5 * square(site_high) - log_divisor);
    vector[ox2_cases] truncated_mean = at_low - at_high;
    // of z on the standardized latent response
    vector[ox2_cases] site_gradient = site_covariance ./ response_sd;
    vector[ox2_cases] tilted_mean = ox2_cavity_mean + site_gradient .* truncated_mean;
    // of its mean square over 1
    vector[ox2_cases] truncated_excess = site_low .* at_low - site_high .* at_high;
    // which keeps the precision finite
    vector[ox2_cases] tilted_variance = ox2_cavity_variance
        + square(site_gradient) .* (truncated_excess - square(truncated_mean)) + 1e-8;
    vector[ox2_cases] tilted_third =
        site_gradient .* square(site_gradient) .* (square(site_low) .* at_low
        - square(site_high) .* at_high
        + truncated_mean .* (2 * square(truncated_mean) - 3 * truncated_excess - 1));
    vector[ox2_cases] from_low = site_low - truncated_mean;
    vector[ox2_cases] from_high = site_high - truncated_mean;
    vector[ox2_cases] truncated_variance = 1 + truncated_excess - square(truncated_mean);
    vector[ox2_cases] tilted_fourth =
        square(square(site_gradient)) .* (from_low .* square(from_low) .* at_low
        - from_high .* square(from_high) .* at_high
        + 3 * truncated_variance .* (1 - truncated_variance))
        - site_gradient .* truncated_mean .* tilted_third;
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[ox2_cases] site_gain = inv(tilted_variance) - ox2_cavity_precision;
    vector[ox2_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[ox2_cases] tilted_precision = ox2_cavity_precision + z_precision;
    vector[ox2_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[ox2_cases] z_information = tilted_information - ox2_cavity_mean .* ox2_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    ox2_precision = z_precision * inv_square(site_scale);
    ox2_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(ox2_count, log_tilted_mass)
        + 0.5 * (dot_product(ox2_count, log(tilted_precision))
        - dot_product(ox2_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(ox2_count, z_information)
        + 0.5 * site_shift * dot_product(ox2_count, z_precision));
    ox2_tilted_mean = site_centre + site_scale * tilted_mean;
    ox2_tilted_variance = square(site_scale) ./ tilted_precision;
    vector[ox2_cases] site_ratio = tilted_precision / site_scale;
    ox2_cumulant = tilted_third .* site_ratio .* square(site_ratio);
    ox2_kurtosis = 0.25 * tilted_fourth .* square(square(site_ratio));
  }

  // The site of ox3, where u is the sum of its terms in f and all
  vector[ox3_cases] ox3_precision;
  vector[ox3_cases] ox3_information;
  vector[ox3_cases] ox3_tilted_mean;  // of u
  vector[ox3_cases] ox3_tilted_variance;
  vector[ox3_cases] ox3_cumulant;  // its third, over that variance cubed
  // a quarter of its fourth cumulant, over that variance to the fourth
  vector[ox3_cases] ox3_kurtosis;
  {
    real site_centre = f_centre * lambda[3] + all_centre * lambda[11];
    real site_scale = sqrt(V[2, 2] * square(lambda[3]) + 2 * V[1, 2] * lambda[11] * lambda[3]
        + V[1, 1] * square(lambda[11]));
    // Under the cavity the latent response is normal, and the answer truncates it to between two
    // limits, here in SDs.
    real site_slope = site_scale;  // of the linear predictor on z
    // of z and the latent response
    vector[ox3_cases] site_covariance = site_slope * ox3_cavity_variance;
    vector[ox3_cases] response_mean = site_slope * ox3_cavity_mean;
    vector[ox3_cases] response_sd = sqrt(site_slope * site_covariance + 1);
    vector[5] site_cuts = padded(tau[7:9]) - (site_centre);
    vector[ox3_cases] site_low = (site_cuts[ox3_below] - response_mean) ./ response_sd;
    vector[ox3_cases] site_high = (site_cuts[ox3_above] - response_mean) ./ response_sd;
    vector[ox3_cases] log_tilted_mass = probit_log_p(site_low, site_high);
    // The truncated density at each limit, from which its mean and variance follow
    vector[ox3_cases] log_divisor = log_tilted_mass + 0.5 * log(2 * pi());
    vector[ox3_cases] at_low = exp(-0.5 * square(site_low) - log_divisor);
    vector[ox3_cases] at_high = exp(-0.5 * square(site_high) - log_divisor);
    vector[ox3_cases] truncated_mean = at_low - at_high;
    // of z on the standardized latent response
    vector[ox3_cases] site_gradient = site_covariance ./ response_sd;
    vector[ox3_cases] tilted_mean = ox3_cavity_mean + site_gradient .* truncated_mean;
    // of its mean square over 1
    vector[ox3_cases] truncated_excess = site_low .* at_low - site_high .* at_high;
    // which keeps the precision finite
    vector[ox3_cases] tilted_variance = ox3_cavity_variance
        + square(site_gradient) .* (truncated_excess - square(truncated_mean)) + 1e-8;
    vector[ox3_cases] tilted_third =
        site_gradient .* square(site_gradient) .* (square(site_low) .* at_low
        - square(site_high) .* at_high
        + truncated_mean .* (2 * square(truncated_mean) - 3 * truncated_excess - 1));
    vector[ox3_cases] from_low = site_low - truncated_mean;
    vector[ox3_cases] from_high = site_high - truncated_mean;
    vector[ox3_cases] truncated_variance = 1 + truncated_excess - square(truncated_mean);
    vector[ox3_cases] tilted_fourth =
        square(square(site_gradient)) .* (from_low .* square(from_low) .* at_low
        - from_high .* square(from_high) .* at_high
        + 3 * truncated_variance .* (1 - truncated_variance))
        - site_gradient .* truncated_mean .* tilted_third;
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[ox3_cases] site_gain = inv(tilted_variance) - ox3_cavity_precision;
    vector[ox3_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[ox3_cases] tilted_precision = ox3_cavity_precision + z_precision;
    vector[ox3_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[ox3_cases] z_information = tilted_information - ox3_cavity_mean .* ox3_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    ox3_precision = z_precision * inv_square(site_scale);
    ox3_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(ox3_count, log_tilted_mass)
        + 0.5 * (dot_product(ox3_count, log(tilted_precision))
        - dot_product(ox3_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(ox3_count, z_information)
        + 0.5 * site_shift * dot_product(ox3_count, z_precision));
    ox3_tilted_mean = site_centre + site_scale * tilted_mean;
    ox3_tilted_variance = square(site_scale) ./ tilted_precision;
    vector[ox3_cases] site_ratio = tilted_precision / site_scale;
    ox3_cumulant = tilted_third .* site_ratio .* square(site_ratio);
    ox3_kurtosis = 0.25 * tilted_fourth .* square(square(site_ratio));
  }

  // The site of ox4, where u is the sum of its terms in f and all
  vector[ox4_cases] ox4_precision;
  vector[ox4_cases] ox4_information;
  vector[ox4_cases] ox4_tilted_mean;  // of u
  vector[ox4_cases] ox4_tilted_variance;
  vector[ox4_cases] ox4_cumulant;  // its third, over that variance cubed
  // a quarter of its fourth cumulant, over that variance to the fourth
  vector[ox4_cases] ox4_kurtosis;
  {
    real site_centre = f_centre * lambda[4] + all_centre * lambda[12];
    real site_scale = sqrt(V[2, 2] * square(lambda[4]) + 2 * V[1, 2] * lambda[12] * lambda[4]
        + V[1, 1] * square(lambda[12]));
    // Under the cavity the latent response is normal, and the answer truncates it to between two
    // limits, here in SDs.
    real site_slope = site_scale;  // of the linear predictor on z
    // of z and the latent response
    vector[ox4_cases] site_covariance = site_slope * ox4_cavity_variance;
    vector[ox4_cases] response_mean = site_slope * ox4_cavity_mean;
    vector[ox4_cases] response_sd = sqrt(site_slope * site_covariance + 1);
    vector[3] site_cuts = padded(tau_2[1:1]) - (site_centre);
    vector[ox4_cases] site_low = (site_cuts[ox4_below] - response_mean) ./ response_sd;
    vector[ox4_cases] site_high = (site_cuts[ox4_above] - response_mean) ./ response_sd;
    vector[ox4_cases] log_tilted_mass = probit_log_p(site_low, site_high);
    // The truncated density at each limit, from which its mean and variance follow
    vector[ox4_cases] log_divisor = log_tilted_mass + 0.5 * log(2 * pi());
    vector[ox4_cases] at_low = exp(-0.5 * square(site_low) - log_divisor);
    vector[ox4_cases] at_high = exp(-0.5 * square(site_high) - log_divisor);
    vector[ox4_cases] truncated_mean = at_low - at_high;
    // of z on the standardized latent response
    vector[ox4_cases] site_gradient = site_covariance ./ response_sd;
    vector[ox4_cases] tilted_mean = ox4_cavity_mean + site_gradient .* truncated_mean;
    // of its mean square over 1
    vector[ox4_cases] truncated_excess = site_low .* at_low - site_high .* at_high;
    // which keeps the precision finite
    vector[ox4_cases] tilted_variance = ox4_cavity_variance
        + square(site_gradient) .* (truncated_excess - square(truncated_mean)) + 1e-8;
    vector[ox4_cases] tilted_third =
        site_gradient .* square(site_gradient) .* (square(site_low) .* at_low
        - square(site_high) .* at_high
        + truncated_mean .* (2 * square(truncated_mean) - 3 * truncated_excess - 1));
    vector[ox4_cases] from_low = site_low - truncated_mean;
    vector[ox4_cases] from_high = site_high - truncated_mean;
    vector[ox4_cases] truncated_variance = 1 + truncated_excess - square(truncated_mean);
    vector[ox4_cases] tilted_fourth =
        square(square(site_gradient)) .* (from_low .* square(from_low) .* at_low
        - from_high .* square(from_high) .* at_high
        + 3 * truncated_variance .* (1 - truncated_variance))
        - site_gradient .* truncated_mean .* tilted_third;
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[ox4_cases] site_gain = inv(tilted_variance) - ox4_cavity_precision;
    vector[ox4_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[ox4_cases] tilted_precision = ox4_cavity_precision + z_precision;
    vector[ox4_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[ox4_cases] z_information = tilted_information - ox4_cavity_mean .* ox4_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    ox4_precision = z_precision * inv_square(site_scale);
    ox4_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(ox4_count, log_tilted_mass)
        + 0.5 * (dot_product(ox4_count, log(tilted_precision))
        - dot_product(ox4_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(ox4_count, z_information)
        + 0.5 * site_shift * dot_product(ox4_count, z_precision));
    ox4_tilted_mean = site_centre + site_scale * tilted_mean;
    ox4_tilted_variance = square(site_scale) ./ tilted_precision;
    vector[ox4_cases] site_ratio = tilted_precision / site_scale;
    ox4_cumulant = tilted_third .* site_ratio .* square(site_ratio);
    ox4_kurtosis = 0.25 * tilted_fourth .* square(square(site_ratio));
  }

  // The site of om1, where u is the sum of its terms in g and all
  vector[om1_cases] om1_precision;
  vector[om1_cases] om1_information;
  vector[om1_cases] om1_tilted_mean;  // of u
  vector[om1_cases] om1_tilted_variance;
  vector[om1_cases] om1_cumulant;  // its third, over that variance cubed
  // a quarter of its fourth cumulant, over that variance to the fourth
  vector[om1_cases] om1_kurtosis;
  {
    real site_centre = g_centre * lambda[5] + all_centre * lambda[13];
    real site_scale = sqrt(V[3, 3] * square(lambda[5]) + 2 * V[1, 3] * lambda[13] * lambda[5]
        + V[1, 1] * square(lambda[13]));
    // Under the cavity the latent response is normal, and the answer truncates it to between two
    // limits, here in SDs.
    real site_slope = site_scale;  // of the linear predictor on z
    // of z and the latent response
    vector[om1_cases] site_covariance = site_slope * om1_cavity_variance;
    vector[om1_cases] response_mean = site_slope * om1_cavity_mean;
    vector[om1_cases] response_sd = sqrt(site_slope * site_covariance + 1);
    vector[5] site_cuts = padded(tau[10:12]) - (site_centre);
    vector[om1_cases] site_low = (site_cuts[om1_below] - response_mean) ./ response_sd;
    vector[om1_cases] site_high = (site_cuts[om1_above] - response_mean) ./ response_sd;
    vector[om1_cases] log_tilted_mass = probit_log_p(site_low, site_high);
    // The truncated density at each limit, from which its mean and variance follow
    vector[om1_cases] log_divisor = log_tilted_mass + 0.5 * log(2 * pi());
    vector[om1_cases] at_low = exp(-0.5 * square(site_low) - log_divisor);
    vector[om1_cases] at_high = exp(-0.5 * square(site_high) - log_divisor);
    vector[om1_cases] truncated_mean = at_low - at_high;
    // of z on the standardized latent response
    vector[om1_cases] site_gradient = site_covariance ./ response_sd;
    vector[om1_cases] tilted_mean = om1_cavity_mean + site_gradient .* truncated_mean;
    // of its mean square over 1
    vector[om1_cases] truncated_excess = site_low .* at_low - site_high .* at_high;
    // which keeps the precision finite
    vector[om1_cases] tilted_variance = om1_cavity_variance
        + square(site_gradient) .* (truncated_excess - square(truncated_mean)) + 1e-8;
    vector[om1_cases] tilted_third =
        site_gradient .* square(site_gradient) .* (square(site_low) .* at_low
        - square(site_high) .* at_high
        + truncated_mean .* (2 * square(truncated_mean) - 3 * truncated_excess - 1));
    vector[om1_cases] from_low = site_low - truncated_mean;
    vector[om1_cases] from_high = site_high - truncated_mean;
    vector[om1_cases] truncated_variance = 1 + truncated_excess - square(truncated_mean);
    vector[om1_cases] tilted_fourth =
        square(square(site_gradient)) .* (from_low .* square(from_low) .* at_low
        - from_high .* square(from_high) .* at_high
        + 3 * truncated_variance .* (1 - truncated_variance))
        - site_gradient .* truncated_mean .* tilted_third;
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[om1_cases] site_gain = inv(tilted_variance) - om1_cavity_precision;
    vector[om1_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[om1_cases] tilted_precision = om1_cavity_precision + z_precision;
    vector[om1_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[om1_cases] z_information = tilted_information - om1_cavity_mean .* om1_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    om1_precision = z_precision * inv_square(site_scale);
    om1_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(om1_count, log_tilted_mass)
        + 0.5 * (dot_product(om1_count, log(tilted_precision))
        - dot_product(om1_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(om1_count, z_information)
        + 0.5 * site_shift * dot_product(om1_count, z_precision));
    om1_tilted_mean = site_centre + site_scale * tilted_mean;
    om1_tilted_variance = square(site_scale) ./ tilted_precision;
    vector[om1_cases] site_ratio = tilted_precision / site_scale;
    om1_cumulant = tilted_third .* site_ratio .* square(site_ratio);
    om1_kurtosis = 0.25 * tilted_fourth .* square(square(site_ratio));
  }

  // The site of om2, where u is the sum of its terms in g and all
  vector[om2_cases] om2_precision;
  vector[om2_cases] om2_information;
  vector[om2_cases] om2_tilted_mean;  // of u
  vector[om2_cases] om2_tilted_variance;
  vector[om2_cases] om2_cumulant;  // its third, over that variance cubed
  // a quarter of its fourth cumulant, over that variance to the fourth
  vector[om2_cases] om2_kurtosis;
  {
    real site_centre = g_centre * lambda[6] + all_centre * lambda[14];
    real site_scale = sqrt(V[3, 3] * square(lambda[6]) + 2 * V[1, 3] * lambda[14] * lambda[6]
        + V[1, 1] * square(lambda[14]));
    // Under the cavity the latent response is normal, and the answer truncates it to between two
    // limits, here in SDs.
    real site_slope = site_scale;  // of the linear predictor on z
    // of z and the latent response
    vector[om2_cases] site_covariance = site_slope * om2_cavity_variance;
    vector[om2_cases] response_mean = site_slope * om2_cavity_mean;
    vector[om2_cases] response_sd = sqrt(site_slope * site_covariance + 1);
    vector[5] site_cuts = padded(tau[13:15]) - (site_centre);
    vector[om2_cases] site_low = (site_cuts[om2_below] - response_mean) ./ response_sd;
    vector[om2_cases] site_high = (site_cuts[om2_above] - response_mean) ./ response_sd;
    vector[om2_cases] log_tilted_mass = probit_log_p(site_low, site_high);
    // The truncated density at each limit, from which its mean and variance follow
    vector[om2_cases] log_divisor = log_tilted_mass + 0.5 * log(2 * pi());
    vector[om2_cases] at_low = exp(-0.5 * square(site_low) - log_divisor);
    vector[om2_cases] at_high = exp(-0.5 * square(site_high) - log_divisor);
    vector[om2_cases] truncated_mean = at_low - at_high;
    // of z on the standardized latent response
    vector[om2_cases] site_gradient = site_covariance ./ response_sd;
    vector[om2_cases] tilted_mean = om2_cavity_mean + site_gradient .* truncated_mean;
    // of its mean square over 1
    vector[om2_cases] truncated_excess = site_low .* at_low - site_high .* at_high;
    // which keeps the precision finite
    vector[om2_cases] tilted_variance = om2_cavity_variance
        + square(site_gradient) .* (truncated_excess - square(truncated_mean)) + 1e-8;
    vector[om2_cases] tilted_third =
        site_gradient .* square(site_gradient) .* (square(site_low) .* at_low
        - square(site_high) .* at_high
        + truncated_mean .* (2 * square(truncated_mean) - 3 * truncated_excess - 1));
    vector[om2_cases] from_low = site_low - truncated_mean;
    vector[om2_cases] from_high = site_high - truncated_mean;
    vector[om2_cases] truncated_variance = 1 + truncated_excess - square(truncated_mean);
    vector[om2_cases] tilted_fourth =
        square(square(site_gradient)) .* (from_low .* square(from_low) .* at_low
        - from_high .* square(from_high) .* at_high
        + 3 * truncated_variance .* (1 - truncated_variance))
        - site_gradient .* truncated_mean .* tilted_third;
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[om2_cases] site_gain = inv(tilted_variance) - om2_cavity_precision;
    vector[om2_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[om2_cases] tilted_precision = om2_cavity_precision + z_precision;
    vector[om2_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[om2_cases] z_information = tilted_information - om2_cavity_mean .* om2_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    om2_precision = z_precision * inv_square(site_scale);
    om2_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(om2_count, log_tilted_mass)
        + 0.5 * (dot_product(om2_count, log(tilted_precision))
        - dot_product(om2_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(om2_count, z_information)
        + 0.5 * site_shift * dot_product(om2_count, z_precision));
    om2_tilted_mean = site_centre + site_scale * tilted_mean;
    om2_tilted_variance = square(site_scale) ./ tilted_precision;
    vector[om2_cases] site_ratio = tilted_precision / site_scale;
    om2_cumulant = tilted_third .* site_ratio .* square(site_ratio);
    om2_kurtosis = 0.25 * tilted_fourth .* square(square(site_ratio));
  }

  // The site of om3, where u is the sum of its terms in g and all
  vector[om3_cases] om3_precision;
  vector[om3_cases] om3_information;
  vector[om3_cases] om3_tilted_mean;  // of u
  vector[om3_cases] om3_tilted_variance;
  vector[om3_cases] om3_cumulant;  // its third, over that variance cubed
  // a quarter of its fourth cumulant, over that variance to the fourth
  vector[om3_cases] om3_kurtosis;
  {
    real site_centre = g_centre * lambda[7] + all_centre * lambda[15];
    real site_scale = sqrt(V[3, 3] * square(lambda[7]) + 2 * V[1, 3] * lambda[15] * lambda[7]
        + V[1, 1] * square(lambda[15]));
    // Under the cavity the latent response is normal, and the answer truncates it to between two
    // limits, here in SDs.
    real site_slope = site_scale;  // of the linear predictor on z
    // of z and the latent response
    vector[om3_cases] site_covariance = site_slope * om3_cavity_variance;
    vector[om3_cases] response_mean = site_slope * om3_cavity_mean;
    vector[om3_cases] response_sd = sqrt(site_slope * site_covariance + 1);
    vector[5] site_cuts = padded(tau[16:18]) - (site_centre);
    vector[om3_cases] site_low = (site_cuts[om3_below] - response_mean) ./ response_sd;
    vector[om3_cases] site_high = (site_cuts[om3_above] - response_mean) ./ response_sd;
    vector[om3_cases] log_tilted_mass = probit_log_p(site_low, site_high);
    // The truncated density at each limit, from which its mean and variance follow
    vector[om3_cases] log_divisor = log_tilted_mass + 0.5 * log(2 * pi());
    vector[om3_cases] at_low = exp(-0.5 * square(site_low) - log_divisor);
    vector[om3_cases] at_high = exp(-0.5 * square(site_high) - log_divisor);
    vector[om3_cases] truncated_mean = at_low - at_high;
    // of z on the standardized latent response
    vector[om3_cases] site_gradient = site_covariance ./ response_sd;
    vector[om3_cases] tilted_mean = om3_cavity_mean + site_gradient .* truncated_mean;
    // of its mean square over 1
    vector[om3_cases] truncated_excess = site_low .* at_low - site_high .* at_high;
    // which keeps the precision finite
    vector[om3_cases] tilted_variance = om3_cavity_variance
        + square(site_gradient) .* (truncated_excess - square(truncated_mean)) + 1e-8;
    vector[om3_cases] tilted_third =
        site_gradient .* square(site_gradient) .* (square(site_low) .* at_low
        - square(site_high) .* at_high
        + truncated_mean .* (2 * square(truncated_mean) - 3 * truncated_excess - 1));
    vector[om3_cases] from_low = site_low - truncated_mean;
    vector[om3_cases] from_high = site_high - truncated_mean;
    vector[om3_cases] truncated_variance = 1 + truncated_excess - square(truncated_mean);
    vector[om3_cases] tilted_fourth =
        square(square(site_gradient)) .* (from_low .* square(from_low) .* at_low
        - from_high .* square(from_high) .* at_high
        + 3 * truncated_variance .* (1 - truncated_variance))
        - site_gradient .* truncated_mean .* tilted_third;
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[om3_cases] site_gain = inv(tilted_variance) - om3_cavity_precision;
    vector[om3_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[om3_cases] tilted_precision = om3_cavity_precision + z_precision;
    vector[om3_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[om3_cases] z_information = tilted_information - om3_cavity_mean .* om3_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    om3_precision = z_precision * inv_square(site_scale);
    om3_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(om3_count, log_tilted_mass)
        + 0.5 * (dot_product(om3_count, log(tilted_precision))
        - dot_product(om3_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(om3_count, z_information)
        + 0.5 * site_shift * dot_product(om3_count, z_precision));
    om3_tilted_mean = site_centre + site_scale * tilted_mean;
    om3_tilted_variance = square(site_scale) ./ tilted_precision;
    vector[om3_cases] site_ratio = tilted_precision / site_scale;
    om3_cumulant = tilted_third .* site_ratio .* square(site_ratio);
    om3_kurtosis = 0.25 * tilted_fourth .* square(square(site_ratio));
  }

  // The site of om4, where u is the sum of its terms in g and all
  vector[om4_cases] om4_precision;
  vector[om4_cases] om4_information;
  vector[om4_cases] om4_tilted_mean;  // of u
  vector[om4_cases] om4_tilted_variance;
  vector[om4_cases] om4_cumulant;  // its third, over that variance cubed
  // a quarter of its fourth cumulant, over that variance to the fourth
  vector[om4_cases] om4_kurtosis;
  {
    real site_centre = g_centre * lambda[8] + all_centre * lambda[16];
    real site_scale = sqrt(V[3, 3] * square(lambda[8]) + 2 * V[1, 3] * lambda[16] * lambda[8]
        + V[1, 1] * square(lambda[16]));
    // Under the cavity the latent response is normal, and the answer truncates it to between two
    // limits, here in SDs.
    real site_slope = site_scale;  // of the linear predictor on z
    // of z and the latent response
    vector[om4_cases] site_covariance = site_slope * om4_cavity_variance;
    vector[om4_cases] response_mean = site_slope * om4_cavity_mean;
    vector[om4_cases] response_sd = sqrt(site_slope * site_covariance + 1);
    vector[3] site_cuts = padded(tau_2[2:2]) - (site_centre);
    vector[om4_cases] site_low = (site_cuts[om4_below] - response_mean) ./ response_sd;
    vector[om4_cases] site_high = (site_cuts[om4_above] - response_mean) ./ response_sd;
    vector[om4_cases] log_tilted_mass = probit_log_p(site_low, site_high);
    // The truncated density at each limit, from which its mean and variance follow
    vector[om4_cases] log_divisor = log_tilted_mass + 0.5 * log(2 * pi());
    vector[om4_cases] at_low = exp(-0.5 * square(site_low) - log_divisor);
    vector[om4_cases] at_high = exp(-0.5 * square(site_high) - log_divisor);
    vector[om4_cases] truncated_mean = at_low - at_high;
    // of z on the standardized latent response
    vector[om4_cases] site_gradient = site_covariance ./ response_sd;
    vector[om4_cases] tilted_mean = om4_cavity_mean + site_gradient .* truncated_mean;
    // of its mean square over 1
    vector[om4_cases] truncated_excess = site_low .* at_low - site_high .* at_high;
    // which keeps the precision finite
    vector[om4_cases] tilted_variance = om4_cavity_variance
        + square(site_gradient) .* (truncated_excess - square(truncated_mean)) + 1e-8;
    vector[om4_cases] tilted_third =
        site_gradient .* square(site_gradient) .* (square(site_low) .* at_low
        - square(site_high) .* at_high
        + truncated_mean .* (2 * square(truncated_mean) - 3 * truncated_excess - 1));
    vector[om4_cases] from_low = site_low - truncated_mean;
    vector[om4_cases] from_high = site_high - truncated_mean;
    vector[om4_cases] truncated_variance = 1 + truncated_excess - square(truncated_mean);
    vector[om4_cases] tilted_fourth =
        square(square(site_gradient)) .* (from_low .* square(from_low) .* at_low
        - from_high .* square(from_high) .* at_high
        + 3 * truncated_variance .* (1 - truncated_variance))
        - site_gradient .* truncated_mean .* tilted_third;
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[om4_cases] site_gain = inv(tilted_variance) - om4_cavity_precision;
    vector[om4_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[om4_cases] tilted_precision = om4_cavity_precision + z_precision;
    vector[om4_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[om4_cases] z_information = tilted_information - om4_cavity_mean .* om4_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    om4_precision = z_precision * inv_square(site_scale);
    om4_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(om4_count, log_tilted_mass)
        + 0.5 * (dot_product(om4_count, log(tilted_precision))
        - dot_product(om4_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(om4_count, z_information)
        + 0.5 * site_shift * dot_product(om4_count, z_precision));
    om4_tilted_mean = site_centre + site_scale * tilted_mean;
    om4_tilted_variance = square(site_scale) ./ tilted_precision;
    vector[om4_cases] site_ratio = tilted_precision / site_scale;
    om4_cumulant = tilted_third .* site_ratio .* square(site_ratio);
    om4_kurtosis = 0.25 * tilted_fourth .* square(square(site_ratio));
  }

  // of f, all and g in each such site
  matrix[8, 3] stack_weights = [[lambda[1], lambda[9], 0], [lambda[2], lambda[10], 0],
      [lambda[3], lambda[11], 0], [lambda[4], lambda[12], 0], [0, lambda[13], lambda[5]],
      [0, lambda[14], lambda[6]], [0, lambda[15], lambda[7]], [0, lambda[16], lambda[8]]];
  matrix[8, 5] stack_products = stack_weights[, {1, 1, 2, 2, 3}] .* stack_weights[,
      {1, 2, 2, 3, 3}];
  // Each person's precision from these sites, in a column for each pair of latents, and
  // information, in one for each latent
  matrix[N, 5] summed_precision = to_matrix(append_row(append_row(append_row(ox1_precision,
      ox2_precision), append_row(ox3_precision, ox4_precision)),
      append_row(append_row(om1_precision, om2_precision),
      append_row(om3_precision, om4_precision)))[stack_case], N, 8) * stack_products;
  matrix[N, 3] summed_information =
      to_matrix(append_row(append_row(append_row(ox1_information, ox2_information),
      append_row(ox3_information, ox4_information)),
      append_row(append_row(om1_information, om2_information),
      append_row(om3_information, om4_information)))[stack_case], N, 8) * stack_weights;
  vector[N] summed_precision_1 = summed_precision[, 1];
  vector[N] summed_precision_2 = summed_precision[, 2];
  vector[N] summed_precision_3 = summed_precision[, 3];
  vector[N] summed_precision_4 = summed_precision[, 4];
  vector[N] summed_precision_5 = summed_precision[, 5];
  vector[N] summed_information_1 = summed_information[, 1];
  vector[N] summed_information_2 = summed_information[, 2];
  vector[N] summed_information_3 = summed_information[, 3];
  // Integrate exactly over all, f and g, one after the other. In such a variable v, -2 * the log
  // density is precision * v^2 + 2 * b * v + the rest, where b is `linear` plus any `cross`
  // coefficients times their variables. By completing the square, the integral leaves
  // log(precision) - b^2 / precision + the rest.
  vector[N] precision_all = W[1, 1] + all_precision[all_case] + summed_precision_3;
  vector[N] linear_all = score_all - all_information[all_case] - summed_information_2;
  vector[N] cross_all_f = W[1, 2] + summed_precision_2;
  vector[N] cross_all_g = W[1, 3] + summed_precision_4;
  vector[N] ratio_all = linear_all ./ precision_all;
  vector[N] ratio_all_f = cross_all_f ./ precision_all;
  vector[N] ratio_all_g = cross_all_g ./ precision_all;
  vector[N] precision_f = W[2, 2] + summed_precision_1 - cross_all_f .* ratio_all_f;
  vector[N] linear_f = score_f - summed_information_1 - cross_all_f .* ratio_all;
  vector[N] cross_f_g = W[2, 3] - cross_all_g .* ratio_all_f;
  vector[N] ratio_f = linear_f ./ precision_f;
  vector[N] ratio_f_g = cross_f_g ./ precision_f;
  vector[N] precision_g = W[3, 3] + summed_precision_5 - cross_all_g .* ratio_all_g
      - cross_f_g .* ratio_f_g;
  vector[N] linear_g = score_g - summed_information_3 - cross_all_g .* ratio_all
      - cross_f_g .* ratio_f;
  vector[N] ratio_g = linear_g ./ precision_g;
  target += -0.5 * (sum(log(precision_all)) + sum(log(precision_f)) + sum(log(precision_g))
      - dot_product(linear_all, ratio_all) - dot_product(linear_f, ratio_f)
      - dot_product(linear_g, ratio_g));
  // Each person's posterior means, variances and covariances of the latents, by back-substitution
  vector[N] var_g = inv(precision_g);
  vector[N] mean_g = -ratio_g;
  vector[N] cov_f_g = -ratio_f_g .* var_g;
  vector[N] var_f = inv(precision_f) - cov_f_g .* ratio_f_g;
  vector[N] mean_f = -mean_g .* ratio_f_g - ratio_f;
  vector[N] cov_all_g = -cov_f_g .* ratio_all_f - ratio_all_g .* var_g;
  vector[N] cov_all_f = -ratio_all_f .* var_f - cov_f_g .* ratio_all_g;
  vector[N] var_all = inv(precision_all) - cov_all_f .* ratio_all_f - cov_all_g .* ratio_all_g;
  vector[N] mean_all = -mean_f .* ratio_all_f - mean_g .* ratio_all_g - ratio_all;
  // A normal pseudo-observation lacks its site's skewness. These are the leading terms of the
  // Edgeworth series for what that leaves out, times 6: one for each site, which is 0 while its
  // cavity is right, and one for each pair of sites.
  vector[N] skewness_terms = rep_vector(0, N);
  {
    vector[stack_size] stack_gap =
        to_vector(append_col(append_col(mean_f, mean_all), mean_g) * stack_weights')
        - append_row(append_row(append_row(ox1_tilted_mean, ox2_tilted_mean),
        append_row(ox3_tilted_mean, ox4_tilted_mean)),
        append_row(append_row(om1_tilted_mean, om2_tilted_mean),
        append_row(om3_tilted_mean, om4_tilted_mean)))[stack_case];
    // Three times the excess of each variable's variance over the tilted one
    vector[stack_size] stack_excess =
        to_vector(append_col(append_col(append_col(var_f, cov_all_f), var_all),
        append_col(cov_all_g, var_g)) * diag_pre_multiply([3, 6, 3, 6, 3]', stack_products'))
        - (3 * append_row(append_row(append_row(ox1_tilted_variance, ox2_tilted_variance),
        append_row(ox3_tilted_variance, ox4_tilted_variance)),
        append_row(append_row(om1_tilted_variance, om2_tilted_variance),
        append_row(om3_tilted_variance, om4_tilted_variance))))[stack_case];
    vector[stack_size] stack_spread = square(stack_gap) + stack_excess;
    vector[stack_size] stack_terms =
        append_row(append_row(append_row(ox1_cumulant, ox2_cumulant),
        append_row(ox3_cumulant, ox4_cumulant)),
        append_row(append_row(om1_cumulant, om2_cumulant),
        append_row(om3_cumulant, om4_cumulant)))[stack_case] .* stack_gap .* stack_spread
        + append_row(append_row(append_row(ox1_kurtosis, ox2_kurtosis),
        append_row(ox3_kurtosis, ox4_kurtosis)),
        append_row(append_row(om1_kurtosis, om2_kurtosis),
        append_row(om3_kurtosis, om4_kurtosis)))[stack_case] .* (square(stack_spread)
        - 2.0 / 3 * square(stack_excess));
    skewness_terms += to_matrix(stack_terms, N, 8) * rep_vector(1, 8);
  }
  vector[N] all_skew = all_cumulant[all_case];
  vector[N] ox1_skew = ox1_cumulant[ox1_case];
  vector[N] ox2_skew = ox2_cumulant[ox2_case];
  vector[N] ox3_skew = ox3_cumulant[ox3_case];
  vector[N] ox4_skew = ox4_cumulant[ox4_case];
  vector[N] om1_skew = om1_cumulant[om1_case];
  vector[N] om2_skew = om2_cumulant[om2_case];
  vector[N] om3_skew = om3_cumulant[om3_case];
  vector[N] om4_skew = om4_cumulant[om4_case];
  vector[N] all_gap = mean_all - all_tilted_mean[all_case];
  vector[N] all_excess = 3 * (var_all - all_tilted_variance[all_case]);
  vector[N] all_spread = square(all_gap) + all_excess;
  skewness_terms += all_skew .* all_gap .* all_spread
      + all_kurtosis[all_case] .* (square(all_spread) - 2.0 / 3 * square(all_excess));
  {
    vector[N] site_cov = lambda[1] * cov_all_f + lambda[9] * var_all;
    skewness_terms += all_skew .* ox1_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[2] * cov_all_f + lambda[10] * var_all;
    skewness_terms += all_skew .* ox2_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[3] * cov_all_f + lambda[11] * var_all;
    skewness_terms += all_skew .* ox3_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[4] * cov_all_f + lambda[12] * var_all;
    skewness_terms += all_skew .* ox4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[5] * cov_all_g + lambda[13] * var_all;
    skewness_terms += all_skew .* om1_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[6] * cov_all_g + lambda[14] * var_all;
    skewness_terms += all_skew .* om2_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[7] * cov_all_g + lambda[15] * var_all;
    skewness_terms += all_skew .* om3_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[8] * cov_all_g + lambda[16] * var_all;
    skewness_terms += all_skew .* om4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[1] * lambda[2] * var_f
        + (lambda[10] * lambda[1] + lambda[2] * lambda[9]) * cov_all_f
        + lambda[10] * lambda[9] * var_all;
    skewness_terms += ox1_skew .* ox2_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[1] * lambda[3] * var_f
        + (lambda[11] * lambda[1] + lambda[3] * lambda[9]) * cov_all_f
        + lambda[11] * lambda[9] * var_all;
    skewness_terms += ox1_skew .* ox3_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[1] * lambda[4] * var_f
        + (lambda[12] * lambda[1] + lambda[4] * lambda[9]) * cov_all_f
        + lambda[12] * lambda[9] * var_all;
    skewness_terms += ox1_skew .* ox4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[1] * lambda[5] * cov_f_g + lambda[13] * lambda[1] * cov_all_f
        + lambda[5] * lambda[9] * cov_all_g + lambda[13] * lambda[9] * var_all;
    skewness_terms += ox1_skew .* om1_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[1] * lambda[6] * cov_f_g + lambda[14] * lambda[1] * cov_all_f
        + lambda[6] * lambda[9] * cov_all_g + lambda[14] * lambda[9] * var_all;
    skewness_terms += ox1_skew .* om2_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[1] * lambda[7] * cov_f_g + lambda[15] * lambda[1] * cov_all_f
        + lambda[7] * lambda[9] * cov_all_g + lambda[15] * lambda[9] * var_all;
    skewness_terms += ox1_skew .* om3_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[1] * lambda[8] * cov_f_g + lambda[16] * lambda[1] * cov_all_f
        + lambda[8] * lambda[9] * cov_all_g + lambda[16] * lambda[9] * var_all;
    skewness_terms += ox1_skew .* om4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[2] * lambda[3] * var_f
        + (lambda[11] * lambda[2] + lambda[10] * lambda[3]) * cov_all_f
        + lambda[10] * lambda[11] * var_all;
    skewness_terms += ox2_skew .* ox3_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[2] * lambda[4] * var_f
        + (lambda[12] * lambda[2] + lambda[10] * lambda[4]) * cov_all_f
        + lambda[10] * lambda[12] * var_all;
    skewness_terms += ox2_skew .* ox4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[2] * lambda[5] * cov_f_g + lambda[13] * lambda[2] * cov_all_f
        + lambda[10] * lambda[5] * cov_all_g + lambda[10] * lambda[13] * var_all;
    skewness_terms += ox2_skew .* om1_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[2] * lambda[6] * cov_f_g + lambda[14] * lambda[2] * cov_all_f
        + lambda[10] * lambda[6] * cov_all_g + lambda[10] * lambda[14] * var_all;
    skewness_terms += ox2_skew .* om2_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[2] * lambda[7] * cov_f_g + lambda[15] * lambda[2] * cov_all_f
        + lambda[10] * lambda[7] * cov_all_g + lambda[10] * lambda[15] * var_all;
    skewness_terms += ox2_skew .* om3_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[2] * lambda[8] * cov_f_g + lambda[16] * lambda[2] * cov_all_f
        + lambda[10] * lambda[8] * cov_all_g + lambda[10] * lambda[16] * var_all;
    skewness_terms += ox2_skew .* om4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[3] * lambda[4] * var_f
        + (lambda[12] * lambda[3] + lambda[11] * lambda[4]) * cov_all_f
        + lambda[11] * lambda[12] * var_all;
    skewness_terms += ox3_skew .* ox4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[3] * lambda[5] * cov_f_g + lambda[13] * lambda[3] * cov_all_f
        + lambda[11] * lambda[5] * cov_all_g + lambda[11] * lambda[13] * var_all;
    skewness_terms += ox3_skew .* om1_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[3] * lambda[6] * cov_f_g + lambda[14] * lambda[3] * cov_all_f
        + lambda[11] * lambda[6] * cov_all_g + lambda[11] * lambda[14] * var_all;
    skewness_terms += ox3_skew .* om2_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[3] * lambda[7] * cov_f_g + lambda[15] * lambda[3] * cov_all_f
        + lambda[11] * lambda[7] * cov_all_g + lambda[11] * lambda[15] * var_all;
    skewness_terms += ox3_skew .* om3_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[3] * lambda[8] * cov_f_g + lambda[16] * lambda[3] * cov_all_f
        + lambda[11] * lambda[8] * cov_all_g + lambda[11] * lambda[16] * var_all;
    skewness_terms += ox3_skew .* om4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[4] * lambda[5] * cov_f_g + lambda[13] * lambda[4] * cov_all_f
        + lambda[12] * lambda[5] * cov_all_g + lambda[12] * lambda[13] * var_all;
    skewness_terms += ox4_skew .* om1_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[4] * lambda[6] * cov_f_g + lambda[14] * lambda[4] * cov_all_f
        + lambda[12] * lambda[6] * cov_all_g + lambda[12] * lambda[14] * var_all;
    skewness_terms += ox4_skew .* om2_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[4] * lambda[7] * cov_f_g + lambda[15] * lambda[4] * cov_all_f
        + lambda[12] * lambda[7] * cov_all_g + lambda[12] * lambda[15] * var_all;
    skewness_terms += ox4_skew .* om3_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[4] * lambda[8] * cov_f_g + lambda[16] * lambda[4] * cov_all_f
        + lambda[12] * lambda[8] * cov_all_g + lambda[12] * lambda[16] * var_all;
    skewness_terms += ox4_skew .* om4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[5] * lambda[6] * var_g
        + (lambda[14] * lambda[5] + lambda[13] * lambda[6]) * cov_all_g
        + lambda[13] * lambda[14] * var_all;
    skewness_terms += om1_skew .* om2_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[5] * lambda[7] * var_g
        + (lambda[15] * lambda[5] + lambda[13] * lambda[7]) * cov_all_g
        + lambda[13] * lambda[15] * var_all;
    skewness_terms += om1_skew .* om3_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[5] * lambda[8] * var_g
        + (lambda[16] * lambda[5] + lambda[13] * lambda[8]) * cov_all_g
        + lambda[13] * lambda[16] * var_all;
    skewness_terms += om1_skew .* om4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[6] * lambda[7] * var_g
        + (lambda[15] * lambda[6] + lambda[14] * lambda[7]) * cov_all_g
        + lambda[14] * lambda[15] * var_all;
    skewness_terms += om2_skew .* om3_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[6] * lambda[8] * var_g
        + (lambda[16] * lambda[6] + lambda[14] * lambda[8]) * cov_all_g
        + lambda[14] * lambda[16] * var_all;
    skewness_terms += om2_skew .* om4_skew .* site_cov .* square(site_cov);
  }
  {
    vector[N] site_cov = lambda[7] * lambda[8] * var_g
        + (lambda[16] * lambda[7] + lambda[15] * lambda[8]) * cov_all_g
        + lambda[15] * lambda[16] * var_all;
    skewness_terms += om3_skew .* om4_skew .* site_cov .* square(site_cov);
  }
  // The series holds only while its terms are small, so they are bent to add at most 1 / 4 for a
  // person.
  target += sum(skewness_terms ./ sqrt(36 + 16 * square(skewness_terms)));
}
