// Written by semstan for this model:
//   om1 ~ z
//   y1 ~ om1 + x1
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
  array[N] int om1_filled;  // any category where it is missing
  vector[N] om1_given;  // 1 where it is observed, else 0
  matrix[N, 4] table;  // columns: 1, x1, z, y1
  real count;  // rows
  matrix[4, 4] root;  // root' * root is the cross-product of the rows of 1, x1, z, y1
  vector[N] om1_cavity_mean;  // of z, given all but this site, at the posterior's centre
  vector[N] om1_cavity_precision;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[3] beta_prior_sd;
  vector[1] nu_prior_mean;
  vector[1] nu_prior_sd;
  vector[3] tau_prior_sd;
  vector[1] psi_prior_sd;
  vector<lower=0>[1] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[1] psi_sharpness;  // more data bend it more sharply
  array[3] int tau_middle;  // where the middle threshold of each one's item stands
  array[2] int tau_gaps;  // where the others stand
  matrix[3, 2] tau_sums;  // adds up an item's gaps, outwards from its middle
  real mean_z;
  real mean_x1;
}
parameters {
  vector[3] beta;  // Regression coefficients: [1] om1 ~ z, [2] y1 ~ om1, [3] y1 ~ x1
  vector[1] nu_centred;  // Intercepts: [1] y1 ~1
  vector[3] tau_standardized;  // Thresholds, standardized: [1] om1 | t1, [2] om1 | t2, [3] om1 | t3
  vector[1] psi_raw;  // Residual SDs, before the softplus that gives psi: [1] y1 ~~ y1
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[1] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);

  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[2] tau_root = log1p_exp(6 * tau_standardized[tau_gaps]) / 6;
  vector[3] tau_centred = tau_standardized[tau_middle]
      + to_vector(tau_sums * to_matrix(tau_root .* square(tau_root), 2, 1));

  // Intercepts are sampled at the predictors' means, where they hardly depend on the slopes, and
  // are moved back here.
  real om1_shift = mean_z * beta[1];
  vector[1] nu = nu_centred - [om1_shift * beta[2] + mean_x1 * beta[3]]';
  vector[3] tau = tau_centred + rep_vector(om1_shift, 3);
}
model {
  // Priors
  beta ~ normal(0, beta_prior_sd);
  nu_centred ~ normal(nu_prior_mean, nu_prior_sd);
  tau_centred ~ normal(0, tau_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  // the Jacobian of tau's gaps
  target += sum(2 * log(tau_root) + log_inv_logit(6 * tau_standardized[tau_gaps]));

  // Paths. Columns: y1, om1
  matrix[2, 2] B = [
      [0, beta[2]],  // y1
      [0, 0]];  // om1
  // total effects, along all paths; A / B is A * inverse(B)
  matrix[2, 2] total = inverse(identity_matrix(2) - B);
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[2, 2] Sigma = tcrossprod(diag_post_multiply(total, [psi[1], 1]'));
  vector[2] mu = total * [nu[1], 0]';  // the implied means
  // Slopes. Columns: x1, z
  matrix[2, 2] Gamma = [
      [beta[3], 0],  // y1
      [0, beta[1]]];  // om1
  matrix[2, 2] Pi = total * Gamma;  // reduced-form slopes

  // Let d be a row of the data, (1, x1, z, y1), and t the unknown terms: [1] om1.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
  // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[2, 5] to_residual = append_col(append_col(-mu, -Pi), identity_matrix(2));
  matrix[2, 2] L = cholesky_decompose(Sigma);
  matrix[2, 5] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[2, 4] from_data = whitened[, 1:4];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[2, 1] from_latent = whitened[, 5:5];
  matrix[1, 1] W = crossprod(from_latent);
  matrix[4, 1] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  matrix[1, 1] V = inverse_spd(W[1:1, 1:1]);  // the latents' covariance given a row's data
  vector[N] score_om1 = table * to_score[, 1];
  vector[N] om1_centre = table * (to_score[, 1:1] * -V[, 1]);  // the mean of om1 given those data

  // One step of expectation propagation. A site is a set of outcomes that depend on one variable,
  // u = site_centre + site_scale * z. Its cavity, which is data, is a normal approximation to z
  // given everything else; times the outcomes' likelihood it is the tilted distribution. The
  // likelihood is replaced by the function exp(log scale + information * u - precision * u^2 / 2)
  // that would give the same mass, mean and variance.
  // The site of om1, where u is its latent response
  vector[N] om1_precision;
  vector[N] om1_information;
  {
    vector[N] site_centre = om1_centre;
    vector[N] site_scale = rep_vector(sqrt(V[1, 1]), N);
    // The latent response is site_offset + site_slope * z.
    vector[N] site_offset = site_centre;
    vector[N] site_slope = site_scale;
    // Under the cavity the latent response is normal, and the answer truncates it to between two
    // limits, here in SDs.
    vector[N] site_covariance = site_slope ./ om1_cavity_precision;  // of z and the latent response
    vector[N] response_mean = site_offset + site_slope .* om1_cavity_mean;
    vector[N] response_sd = sqrt(site_slope .* site_covariance);
    vector[5] site_cuts = padded(tau);
    vector[N] site_low = (site_cuts[om1_filled] - response_mean) ./ response_sd;
    vector[N] site_high = (site_cuts[2:][om1_filled] - response_mean) ./ response_sd;
    vector[N] log_tilted_mass = probit_log_p(site_low, site_high);
    // The truncated density at each limit, from which its mean and variance follow
    vector[N] log_divisor = log_tilted_mass + 0.5 * log(2 * pi());
    vector[N] at_low = exp(-0.5 * square(site_low) - log_divisor);
    vector[N] at_high = exp(-0.5 * square(site_high) - log_divisor);
    vector[N] truncated_mean = at_low - at_high;
    // of z on the standardized latent response
    vector[N] site_gradient = site_covariance ./ response_sd;
    vector[N] tilted_mean = om1_cavity_mean + site_gradient .* truncated_mean;
    // of its mean square over 1
    vector[N] truncated_excess = site_low .* at_low - site_high .* at_high;
    // which keeps the precision finite
    vector[N] tilted_variance = inv(om1_cavity_precision)
        + square(site_gradient) .* (truncated_excess - square(truncated_mean)) + 1e-8;
    // The normal pseudo-observation of z that gives the cavity this mass, mean and variance. Only a
    // coarse rule could make its precision negative, so that is cut off at 0.
    vector[N] site_gain = inv(tilted_variance) - om1_cavity_precision;
    vector[N] z_precision = 0.5 * (site_gain + abs(site_gain)) .* om1_given;
    vector[N] tilted_precision = om1_cavity_precision + z_precision;
    vector[N] tilted_information = tilted_mean .* tilted_precision;
    vector[N] z_information = om1_given .* (tilted_information
        - om1_cavity_mean .* om1_cavity_precision);
    // The same in terms of u, where z = u / site_scale - site_shift
    vector[N] site_shift = site_centre ./ site_scale;
    om1_precision = z_precision ./ square(site_scale);
    om1_information = (z_information + site_shift .* z_precision) ./ site_scale;
    vector[N] site_log_scale = log_tilted_mass
        + 0.5 * (log(tilted_precision) - tilted_mean .* tilted_information)
        - site_shift .* (z_information + 0.5 * site_shift .* z_precision);
    target += dot_product(om1_given, site_log_scale);
  }

  // Integrate exactly over om1. In such a variable v, -2 * the log density is precision * v^2 + 2 *
  // b * v + the rest, where b is `linear` plus any `cross` coefficients times their variables. By
  // completing the square, the integral leaves log(precision) - b^2 / precision + the rest.
  vector[N] precision_om1 = W[1, 1] + om1_precision;
  vector[N] linear_om1 = score_om1 - om1_information;
  vector[N] ratio_om1 = linear_om1 ./ precision_om1;
  target += -0.5 * (sum(log(precision_om1)) - dot_product(linear_om1, ratio_om1));
}
