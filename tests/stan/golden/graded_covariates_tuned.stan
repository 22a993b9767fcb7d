// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   g =~ 1*om1 + om2 + om3 + om4
//   f ~ age + z
//   g ~ age + z
//   f ~~ g
// f is integrated out on a grid, and given it so is g.
functions {
  // Thresholds with one more at each end, so that category k lies between entries k and k + 1. 1e5
  // stands for infinity, whose gradient would be NaN.
  vector padded(vector thresholds) {
    return append_row(append_row(thresholds[1] - 1e5, thresholds),
        thresholds[rows(thresholds)] + 1e5);
  }

  // log(Phi(high) - Phi(low)), mirrored into the lower tail, where the difference keeps its digits.
  // Phi underflows near -38, so beyond -30 its log is continued as -z^2 / 2.
  vector probit_log_p(vector low, vector high) {
    vector[rows(low)] width = high - low;
    vector[rows(low)] near = 0.5 * (width - abs(high + low));
    vector[rows(low)] beyond = 0.5 * (abs(near + 30) - (near + 30));
    vector[rows(low)] held = near + beyond;
    return log(Phi(held) - Phi(held - width)) - beyond .* (30 + 0.5 * beyond);
  }

  // Roughly the largest entry of each row. Subtracting it before exp() prevents underflow. exp()
  // has room for an error of several hundred, so every 7th column is enough, and saves time.
  vector row_peaks(matrix log_terms) {
    vector[rows(log_terms)] peak = log_terms[, 1];
    for (k in 1:(cols(log_terms) %/% 7)) {
      peak = fmax(peak, log_terms[, 7 * k]);
    }
    return peak;
  }

  // Vectors of one length, end to end
  vector stacked(array[] vector parts) {
    int n = rows(parts[1]);
    vector[size(parts) * n] whole;
    for (i in 1:size(parts)) {
      whole[((i - 1) * n + 1):(i * n)] = parts[i];
    }
    return whole;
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
  matrix[4, 4] beta_basis;
  vector<lower=0>[2] sigma_softplus_scale;  // where the softplus turns linear
  real mean_age;
  real mean_z;
}
parameters {
  // Loadings: [1] f =~ ox2, [2] f =~ ox3, [3] f =~ ox4, [4] g =~ om2, [5] g =~ om3, [6] g =~ om4
  vector[6] lambda;
  // Regression coefficients: [1] f ~ age, [2] f ~ z, [3] g ~ age, [4] g ~ z
  vector[4] beta_orthogonal;
  // Thresholds: [1] ox1 | t1, [2] ox1 | t2, [3] ox1 | t3, [4] ox2 | t1, [5] ox2 | t2, [6] ox2 | t3,
  // [7] ox3 | t1, [8] ox3 | t2, [9] ox3 | t3, [10] om1 | t1, [11] om1 | t2, [12] om1 | t3,
  // [13] om2 | t1, [14] om2 | t2, [15] om2 | t3, [16] om3 | t1, [17] om3 | t2, [18] om3 | t3
  array[6] ordered[3] tau_ordered;
  vector[2] tau_2_centred;  // Thresholds: [1] ox4 | t1, [2] om4 | t1
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f, [2] g ~~ g
  vector[2] sigma_raw;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
}
transformed parameters {
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[4] beta = beta_basis * beta_orthogonal;

  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[2] sigma = sigma_softplus_scale .* log1p_exp(sigma_raw);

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
  vector[18] tau = stacked(tau_ordered)
      + append_row(append_row(append_row(rep_vector(ox1_shift, 3), rep_vector(ox2_shift, 3)),
      rep_vector(ox3_shift, 3)), append_row(append_row(rep_vector(om1_shift, 3),
      rep_vector(om2_shift, 3)), rep_vector(om3_shift, 3)));
  vector[2] tau_2 = tau_2_centred + [ox4_shift, om4_shift]';
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta_orthogonal ~ normal(0, beta_prior_sd);
  stacked(tau_ordered) ~ normal(0, tau_prior_sd);
  tau_2_centred ~ normal(0, tau_2_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(sigma_raw));  // the softplus's Jacobian

  matrix[2, 2] L_Theta = diag_pre_multiply(sigma, L_Omega);  // Cholesky factor for f and g
  matrix[2, 2] Sigma = tcrossprod(L_Theta);  // the implied covariance
  vector[2] mu = rep_vector(0, 2);
  // Slopes. Columns: age, z
  matrix[2, 2] Pi = [
      [beta[1], beta[2]],  // f
      [beta[3], beta[4]]];  // g

  // The latent terms are f, g. Given them this is a regression, whose whitened residual is
  // from_data * (1, x, y) + from_latent * terms. Its square is that of the first part, plus 2 *
  // score' * terms + terms' * W * terms.
  matrix[2, 5] to_residual = append_col(append_col(-mu, -Pi), identity_matrix(2));
  matrix[2, 2] L = cholesky_decompose(Sigma);
  matrix[2, 5] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[2, 3] from_data = whitened[, 1:3];
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[2, 2] from_latent = whitened[, 4:5];
  matrix[2, 2] W = crossprod(from_latent);
  matrix[3, 2] to_score = from_data' * from_latent;
  matrix[2, 2] V = inverse_spd(W[1:2, 1:2]);  // the latents' covariance given the data
  vector[N] f_centre = table * (to_score[, 1:2] * -V[, 1]);
  vector[N] g_centre = table * (to_score[, 1:2] * -V[, 2]);

  // The grid is centred on the average person, and each person's own mean reweights its nodes.
  matrix[N, 2] deviation;
  deviation[, 1] = f_centre - mean(f_centre);
  deviation[, 2] = g_centre - mean(g_centre);
  vector[2] centre = [mean(f_centre), mean(g_centre)]';
  matrix[N, 2] information = deviation * W;  // W is the inverse of V
  matrix[2, 2] V_total = V + crossprod(deviation) / N;  // the factors' covariance over all persons
  target += N * 0.5 * quad_form(W, centre);

  row_vector[Q] f = centre[1] + sqrt(V_total[1, 1]) * node;
  target += N * 0.5 * log(V_total[1, 1]);  // the Jacobian from the nodes
  vector[Q] weight = spacing;
  // The log probability of each answer to ox1, ox2, ox3, ox4, at each node
  matrix[answers_f, Q] log_p_f;
  {
    matrix[answers_f, Q] predictor = ([1, lambda[1], lambda[2], lambda[3]]')[item_f] * f;
    vector[12] cuts = padded(append_row(tau[1:9], tau_2[1]));
    log_p_f = to_matrix(probit_log_p(to_vector(rep_matrix(cuts[below_f], Q) - predictor),
        to_vector(rep_matrix(cuts[above_f], Q) - predictor)), answers_f, Q);
  }
  matrix[N, Q] log_likelihood = chosen_f * log_p_f + information[, 1] * (f - centre[1])
      + rep_matrix(-0.5 * V_total[1, 1] / V[1, 1] * square(node), N);
  vector[N] peak = row_peaks(log_likelihood);
  target += sum(peak);
  matrix[N, Q] likelihood = exp(log_likelihood - rep_matrix(peak, Q));

  // Sum over g, which is normal given f
  {
    real slope = V[1, 2] / V[1, 1];
    real unexplained = V[2, 2] - slope * V[1, 2];
    row_vector[Q] expected = centre[2] + slope * (f - centre[1]);
    real width = sqrt(V_total[2, 2]);
    row_vector[Q] g = centre[2] + width * node;
    // The log probability of each answer to om1, om2, om3, om4, at each node
    matrix[answers_g, Q] log_p_g;
    {
      matrix[answers_g, Q] predictor = ([1, lambda[4], lambda[5], lambda[6]]')[item_g] * g;
      vector[12] cuts = padded(append_row(tau[10:18], tau_2[2]));
      log_p_g = to_matrix(probit_log_p(to_vector(rep_matrix(cuts[below_g], Q) - predictor),
          to_vector(rep_matrix(cuts[above_g], Q) - predictor)), answers_g, Q);
    }
    matrix[N, Q] log_own = chosen_g * log_p_g + information[, 2] * (g - centre[2]);
    vector[N] own_peak = row_peaks(log_own);
    target += sum(own_peak);
    matrix[N, Q] own = exp(log_own - rep_matrix(own_peak, Q));
    matrix[Q, Q] gap = rep_matrix(g', Q) - rep_matrix(expected, Q);
    likelihood .*= own * (rep_matrix(spacing, Q) .* exp(-0.5 * square(gap) / unexplained));
    target += N * log(width);
  }

  target += sum(log(likelihood * weight));
}
