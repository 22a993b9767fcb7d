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

  // Roughly the largest entry of each row. Subtracting it before exp() prevents underflow.
  vector row_peaks(matrix log_terms) {
    int stride = 7;  // exp() forgives an error of several hundred, so a few columns are enough
    vector[rows(log_terms)] peak = log_terms[, 1];
    for (k in 1:(cols(log_terms) %/% stride)) {  // %/% divides and rounds down
      peak = fmax(peak, log_terms[, stride * k]);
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
  vector[Q] log_weight;  // of each node in the sum
  matrix[N, Q] f_node;  // each person's nodes, in SDs from that person's centre

  // Numbers that fit the priors and the sampler to the data's scale
  vector[3] lambda_prior_sd;
  vector[4] nu_prior_mean;
  vector[4] nu_prior_sd;
  vector[3] psi_prior_sd;
  vector[1] sigma_prior_sd;
  vector<lower=0>[3] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[1] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[1] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[3] lambda_floor;
  matrix[3, 1] lambda_weights;
}
parameters {
  // Loadings, before the scaling below: [1] f =~ x2, [2] f =~ x3, [3] f =~ cx2
  vector[3] lambda_scaled;
  vector[4] nu;  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] cx2 ~1
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3
  vector[3] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma: [1] f ~~ f
  vector[1] sigma_raw;
  vector<lower=2>[1] df;  // Df: [1] x2 | df
  vector<lower=0>[1] shape;  // Shape: [1] cx2 | shape
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[3] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[1] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[3] lambda_multiplier = sqrt(lambda_floor + lambda_weights * square(sigma));
  vector[3] lambda = lambda_scaled ./ lambda_multiplier;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  df[1] ~ gamma(2, 0.1);
  shape[1] ~ inv_gamma(0.4, 0.3);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling

  // Paths. Columns: x1, x3, f
  matrix[3, 3] B = [
      [0, 0, 1],  // x1
      [0, 0, lambda[2]],  // x3
      [0, 0, 0]];  // f
  // total effects, along all paths; A / B is A * inverse(B)
  matrix[3, 3] total = inverse(identity_matrix(3) - B);
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[3, 3] Sigma = tcrossprod(diag_post_multiply(total, [psi[1], psi[3], sigma[1]]'));
  vector[3] mu = total * [nu[1], nu[3], 0]';  // the implied means

  // Let d be a row of the data, (1, x1, x3), and t the unknown terms: [1] f.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
  // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[3, 4] to_residual = append_col(-mu, identity_matrix(3));
  matrix[3, 3] L = cholesky_decompose(Sigma);
  matrix[3, 4] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[3, 3] from_data = whitened[, 1:3];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[3, 1] from_latent = whitened[, 4:4];
  matrix[1, 1] W = crossprod(from_latent);
  matrix[3, 1] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  matrix[1, 1] V = inverse_spd(W[1:1, 1:1]);  // the latents' covariance given a row's data
  vector[N] f_centre = table * (to_score[, 1:1] * -V[, 1]);  // the mean of f given those data
  vector[N] score_f = table * to_score[, 1];

  // Integrate over f by adaptive quadrature, for all units at once: a weighted sum of the density
  // at nodes that lie where the unit's own data put f. log_term has the log of each term.
  matrix[N, Q] log_term;
  for (q in 1:Q) {
    vector[N] f = f_centre + sqrt(V[1, 1]) * f_node[, q];
    vector[N] x2_predictor = nu[2] + lambda[1] * f;
    vector[N] cx2_predictor = nu[4] + lambda[3] * f;
    log_term[, q] = -0.5 * (f .* (2 * score_f + W[1, 1] * f))
        + student_t_log_p(x2, x2_predictor, psi[2], df[1])
        + negative_binomial_log_p(cx2, cx2_predictor, rep_vector(shape[1], N)) + log_weight[q];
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
