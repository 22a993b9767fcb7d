// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + g + f:g
//   f ~~ g
// Given f (integrated on quadrature nodes placed for each person), all other latent variables are
// integrated out exactly.
functions {
  // Roughly the largest entry of each row. Subtracting it before exp() prevents underflow.
  vector row_peaks(matrix log_terms) {
    int stride = 7;  // exp() forgives an error of several hundred, so a few columns are enough
    vector[rows(log_terms)] peak = log_terms[, 1];
    for (k in 1:(cols(log_terms) %/% stride)) {  // %/% divides and rounds down
      peak = fmax(peak, log_terms[, stride * k]);
    }
    return peak;
  }
}
data {
  int<lower=1> N;  // persons
  matrix[N, 10] table;  // columns: 1, x1, x2, x3, m1, m2, m3, y1, y2, y3
  real count;  // rows
  // root' * root is the cross-product of the rows of 1, x1, x2, x3, m1, m2, m3, y1, y2, y3
  matrix[10, 10] root;
  int<lower=2> Q;  // quadrature nodes
  vector[Q] log_weight;  // of each node in the sum
  matrix[N, Q] f_node;  // each person's nodes, in SDs from that person's centre

  // Numbers that fit the priors and the sampler to the data's scale
  vector[6] lambda_prior_sd;
  vector[3] beta_prior_sd;
  vector[9] nu_prior_mean;
  vector[9] nu_prior_sd;
  vector[9] psi_prior_sd;
  vector[3] sigma_prior_sd;
  vector<lower=0>[9] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[9] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[3] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[3] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[6] lambda_floor;
  matrix[6, 6] lambda_weights;
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[3] beta_floor;
  matrix[3, 6] beta_weights;
}
parameters {
  // Loadings, before the scaling below: [1] f =~ x2, [2] f =~ x3, [3] g =~ m2, [4] g =~ m3,
  // [5] h =~ y2, [6] h =~ y3
  vector[6] lambda_scaled;
  // Regression coefficients, before the scaling below: [1] h ~ f, [2] h ~ g, [3] h ~ f:g
  vector[3] beta_scaled;
  // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] m2 ~1, [6] m3 ~1, [7] y1 ~1,
  // [8] y2 ~1, [9] y3 ~1
  vector[9] nu;
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3,
  // [4] m1 ~~ m1, [5] m2 ~~ m2, [6] m3 ~~ m3, [7] y1 ~~ y1, [8] y2 ~~ y2, [9] y3 ~~ y3
  vector[9] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f, [2] g ~~ g, [3] h ~~ h
  vector[3] sigma_raw;
  cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[9] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[3] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[6] lambda_multiplier = sqrt(lambda_floor
      + lambda_weights * square(append_row(beta_scaled, sigma)));
  vector[6] lambda = lambda_scaled ./ lambda_multiplier;
  vector[3] beta_multiplier = sqrt(beta_floor
      + beta_weights * square(append_row(beta_scaled, sigma)));
  vector[3] beta = beta_scaled ./ beta_multiplier;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta ~ normal(0, beta_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  L_Omega ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling
  target += -sum(log(beta_multiplier));  // the Jacobian of that scaling

  // Loadings. Columns: f, g, h
  matrix[11, 3] Lambda = [
      [1, 0, 0],  // x1
      [lambda[1], 0, 0],  // x2
      [lambda[2], 0, 0],  // x3
      [0, 1, 0],  // m1
      [0, lambda[3], 0],  // m2
      [0, lambda[4], 0],  // m3
      [0, 0, 1],  // y1
      [0, 0, lambda[5]],  // y2
      [0, 0, lambda[6]],  // y3
      [1, 0, 0],  // f
      [0, 1, 0]];  // g
  // Paths. Columns: f, g, h
  matrix[3, 3] B = [
      [0, 0, 0],  // f
      [0, 0, 0],  // g
      [beta[1], beta[2], 0]];  // h
  // total effects, along all paths; A / B is A * inverse(B)
  matrix[11, 3] total = Lambda / (identity_matrix(3) - B);
  matrix[3, 3] L_Phi = diag_matrix([0, 0, sigma[3]]');  // Cholesky factor for f, g and h
  L_Phi[1:2, 1:2] = diag_pre_multiply(sigma[1:2], L_Omega);  // f, g
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[11, 11] Sigma = add_diag(tcrossprod(total * L_Phi),
      square(append_row(psi, rep_vector(0, 2))));
  vector[11] mu = append_row(nu, rep_vector(0, 2));  // the implied means
  // Slopes. Columns: the sum of the product terms in the equation of h
  matrix[3, 1] Gamma_inputs = [
      [0],  // f
      [0],  // g
      [1]];  // h
  matrix[11, 1] Delta = total * Gamma_inputs;  // reduced-form slopes

  // Let d be a row of the data, (1, x1, x2, x3, m1, m2, m3, y1, y2, y3), and t the unknown terms:
  // [1] f, [2] g, [3] the sum of the product terms in the equation of h.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
  // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[11, 13] to_residual = append_col(append_col(-mu, identity_matrix(11)), -Delta);
  matrix[11, 11] L = cholesky_decompose(Sigma);
  matrix[11, 13] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[11, 10] from_data = whitened[, 1:10];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[11, 3] from_latent = whitened[, 11:13];
  matrix[3, 3] W = crossprod(from_latent);
  matrix[10, 3] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  // The terms' covariance given a row's data, which only places the nodes. The data may say nothing
  // of a product, so its entry of W is raised by a share of 1e-10 to keep W invertible; 1e-20 does
  // that for an entry of exactly 0.
  matrix[3, 3] V = inverse_spd(add_diag(W[1:3, 1:3],
      [0, 0, 1e-10]' .* (diagonal(W[1:3, 1:3]) + 1e-20)));
  vector[N] f_centre = table * (to_score[, 1:3] * -V[, 1]);  // the mean of f given those data
  vector[N] score_f = table * to_score[, 1];
  vector[N] score_g = table * to_score[, 2];
  vector[N] score_h_products = table * to_score[, 3];

  // Integrate over f by adaptive quadrature, for all units at once: a weighted sum of the density
  // at nodes that lie where the unit's own data put f. log_term has the log of each term.
  matrix[N, Q] log_term;
  for (q in 1:Q) {
    vector[N] f = f_centre + sqrt(V[1, 1]) * f_node[, q];
    // Integrate exactly over g. In such a variable v, -2 * the log density is precision * v^2 + 2 *
    // b * v + the rest, where b is `linear` plus any `cross` coefficients times their variables. By
    // completing the square, the integral leaves log(precision) - b^2 / precision + the rest.
    vector[N] precision_g = W[2, 2] + f .* (2 * W[2, 3] * beta[3] + W[3, 3] * square(beta[3]) * f);
    vector[N] linear_g = score_g + f .* (W[1, 2] + W[1, 3] * beta[3] * f
        + beta[3] * score_h_products);
    vector[N] ratio_g = linear_g ./ precision_g;
    log_term[, q] = -0.5 * (log(precision_g) - linear_g .* ratio_g
        + f .* (2 * score_f + W[1, 1] * f)) + log_weight[q];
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
