// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3 + cx2
// Given f (integrated on quadrature nodes placed for each person), all other latent variables are
// integrated out exactly.
functions {
  // The log probability of each count, whose mean is exp(predictor).
  // Its variance is mean + mean^2 / shape.
  vector negative_binomial_log_p(vector y, vector predictor, vector shape) {
    vector[rows(y)] log_odds = predictor - log(shape);
    return lgamma(y + shape) - lgamma(shape) - lgamma(y + 1) + y .* log_odds
        - (y + shape) .* log1p_exp(log_odds);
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

  // The log density of each value under Student's t distribution, less a constant
  vector student_t_log_p(vector y, vector predictor, real scale, real df) {
    return lgamma((df + 1) / 2) - lgamma(df / 2) - 0.5 * log(df) - log(scale)
        - (df + 1) / 2 * log1p(square((y - predictor) / scale) / df);
  }
}
data {
  int<lower=1> N;  // persons
  vector[N] x2;
  vector[N] cx2;
  matrix[N, 3] table;  // columns: 1, x1, x3
  real count;  // rows
  matrix[3, 3] root;  // root' * root is the cross-product of the rows of 1, x1, x3
  int<lower=2> Q;  // quadrature nodes
  vector[Q] log_weight;
  matrix[N, Q] f_node;  // each person's nodes, in SDs from that person's centre
}
parameters {
  vector[2] nu;  // the items' intercepts
  real lambda_x3;  // f =~ x3
  vector<lower=0>[2] psi;  // the items' residual SDs
  real<lower=0> sd_f;
  real intercept_x2;
  real x2_on_f;
  real<lower=0> sd_x2;
  real<lower=2> df_x2;
  real intercept_cx2;
  real cx2_on_f;
  real<lower=0> shape_cx2;
}
transformed parameters {
  vector[2] lambda = [1, lambda_x3]';  // a fixed loading gives its factor a scale
}
model {
  // Priors
  nu ~ normal([1, 3], [11.9, 14.2]);
  lambda_x3 ~ normal(0, 3.56);
  psi ~ normal(0, [2.98, 3.54]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  intercept_x2 ~ normal(2, 10.3);
  x2_on_f ~ normal(0, 2.58);
  sd_x2 ~ normal(0, 2.57);  // half-normal
  df_x2 ~ gamma(2, 0.1);
  intercept_cx2 ~ normal(0.6, 10);
  cx2_on_f ~ normal(0, 2.51);
  shape_cx2 ~ inv_gamma(0.4, 0.3);

  // Paths. Columns: x1, x3, f
  matrix[3, 3] B = [
      [0, 0, lambda[1]],  // x1
      [0, 0, lambda[2]],  // x3
      [0, 0, 0]];  // f
  matrix[3, 3] total = inverse(identity_matrix(3) - B);  // total effects
  // the implied covariance
  matrix[3, 3] Sigma = tcrossprod(diag_post_multiply(total, [psi[1], psi[2], sd_f]'));
  vector[3] mu = total * [nu[1], nu[2], 0]';

  // The latent terms are f. Given them this is a regression, whose whitened residual is from_data *
  // (1, x, y) + from_latent * terms. Its square is that of the first part, plus 2 * score' * terms
  // + terms' * W * terms.
  matrix[3, 4] to_residual = append_col(-mu, identity_matrix(3));
  matrix[3, 3] L = cholesky_decompose(Sigma);
  matrix[3, 4] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[3, 3] from_data = whitened[, 1:3];
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[3, 1] from_latent = whitened[, 4:4];
  matrix[1, 1] W = crossprod(from_latent);
  matrix[3, 1] to_score = from_data' * from_latent;
  matrix[1, 1] V = inverse_spd(W[1:1, 1:1]);  // the latents' covariance given the data
  vector[N] f_centre = table * (to_score[, 1:1] * -V[, 1]);
  vector[N] score_f = table * to_score[, 1];

  // Integrate over f by adaptive quadrature, for all units at once
  matrix[N, Q] log_term;
  for (q in 1:Q) {
    vector[N] f = f_centre + sqrt(V[1, 1]) * f_node[, q];
    vector[N] x2_predictor = intercept_x2 + x2_on_f * f;
    vector[N] cx2_predictor = intercept_cx2 + cx2_on_f * f;
    log_term[, q] = -0.5 * (f .* (2 * score_f + W[1, 1] * f))
        + student_t_log_p(x2, x2_predictor, sd_x2, df_x2)
        + negative_binomial_log_p(cx2, cx2_predictor, rep_vector(shape_cx2, N)) + log_weight[q];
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
