// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   f ~ z
//   ox2 ~ z
//   f ~~ 0*ox2
// Given f (integrated on quadrature nodes placed for each person), all other latent variables are
// integrated out exactly.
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
}
data {
  int<lower=1> N;  // persons
  vector[N] z;
  array[N] int ox1_filled;  // any category where it is missing
  vector[N] ox1_given;  // 1 where it is observed, else 0
  array[N] int ox2;
  array[N] int ox3;
  array[N] int ox4;
  matrix[N, 2] table;  // columns: 1, z
  real count;  // rows
  matrix[2, 2] root;  // root' * root is the cross-product of the rows of 1, z
  int<lower=2> Q;  // quadrature nodes
  vector[Q] log_weight;
  matrix[N, Q] f_node;  // each person's nodes, in SDs from that person's centre
  real z_bar;  // the mean of z
}
parameters {
  vector[2] lambda_free;  // the items' loadings, except for ox1
  array[3] ordered[3] tau;  // the items' thresholds
  real f_on_z;
  real<lower=0> sd_f;
  real ox2_on_z;
  real ox4_on_f;
  real tau_ox4;  // a threshold of ox4
}
transformed parameters {
  vector[3] lambda = append_row(1, lambda_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  lambda_free ~ normal(0, 3);
  f_on_z ~ normal(0, 6.56);
  sd_f ~ normal(0, 3.5);  // half-normal
  ox2_on_z ~ normal(0, 6.56);
  ox4_on_f ~ normal(0, 3);
  // Priors on sums keep a predictor's origin, and its overlap with others, from mattering. An
  // intercept is taken at the predictors' means, and a slope as if later terms were left out.
  tau[1] - f_on_z * z_bar ~ normal(0, 5.6);
  tau[2] - f_on_z * lambda[2] * z_bar - ox2_on_z * z_bar ~ normal(0, 5.6);
  tau[3] - f_on_z * lambda[3] * z_bar ~ normal(0, 5.6);
  tau_ox4 - f_on_z * ox4_on_f * z_bar ~ normal(0, 5.6);

  matrix[1, 1] Sigma = diag_matrix(square([sd_f]'));  // the implied covariance
  vector[1] mu = rep_vector(0, 1);
  // Slopes. Columns: z
  matrix[1, 1] Pi = [
      [f_on_z]];  // f

  // The latent terms are f. Given them this is a regression, whose whitened residual is from_data *
  // (1, x, y) + from_latent * terms. Its square is that of the first part, plus 2 * score' * terms
  // + terms' * W * terms.
  matrix[1, 3] to_residual = append_col(append_col(-mu, -Pi), identity_matrix(1));
  matrix[1, 1] L = cholesky_decompose(Sigma);
  matrix[1, 3] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[1, 2] from_data = whitened[, 1:2];
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[1, 1] from_latent = whitened[, 3:3];
  matrix[1, 1] W = crossprod(from_latent);
  matrix[2, 1] to_score = from_data' * from_latent;
  matrix[1, 1] V = inverse_spd(W[1:1, 1:1]);  // the latents' covariance given the data
  vector[N] f_centre = table * (to_score[, 1:1] * -V[, 1]);
  vector[N] score_f = table * to_score[, 1];

  // Integrate over f by adaptive quadrature, for all units at once
  matrix[N, Q] log_term;
  for (q in 1:Q) {
    vector[N] f = f_centre + sqrt(V[1, 1]) * f_node[, q];
    vector[N] ox1_predictor = lambda[1] * f;
    vector[N] ox2_predictor = lambda[2] * f + ox2_on_z * z;
    vector[N] ox3_predictor = lambda[3] * f;
    vector[N] ox4_predictor = ox4_on_f * f;
    log_term[, q] = -0.5 * (f .* (2 * score_f + W[1, 1] * f))
        + ox1_given .* probit_log_p(padded(tau[1])[ox1_filled] - ox1_predictor,
        padded(tau[1])[2:][ox1_filled] - ox1_predictor)
        + probit_log_p(padded(tau[2])[ox2] - ox2_predictor, padded(tau[2])[2:][ox2] - ox2_predictor)
        + probit_log_p(padded(tau[3])[ox3] - ox3_predictor, padded(tau[3])[2:][ox3] - ox3_predictor)
        + probit_log_p(padded([tau_ox4]')[ox4] - ox4_predictor,
        padded([tau_ox4]')[2:][ox4] - ox4_predictor) + log_weight[q];
  }
  // Each row's log_sum_exp
  vector[N] peak = row_peaks(log_term);
  vector[N] relative = exp(log_term[, 1] - peak);
  for (q in 2:Q) {
    relative += exp(log_term[, q] - peak);
  }
  target += sum(peak + log(relative));
  target += log(sqrt(V[1, 1])) * N;  // the Jacobian of standardizing f
}
