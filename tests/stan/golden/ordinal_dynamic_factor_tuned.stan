// Written by semstan for this model:
//   level: within
//     f =~ 1*y + u + b
//     f ~ rv("phi")*lag(f)
//   level: between
//     y ~~ y; phi ~~ phi
//     phi ~ 1
// This model has no faster plan than to sample its latent variables, each in standardized form.
// The standard normals (`_z`) become residuals by a normal approximation to their posterior, which
// affects the speed and not the result. It reads each outcome as a normal measurement of its linear
// predictor. In a residual v, -2 * that log density is precision * v^2 + 2 * (linear + any cross
// coefficients times their residuals) * v + the rest. Completing the square in one after another
// leaves each one normal given the later ones, with minus the `ratio`s as its intercept and slopes.
// A cluster's residuals are set first. For them, its rows' residuals of each latent are summed up
// by their mean, and by their slope on any predictor with a random slope. Those aren't sampled: a
// Kalman filter follows their `expected` values and `cov`ariances. Each row's residuals are then
// set given the cluster's.
functions {
  // Turns standard normals z into a normal vector x with a tridiagonal precision matrix, whose
  // product with the mean is h. Its diagonal is d, and link[n] joins x[n - 1] and x[n]. Gives x,
  // and below it the log Jacobian. Odd entries are independent given the even ones, and those are
  // again tridiagonal, so each step halves the vectors (cyclic reduction).
  vector from_tridiagonal(vector z, vector d, vector link, vector h) {
    int n = rows(z);
    int half = (n + 1) %/% 2;
    if (n == 1) {
      return [h[1] / d[1] + z[1] / sqrt(d[1]), -0.5 * log(d[1])]';
    }
    // Row 1 has the odd entries. An odd length is filled up with an entry that stays 0.
    matrix[2, half] Z = to_matrix(append_row(z, rep_vector(0, 2 * half - n)), 2, half);
    matrix[2, half] D = to_matrix(append_row(d, rep_vector(1, 2 * half - n)), 2, half);
    matrix[2, half] L = to_matrix(append_row(link, rep_vector(0, 2 * half - n)), 2, half);
    matrix[2, half] H = to_matrix(append_row(h, rep_vector(0, 2 * half - n)), 2, half);
    vector[half] variance = inv(D[1]');
    vector[half] before = L[1]';
    vector[half] after = L[2]';
    vector[half] left = before .* variance;
    vector[half] right = after .* variance;
    vector[half] centre = H[1]' .* variance;
    vector[half] z_even = Z[2]';
    vector[half] d_even = D[2]' - after .* right - append_row(tail(before .* left, half - 1), 0);
    vector[half] link_even = -after .* left;
    vector[half] h_even = H[2]' - after .* centre - append_row(tail(before .* centre, half - 1), 0);
    vector[half + 1] found = from_tridiagonal(z_even, d_even, link_even, h_even);
    vector[half] even = head(found, half);
    vector[half] odd = centre - right .* even - left .* append_row(0, head(even, half - 1))
        + sqrt(variance) .* Z[1]';
    return append_row(head(to_vector(append_row(odd', even')), n),
        found[half + 1] + 0.5 * sum(log(variance)));
  }

  // Turns standard normals z into a series x, given measurements of this precision. A priori,
  // x[n] ~ normal(mean[n] + phi[n] * x[n - 1], 1 / sqrt(weight[n])). `information` is each
  // measurement times its precision. Gives x, and below it the log Jacobian.
  vector autoregressive_path(vector z, vector mean, vector phi, vector weight, vector precision,
      vector information) {
    int n = rows(z);
    vector[n] link = -weight .* phi;
    vector[n] d = precision + weight - append_row(tail(link .* phi, n - 1), 0);
    vector[n] h = information + weight .* mean + append_row(tail(link .* mean, n - 1), 0);
    return from_tridiagonal(z, d, link, h);
  }

  // The log probability of all answers to a logit item. `by_answer` lists the units by their
  // answer, those who gave answer k ending at place ends[k].
  real logit_answers(vector predictor, vector thresholds, array[] int by_answer, array[] int ends) {
    vector[size(by_answer)] sorted = predictor[by_answer];
    real log_p = 0;
    int first = 1;
    for (k in 1:rows(thresholds)) {
      log_p += sum(log_inv_logit(thresholds[k] - sorted[first:ends[k]]))
          + sum(log_inv_logit(sorted[(ends[k] + 1):ends[k + 1]] - thresholds[k]));
      if (k > 1) {
        log_p += (ends[k] - ends[k - 1]) * log1m_exp(thresholds[k - 1] - thresholds[k]);
      }
      first = ends[k] + 1;
    }
    return log_p;
  }

  // The midpoint of each category, the first and last being taken as `end_width` wide. Entry K + 1
  // is 0, for a missing answer.
  vector middles(vector thresholds, real end_width) {
    int n = rows(thresholds);
    vector[n + 2] ends = append_row(append_row(thresholds[1] - end_width, thresholds),
        thresholds[n] + end_width);
    return append_row(0.5 * (ends[1:(n + 1)] + ends[2:(n + 2)]), 0);
  }

  // The log probability of all answers to a probit item. `by_answer` lists the units by their
  // answer, those who gave answer k ending at place ends[k].
  real probit_answers(vector predictor, vector thresholds, array[] int by_answer,
      array[] int ends) {
    vector[size(by_answer)] sorted = predictor[by_answer];
    int K = size(ends);
    real log_p = sum(log(Phi(thresholds[1] - sorted[1:ends[1]])))
        + sum(log(Phi(sorted[(ends[K - 1] + 1):ends[K]] - thresholds[K - 1])));
    for (k in 2:(K - 1)) {
      real middle = 0.5 * (thresholds[k] + thresholds[k - 1]);
      real half = thresholds[k] - middle;
      // Mirrored into the lower tail, where the difference of two probabilities keeps its digits
      vector[ends[k] - ends[k - 1]] away = abs(sorted[(ends[k - 1] + 1):ends[k]] - middle);
      log_p += sum(log(Phi(half - away) - Phi(-half - away)));
    }
    return log_p;
  }

  // A series has a stationary distribution only if its largest root lies between -1 and 1. For its
  // start alone, its lagged effects are multiplied by this: 1 for a root up to about 0.99, and
  // beyond that just small enough to leave a wide distribution.
  vector shrinkages(vector roots) {
    vector[rows(roots)] r = fmax(square(roots), 0.98);
    return sqrt((1 - 0.0004 ./ (r - 0.96)) ./ r);
  }

  // The sums of consecutive runs of `terms`; run j ends at last[j]
  vector sum_runs(vector terms, array[] int last) {
    vector[size(last)] so_far = cumulative_sum(terms)[last];
    return so_far - append_row(0, head(so_far, size(last) - 1));
  }
}
data {
  int<lower=1> N;  // occasions, in order and with the skipped ones
  int<lower=1> J;  // clusters
  array[N] int<lower=1> cluster;  // of each occasion
  vector[N] y_given;  // 1 where it is observed, else 0
  vector[N] y_filled;  // any value where it is missing
  array[N] int u_answer;  // its category, or 4 where it is missing
  array[N] int b_answer;  // its category, or 3 where it is missing
  vector[N] is_first;  // 1 where a series begins, else 0
  array[J] int<lower=1> first;  // the row at which each series begins
  int<lower=0> y_n;  // how many values of y were observed
  vector[y_n] y_observed;
  array[y_n] int y_rows;  // where they are
  array[N] int u_sorted;  // rows in order of their answer, missing ones last
  array[3] int u_ends;  // where each answer's rows end
  array[N] int b_sorted;  // rows in order of their answer, missing ones last
  array[2] int b_ends;  // where each answer's rows end
  array[J] int cluster_last;  // where each cluster's rows end
  vector[N] u_precision;  // of u as a measurement; 0 where it is missing
  vector[N] u_information;  // that times the measurement, less its category's middle
  real u_variance;  // of the latent response within a cluster, where those were worked out
  real u_noise_share;  // of a measurement's variance
  vector[N] b_precision;  // of b as a measurement; 0 where it is missing
  vector[N] b_information;  // that times the measurement, less its category's middle
  real b_variance;  // of the latent response within a cluster, where those were worked out
  real b_noise_share;  // of a measurement's variance
  vector[J] phi_precision;  // how much the rows say about phi, roughly
  vector[J] phi_information;  // that times its mean

  // Numbers that fit the priors and the sampler to the data's scale
  vector[2] lambda_prior_sd;
  vector[1] nu_prior_mean;
  vector[1] nu_prior_sd;
  vector[1] alpha_prior_sd;
  vector[2] tau_prior_sd;
  vector[1] tau_2_prior_sd;
  vector[2] psi_prior_sd;
  vector[2] sigma_prior_sd;
  vector<lower=0>[2] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[2] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] sigma_sharpness;  // more data bend it more sharply
  vector<lower=0>[2] lambda_weight;  // the factor's fixed or typical SD, over the noise's
  array[1] vector[2] tau_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 2] int tau_loading;  // which free loading multiplies that; the first is none
  array[2] int tau_middle;  // where the middle threshold of each one's item stands
  array[1] int tau_gaps;  // where the others stand
  matrix[2, 1] tau_sums;  // adds up an item's gaps, outwards from its middle
  array[1] vector[1] tau_2_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 1] int tau_2_loading;  // which free loading multiplies that; the first is none
}
parameters {
  // Loadings, standardized: [1] f =~ u [within], [2] f =~ b [within]
  vector[2] lambda_standardized;
  vector[1] nu;  // Intercepts: [1] y ~1 [between]
  vector[1] alpha;  // Latent means and intercepts: [1] phi ~1 [between]
  vector[2] tau_standardized;  // Thresholds, standardized: [1] u | t1 [within], [2] u | t2 [within]
  vector[1] tau_2_standardized;  // Thresholds, standardized: [1] b | t1 [within]
  // Residual SDs, before the softplus that gives psi: [1] y ~~ y [within], [2] y ~~ y [between]
  vector[2] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f [within], [2] phi ~~ phi [between]
  vector[2] sigma_raw;
  vector[J] y_between_z;
  vector[J] phi_z;
  vector[N] f_z;
  vector[J] f_before_1;  // f at lag 1 of the first occasion, around its mean and in residual SDs
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[2] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[2] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // An ordinal item's loading is sampled about as its standardized value. Near 1 the loading grows
  // steeply, and then in a straight line, which keeps its prior's tail normal.
  vector[2] lambda = (lambda_standardized
      + 4 * (log1p_exp(5 * (lambda_standardized - 1.2))
      - log1p_exp(-5 * (lambda_standardized + 1.2)))) ./ lambda_weight;

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[2] tau_unit = sqrt(1 + square(tau_weight[1] .* append_row(1, lambda)[tau_loading[1]]));
  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[1] tau_root = log1p_exp(6 * tau_standardized[tau_gaps]) / 6;
  vector[2] tau = tau_unit .* (tau_standardized[tau_middle]
      + to_vector(tau_sums * to_matrix(tau_root .* square(tau_root), 1, 1)));

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[1] tau_2_unit = sqrt(1 + square(tau_2_weight[1] .* append_row(1,
      lambda)[tau_2_loading[1]]));
  vector[1] tau_2 = tau_2_unit .* tau_2_standardized;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  alpha ~ normal(0, alpha_prior_sd);
  tau ~ normal(0, tau_prior_sd);
  tau_2 ~ normal(0, tau_2_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  // the Jacobian of lambda
  target += sum(log(1 + 20 * (inv_logit(5 * (lambda_standardized - 1.2))
      + inv_logit(-5 * (lambda_standardized + 1.2)))));
  target += sum(log(tau_unit));  // the Jacobian of tau's scale
  // the Jacobian of tau's gaps
  target += sum(2 * log(tau_root) + log_inv_logit(6 * tau_standardized[tau_gaps]));
  target += sum(log(tau_2_unit));  // the Jacobian of tau_2's scale

  real u_stretch = sqrt((1 + square(inv_sqrt(sqrt(square(1 - square(alpha[1]))
      + 0.003))) * square(lambda[1]) * square(sigma[1])) / u_variance);
  real b_stretch = sqrt((3.2761 + square(inv_sqrt(sqrt(square(1 - square(alpha[1]))
      + 0.003))) * square(lambda[2]) * square(sigma[1])) / b_variance);
  vector[J] sum_1 = sum_runs(rep_vector(1, N), cluster_last);
  vector[J] sum_2 = sum_runs(y_given, cluster_last);
  vector[J] sum_3 = sum_runs(u_precision, cluster_last);
  vector[J] sum_4 = sum_runs(b_precision, cluster_last);
  vector[J] sum_5 = sum_runs(y_filled .* y_given, cluster_last);
  vector[J] precision_phi = 1 + square(sigma[2]) * phi_precision;
  vector[J] linear_phi = alpha[1] * sigma[2] * phi_precision - sigma[2] * phi_information;
  real u_weight = inv(u_noise_share + (1 - u_noise_share) * square(u_stretch));
  vector[N] u_measured = u_stretch * u_information + u_precision .* middles(tau, 0)[u_answer];
  real b_weight = inv(b_noise_share + (1 - b_noise_share) * square(b_stretch));
  vector[N] b_measured = b_stretch * b_information + b_precision .* middles(tau_2, 0)[b_answer];
  vector[J] precision_y = 1 + inv_square(psi[1]) * square(psi[2]) * sum_2;
  vector[J] cross_y_mean_f = inv_sqrt(square(1 - alpha[1])
      + 0.003) * inv_square(psi[1]) * psi[2] * sigma[1] * sum_2;
  vector[J] linear_y = inv_square(psi[1]) * nu[1] * psi[2] * sum_2
      - inv_square(psi[1]) * psi[2] * sum_5;
  vector[J] phi_scale = inv_sqrt(precision_phi);
  vector[J] ratio_phi = linear_phi ./ precision_phi;
  vector[J] sum_6 = sum_runs(u_measured, cluster_last);
  vector[N] state_u_score = -u_weight * u_measured;
  vector[J] sum_7 = sum_runs(b_measured, cluster_last);
  vector[N] state_b_score = -b_weight * b_measured;
  vector[J] ratio_y_mean_f = cross_y_mean_f ./ precision_y;
  vector[J] ratio_y = linear_y ./ precision_y;
  vector[J] phi_residual = phi_scale .* phi_z - ratio_phi;
  vector[J] precision_mean_f = sum_1
      + square(inv_sqrt(square(1 - alpha[1])
      + 0.003)) * inv_square(psi[1]) * square(sigma[1]) * sum_2
      + u_weight * square(inv_sqrt(square(1 - alpha[1])
      + 0.003)) * square(lambda[1]) * square(sigma[1]) * sum_3
      + b_weight * square(inv_sqrt(square(1 - alpha[1])
      + 0.003)) * square(lambda[2]) * square(sigma[1]) * sum_4 - cross_y_mean_f .* ratio_y_mean_f;
  vector[J] linear_mean_f = inv_sqrt(square(1 - alpha[1])
      + 0.003) * inv_square(psi[1]) * nu[1] * sigma[1] * sum_2
      - inv_sqrt(square(1 - alpha[1]) + 0.003) * inv_square(psi[1]) * sigma[1] * sum_5
      - u_weight * inv_sqrt(square(1 - alpha[1]) + 0.003) * lambda[1] * sigma[1] * sum_6
      - b_weight * inv_sqrt(square(1 - alpha[1]) + 0.003) * lambda[2] * sigma[1] * sum_7
      - cross_y_mean_f .* ratio_y;
  vector[J] phi = alpha[1] + sigma[2] * phi_residual;
  vector[J] cov_y_between_mean_f = -ratio_y_mean_f .* inv(precision_mean_f);
  vector[J] ratio_mean_f = linear_mean_f ./ precision_mean_f;
  vector[J] y_between_scale = sqrt(inv(precision_y) - cov_y_between_mean_f .* ratio_y_mean_f);
  vector[J] expected_mean_f = -ratio_mean_f;
  vector[J] y_between_residual = y_between_scale .* y_between_z - ratio_y
      - expected_mean_f .* ratio_y_mean_f;
  vector[J] y_between = nu[1] + psi[2] * y_between_residual;
  vector[N] state_y_within_score =
      y_given .* (inv_square(psi[1]) * y_between[cluster] - inv_square(psi[1]) * y_filled);
  vector[N] f_mean = sigma[1] * f_before_1[cluster] .* phi[cluster] .* is_first;
  vector[N] f_phi = phi[cluster] .* (1 - is_first);
  vector[N] f_weight = rep_vector(inv_square(sigma[1]), N);
  vector[N] f_precision = inv_square(psi[1]) * y_given + u_weight * square(lambda[1]) * u_precision
      + b_weight * square(lambda[2]) * b_precision;
  vector[N] f_information = -state_y_within_score - lambda[1] * state_u_score
      - lambda[2] * state_b_score;
  vector[N + 1] f_path = autoregressive_path(f_z, f_mean, f_phi, f_weight, f_precision,
      f_information);
  vector[N] f = head(f_path, N);
  vector[N] lag_f = append_row(0, head(f, N - 1));  // f, one occasion earlier
  lag_f[first] = sigma[1] * f_before_1;  // a lag never reaches into another series
  // Latent variables
  target += sum(log(y_between_scale));  // the Jacobian from y_between_z
  y_between_residual ~ std_normal();
  target += sum(log(phi_scale));  // the Jacobian from phi_z
  phi_residual ~ std_normal();
  f ~ normal(lag_f .* phi[cluster], sigma[1]);

  // Observed variables
  y_observed ~ normal((f + y_between[cluster])[y_rows], psi[1]);
  target += probit_answers(lambda[1] * f, tau, u_sorted, u_ends);
  target += logit_answers(lambda[2] * f, tau_2, b_sorted, b_ends);

  // The value before the first occasion comes from the stationary distribution.
  vector[J] shrink = shrinkages(phi);  // 1, unless it is beyond 0.99
  vector[J] phi_start = shrink .* phi;
  sigma[1] * f_before_1 ~ normal(0, sigma[1] * inv_sqrt(1 - square(phi_start)) .* shrink);

  // Jacobians
  target += J * log(sigma[1]);  // the Jacobian of the values before the first occasion
  target += f_path[N + 1];  // the Jacobian from f_z
}
generated quantities {
  vector[J] phi_draw;
  vector[J] y_between_draw;
  vector[N] f_draw;
  {  // the latent variables, as in the model block
    real u_stretch = sqrt((1 + square(inv_sqrt(sqrt(square(1 - square(alpha[1]))
        + 0.003))) * square(lambda[1]) * square(sigma[1])) / u_variance);
    real b_stretch = sqrt((3.2761 + square(inv_sqrt(sqrt(square(1 - square(alpha[1]))
        + 0.003))) * square(lambda[2]) * square(sigma[1])) / b_variance);
    vector[J] sum_1 = sum_runs(rep_vector(1, N), cluster_last);
    vector[J] sum_2 = sum_runs(y_given, cluster_last);
    vector[J] sum_3 = sum_runs(u_precision, cluster_last);
    vector[J] sum_4 = sum_runs(b_precision, cluster_last);
    vector[J] sum_5 = sum_runs(y_filled .* y_given, cluster_last);
    vector[J] precision_phi = 1 + square(sigma[2]) * phi_precision;
    vector[J] linear_phi = alpha[1] * sigma[2] * phi_precision - sigma[2] * phi_information;
    real u_weight = inv(u_noise_share + (1 - u_noise_share) * square(u_stretch));
    vector[N] u_measured = u_stretch * u_information + u_precision .* middles(tau, 0)[u_answer];
    real b_weight = inv(b_noise_share + (1 - b_noise_share) * square(b_stretch));
    vector[N] b_measured = b_stretch * b_information + b_precision .* middles(tau_2, 0)[b_answer];
    vector[J] precision_y = 1 + inv_square(psi[1]) * square(psi[2]) * sum_2;
    vector[J] cross_y_mean_f = inv_sqrt(square(1 - alpha[1])
        + 0.003) * inv_square(psi[1]) * psi[2] * sigma[1] * sum_2;
    vector[J] linear_y = inv_square(psi[1]) * nu[1] * psi[2] * sum_2
        - inv_square(psi[1]) * psi[2] * sum_5;
    vector[J] phi_scale = inv_sqrt(precision_phi);
    vector[J] ratio_phi = linear_phi ./ precision_phi;
    vector[J] sum_6 = sum_runs(u_measured, cluster_last);
    vector[N] state_u_score = -u_weight * u_measured;
    vector[J] sum_7 = sum_runs(b_measured, cluster_last);
    vector[N] state_b_score = -b_weight * b_measured;
    vector[J] ratio_y_mean_f = cross_y_mean_f ./ precision_y;
    vector[J] ratio_y = linear_y ./ precision_y;
    vector[J] phi_residual = phi_scale .* phi_z - ratio_phi;
    vector[J] precision_mean_f = sum_1
        + square(inv_sqrt(square(1 - alpha[1])
        + 0.003)) * inv_square(psi[1]) * square(sigma[1]) * sum_2
        + u_weight * square(inv_sqrt(square(1 - alpha[1])
        + 0.003)) * square(lambda[1]) * square(sigma[1]) * sum_3
        + b_weight * square(inv_sqrt(square(1 - alpha[1])
        + 0.003)) * square(lambda[2]) * square(sigma[1]) * sum_4 - cross_y_mean_f .* ratio_y_mean_f;
    vector[J] linear_mean_f = inv_sqrt(square(1 - alpha[1])
        + 0.003) * inv_square(psi[1]) * nu[1] * sigma[1] * sum_2
        - inv_sqrt(square(1 - alpha[1]) + 0.003) * inv_square(psi[1]) * sigma[1] * sum_5
        - u_weight * inv_sqrt(square(1 - alpha[1]) + 0.003) * lambda[1] * sigma[1] * sum_6
        - b_weight * inv_sqrt(square(1 - alpha[1]) + 0.003) * lambda[2] * sigma[1] * sum_7
        - cross_y_mean_f .* ratio_y;
    vector[J] phi = alpha[1] + sigma[2] * phi_residual;
    vector[J] cov_y_between_mean_f = -ratio_y_mean_f .* inv(precision_mean_f);
    vector[J] ratio_mean_f = linear_mean_f ./ precision_mean_f;
    vector[J] y_between_scale = sqrt(inv(precision_y) - cov_y_between_mean_f .* ratio_y_mean_f);
    vector[J] expected_mean_f = -ratio_mean_f;
    vector[J] y_between_residual = y_between_scale .* y_between_z - ratio_y
        - expected_mean_f .* ratio_y_mean_f;
    vector[J] y_between = nu[1] + psi[2] * y_between_residual;
    vector[N] state_y_within_score =
        y_given .* (inv_square(psi[1]) * y_between[cluster] - inv_square(psi[1]) * y_filled);
    vector[N] f_mean = sigma[1] * f_before_1[cluster] .* phi[cluster] .* is_first;
    vector[N] f_phi = phi[cluster] .* (1 - is_first);
    vector[N] f_weight = rep_vector(inv_square(sigma[1]), N);
    vector[N] f_precision = inv_square(psi[1]) * y_given
        + u_weight * square(lambda[1]) * u_precision + b_weight * square(lambda[2]) * b_precision;
    vector[N] f_information = -state_y_within_score - lambda[1] * state_u_score
        - lambda[2] * state_b_score;
    vector[N + 1] f_path = autoregressive_path(f_z, f_mean, f_phi, f_weight, f_precision,
        f_information);
    vector[N] f = head(f_path, N);
    phi_draw = phi;
    y_between_draw = y_between;
    f_draw = f;
  }
}
