// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   g =~ 1*om1 + om2 + om3 + om4
//   k =~ 1*ok1 + ok2 + ok3 + ok4
//   h =~ 1*y1 + y2 + y3
//   f ~~ g + k + h
//   g ~~ k + h
//   k ~~ h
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
  matrix[N, 4] table;  // columns: 1, y1, y2, y3
  real count;  // rows
  matrix[4, 4] root;  // root' * root is the cross-product of the rows of 1, y1, y2, y3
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
  int<lower=1> k_cases;  // sets of persons with the same answers and like cavities
  array[N] int k_case;  // each person's
  vector[k_cases] k_count;  // the persons of each
  // the powers of z at each node, from 0 up; z^2 is a trifle larger, so that no variance is 0
  matrix[Q_grid, 3] k_powers;
  matrix[k_cases, Q_grid] k_cavity;  // the cavity's density there, times the spacing
  vector[k_cases] k_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[k_cases] k_cavity_precision;
  int<lower=1> patterns_k_1;  // distinct values of ok1 and ok2
  array[k_cases] int pattern_k_1;  // that of each case
  int<lower=1> answers_k_1;  // possible answers, over all items
  matrix[patterns_k_1, answers_k_1] chosen_k_1;  // 1 for the answers given
  array[answers_k_1] int item_k_1;  // the item of each answer
  array[answers_k_1] int below_k_1;  // the threshold below it
  array[answers_k_1] int above_k_1;  // the threshold above it
  int<lower=1> patterns_k_2;  // distinct values of ok3 and ok4
  array[k_cases] int pattern_k_2;  // that of each case
  int<lower=1> answers_k_2;  // possible answers, over all items
  matrix[patterns_k_2, answers_k_2] chosen_k_2;  // 1 for the answers given
  array[answers_k_2] int item_k_2;  // the item of each answer
  array[answers_k_2] int below_k_2;  // the threshold below it
  array[answers_k_2] int above_k_2;  // the threshold above it

  // Numbers that fit the priors and the sampler to the data's scale
  vector[9] lambda_prior_sd;
  vector[2] lambda_2_prior_sd;
  vector[3] nu_prior_mean;
  vector[3] nu_prior_sd;
  vector[27] tau_prior_sd;
  vector[3] tau_2_prior_sd;
  vector[3] psi_prior_sd;
  vector[3] sigma_prior_sd;
  vector[1] sigma_2_prior_sd;
  vector<lower=0>[3] sigma_unit;  // the SD at which a factor explains half of its marker's variance
  vector<lower=0>[3] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[1] sigma_2_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[1] sigma_2_sharpness;  // more data bend it more sharply
  vector<lower=0>[9] lambda_weight;  // the factor's fixed or typical SD, over the noise's
  array[9] int lambda_sd;  // which free SD multiplies that; the first is none
  vector<lower=0>[9] lambda_least;  // keeps the loading finite as that SD goes to 0
  array[1] vector[27] tau_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 27] int tau_loading;  // which free loading multiplies that; the first is none
  array[1, 27] int tau_sd;  // which free SD does
  array[27] int tau_middle;  // where the middle threshold of each one's item stands
  array[18] int tau_gaps;  // where the others stand
  matrix[3, 2] tau_sums;  // adds up an item's gaps, outwards from its middle
  array[1] vector[3] tau_2_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 3] int tau_2_loading;  // which free loading multiplies that; the first is none
  array[1, 3] int tau_2_sd;  // which free SD does
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[2] lambda_2_floor;
  matrix[2, 1] lambda_2_weights;
}
parameters {
  // Loadings, standardized: [1] f =~ ox2, [2] f =~ ox3, [3] f =~ ox4, [4] g =~ om2, [5] g =~ om3,
  // [6] g =~ om4, [7] k =~ ok2, [8] k =~ ok3, [9] k =~ ok4
  vector[9] lambda_standardized;
  vector[2] lambda_2_scaled;  // Loadings, before the scaling below: [1] h =~ y2, [2] h =~ y3
  vector[3] nu;  // Intercepts: [1] y1 ~1, [2] y2 ~1, [3] y3 ~1
  // Thresholds, standardized: [1] ox1 | t1, [2] ox1 | t2, [3] ox1 | t3, [4] ox2 | t1, [5] ox2 | t2,
  // [6] ox2 | t3, [7] ox3 | t1, [8] ox3 | t2, [9] ox3 | t3, [10] om1 | t1, [11] om1 | t2,
  // [12] om1 | t3, [13] om2 | t1, [14] om2 | t2, [15] om2 | t3, [16] om3 | t1, [17] om3 | t2,
  // [18] om3 | t3, [19] ok1 | t1, [20] ok1 | t2, [21] ok1 | t3, [22] ok2 | t1, [23] ok2 | t2,
  // [24] ok2 | t3, [25] ok3 | t1, [26] ok3 | t2, [27] ok3 | t3
  vector[27] tau_standardized;
  // Thresholds, standardized: [1] ox4 | t1, [2] om4 | t1, [3] ok4 | t1
  vector[3] tau_2_standardized;
  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1, [2] y2 ~~ y2, [3] y3 ~~ y3
  vector[3] psi_raw;
  // SDs of latent variables or their disturbances, standardized: [1] f ~~ f, [2] g ~~ g, [3] k ~~ k
  vector[3] sigma_standardized;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma_2:
  // [1] h ~~ h
  vector[1] sigma_2_raw;
  cholesky_factor_corr[4] L_Omega;  // Cholesky factor of the correlations of f, g, k, h
}
transformed parameters {
  // A factor's SD is sampled about as its marker's standardized loading, which a softplus keeps
  // positive. Near 1 the SD grows steeply, and then in a straight line.
  vector[3] sigma_marker = log1p_exp(6 * sigma_standardized) / 6;
  vector<lower=0>[3] sigma = sigma_unit .* (sigma_marker
      + 4 * (log1p_exp(5 * (sigma_marker - 1.2)) - log1p_exp(-5 * (sigma_marker + 1.2))));

  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[3] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[1] sigma_2 =
      sigma_2_softplus_scale .* log1p_exp(sigma_2_sharpness .* sigma_2_raw);

  // An ordinal item's loading is sampled about as its standardized value. Near 1 the loading grows
  // steeply, and then in a straight line, which keeps its prior's tail normal.
  vector[9] lambda_unit = inv_sqrt(square(lambda_weight .* append_row(1, sigma)[lambda_sd])
      + square(lambda_least));
  vector[9] lambda = lambda_unit .* (lambda_standardized
      + 4 * (log1p_exp(5 * (lambda_standardized - 1.2))
      - log1p_exp(-5 * (lambda_standardized + 1.2))));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[27] tau_unit = sqrt(1 + square(tau_weight[1] .* append_row(1,
      lambda)[tau_loading[1]] .* append_row(1, sigma)[tau_sd[1]]));
  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[18] tau_root = log1p_exp(6 * tau_standardized[tau_gaps]) / 6;
  vector[27] tau = tau_unit .* (tau_standardized[tau_middle]
      + to_vector(tau_sums * to_matrix(tau_root .* square(tau_root), 2, 9)));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[3] tau_2_unit = sqrt(1 + square(tau_2_weight[1] .* append_row(1,
      lambda)[tau_2_loading[1]] .* append_row(1, sigma)[tau_2_sd[1]]));
  vector[3] tau_2 = tau_2_unit .* tau_2_standardized;

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[2] lambda_2_multiplier = sqrt(lambda_2_floor + lambda_2_weights * square(sigma_2));
  vector[2] lambda_2 = lambda_2_scaled ./ lambda_2_multiplier;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  lambda_2 ~ normal(0, lambda_2_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  tau ~ normal(0, tau_prior_sd);
  tau_2 ~ normal(0, tau_2_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  sigma_2 ~ normal(0, sigma_2_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  // the Jacobian of sigma
  target += sum(log(1 + 20 * (inv_logit(5 * (sigma_marker - 1.2))
      + inv_logit(-5 * (sigma_marker + 1.2)))) + log_inv_logit(6 * sigma_standardized));
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_2_sharpness .* sigma_2_raw));  // the softplus's Jacobian
  // the Jacobian of lambda
  target += sum(log(lambda_unit) + log(1
      + 20 * (inv_logit(5 * (lambda_standardized - 1.2))
      + inv_logit(-5 * (lambda_standardized + 1.2)))));
  target += sum(log(tau_unit));  // the Jacobian of tau's scale
  // the Jacobian of tau's gaps
  target += sum(2 * log(tau_root) + log_inv_logit(6 * tau_standardized[tau_gaps]));
  target += sum(log(tau_2_unit));  // the Jacobian of tau_2's scale
  target += -sum(log(lambda_2_multiplier));  // the Jacobian of that scaling

  // Loadings. Columns: f, g, k, h
  matrix[6, 4] Lambda = [
      [0, 0, 0, 1],  // y1
      [0, 0, 0, lambda_2[1]],  // y2
      [0, 0, 0, lambda_2[2]],  // y3
      [1, 0, 0, 0],  // f
      [0, 1, 0, 0],  // g
      [0, 0, 1, 0]];  // k
  // Cholesky factor for f, g, k and h
  matrix[4, 4] L_Phi = diag_pre_multiply([sigma[1], sigma[2], sigma[3], sigma_2[1]]', L_Omega);
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[6, 6] Sigma = add_diag(tcrossprod(Lambda * L_Phi),
      square(append_row(psi, rep_vector(0, 3))));
  vector[6] mu = append_row(nu, rep_vector(0, 3));  // the implied means

  // Let d be a row of the data, (1, y1, y2, y3), and t the unknown terms: [1] f, [2] g, [3] k.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
  // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[6, 7] to_residual = append_col(-mu, identity_matrix(6));
  matrix[6, 6] L = cholesky_decompose(Sigma);
  matrix[6, 7] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[6, 4] from_data = whitened[, 1:4];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[6, 3] from_latent = whitened[, 5:7];
  matrix[3, 3] W = crossprod(from_latent);
  matrix[4, 3] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  matrix[3, 3] V = inverse_spd(W[1:3, 1:3]);  // the latents' covariance given a row's data
  vector[N] score_f = table * to_score[, 1];
  vector[N] score_g = table * to_score[, 2];
  vector[N] score_k = table * to_score[, 3];
  vector[N] f_centre = table * (to_score[, 1:3] * -V[, 1]);  // the mean of f given those data
  vector[N] g_centre = table * (to_score[, 1:3] * -V[, 2]);  // the mean of g given those data
  vector[N] k_centre = table * (to_score[, 1:3] * -V[, 3]);  // the mean of k given those data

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
    // The log probability of each answer to ox1, ox2, at each node. Multiplying it by `chosen` sums
    // those of a row's own answers.
    matrix[answers_f_1, Q_grid] log_p_f_1;
    {
      matrix[answers_f_1, Q_grid] predictor = ([1, lambda[1]]')[item_f_1] * f_grid;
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
      matrix[answers_f_2, Q_grid] predictor = lambda[2:3][item_f_2] * f_grid;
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
    real site_centre = mean(g_centre);
    real site_scale = sqrt(V[2, 2] + dot_self(g_centre - site_centre) / N);
    row_vector[Q_grid] g_grid = site_centre + site_scale * g_powers[, 2]';
    // The log probability of each answer to om1, om2, at each node. Multiplying it by `chosen` sums
    // those of a row's own answers.
    matrix[answers_g_1, Q_grid] log_p_g_1;
    {
      matrix[answers_g_1, Q_grid] predictor = ([1, lambda[4]]')[item_g_1] * g_grid;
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
      matrix[answers_g_2, Q_grid] predictor = lambda[5:6][item_g_2] * g_grid;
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

  // The site of ok1, ok2, ok3 and ok4, where u is k
  vector[k_cases] k_precision;
  vector[k_cases] k_information;
  {
    real site_centre = mean(k_centre);
    real site_scale = sqrt(V[3, 3] + dot_self(k_centre - site_centre) / N);
    row_vector[Q_grid] k_grid = site_centre + site_scale * k_powers[, 2]';
    // The log probability of each answer to ok1, ok2, at each node. Multiplying it by `chosen` sums
    // those of a row's own answers.
    matrix[answers_k_1, Q_grid] log_p_k_1;
    {
      matrix[answers_k_1, Q_grid] predictor = ([1, lambda[7]]')[item_k_1] * k_grid;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      vector[8] cuts = padded(tau[19:24]);  // all items' thresholds, end to end
      vector[answers_k_1 * Q_grid] low_end =
          to_vector(rep_matrix(cuts[below_k_1], Q_grid) - predictor);
      vector[answers_k_1 * Q_grid] high_end =
          to_vector(rep_matrix(cuts[above_k_1], Q_grid) - predictor);
      log_p_k_1 = to_matrix(probit_log_p(low_end, high_end), answers_k_1, Q_grid);
    }
    matrix[patterns_k_1, Q_grid] likelihood_k_1 = exp(chosen_k_1 * log_p_k_1);
    // The log probability of each answer to ok3, ok4, at each node. Multiplying it by `chosen` sums
    // those of a row's own answers.
    matrix[answers_k_2, Q_grid] log_p_k_2;
    {
      matrix[answers_k_2, Q_grid] predictor = lambda[8:9][item_k_2] * k_grid;
      // probit_log_p takes vectors, so the table is flattened and then put back into shape.
      // all items' thresholds, end to end
      vector[6] cuts = padded([tau[25], tau[26], tau[27], tau_2[3]]');
      vector[answers_k_2 * Q_grid] low_end =
          to_vector(rep_matrix(cuts[below_k_2], Q_grid) - predictor);
      vector[answers_k_2 * Q_grid] high_end =
          to_vector(rep_matrix(cuts[above_k_2], Q_grid) - predictor);
      log_p_k_2 = to_matrix(probit_log_p(low_end, high_end), answers_k_2, Q_grid);
    }
    matrix[patterns_k_2, Q_grid] likelihood_k_2 = exp(chosen_k_2 * log_p_k_2);
    matrix[k_cases, 3] site_moments =
        (likelihood_k_1[pattern_k_1] .* likelihood_k_2[pattern_k_2] .* k_cavity) * k_powers;
    vector[k_cases] tilted_mass = site_moments[, 1];
    vector[k_cases] tilted_mean = site_moments[, 2] ./ tilted_mass;
    vector[k_cases] tilted_variance = site_moments[, 3] ./ tilted_mass - square(tilted_mean);
    vector[k_cases] log_tilted_mass = log(tilted_mass);
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[k_cases] site_gain = inv(tilted_variance) - k_cavity_precision;
    vector[k_cases] z_precision = 0.5 * (site_gain + abs(site_gain));
    vector[k_cases] tilted_precision = k_cavity_precision + z_precision;
    vector[k_cases] tilted_information = tilted_mean .* tilted_precision;
    vector[k_cases] z_information = tilted_information - k_cavity_mean .* k_cavity_precision;
    // The same in terms of u, where z = u / site_scale - site_shift
    real site_shift = site_centre / site_scale;
    k_precision = z_precision * inv_square(site_scale);
    k_information = (z_information + site_shift * z_precision) * inv(site_scale);
    // The log scales, summed over the persons
    target += dot_product(k_count, log_tilted_mass)
        + 0.5 * (dot_product(k_count, log(tilted_precision))
        - dot_product(k_count .* tilted_mean, tilted_information));
    target += -site_shift * (dot_product(k_count, z_information)
        + 0.5 * site_shift * dot_product(k_count, z_precision));
  }

  // Integrate exactly over f, g and k, one after the other. In such a variable v, -2 * the log
  // density is precision * v^2 + 2 * b * v + the rest, where b is `linear` plus any `cross`
  // coefficients times their variables. By completing the square, the integral leaves
  // log(precision) - b^2 / precision + the rest.
  vector[N] precision_f = W[1, 1] + f_precision[f_case];
  vector[N] linear_f = score_f - f_information[f_case];
  vector[N] ratio_f = linear_f ./ precision_f;
  vector[N] ratio_f_g = rep_vector(W[1, 2], N) ./ precision_f;
  vector[N] ratio_f_k = rep_vector(W[1, 3], N) ./ precision_f;
  vector[N] precision_g = W[2, 2] + g_precision[g_case] - W[1, 2] * ratio_f_g;
  vector[N] linear_g = score_g - g_information[g_case] - W[1, 2] * ratio_f;
  vector[N] cross_g_k = W[2, 3] - W[1, 3] * ratio_f_g;
  vector[N] ratio_g = linear_g ./ precision_g;
  vector[N] ratio_g_k = cross_g_k ./ precision_g;
  vector[N] precision_k = W[3, 3] + k_precision[k_case] - W[1, 3] * ratio_f_k
      - cross_g_k .* ratio_g_k;
  vector[N] linear_k = score_k - k_information[k_case] - W[1, 3] * ratio_f - cross_g_k .* ratio_g;
  vector[N] ratio_k = linear_k ./ precision_k;
  target += -0.5 * (sum(log(precision_f)) + sum(log(precision_g)) + sum(log(precision_k))
      - dot_product(linear_f, ratio_f) - dot_product(linear_g, ratio_g)
      - dot_product(linear_k, ratio_k));
}
