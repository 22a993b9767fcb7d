// Written by semstan for this model:
//   level: within
//     f =~ 1*x1 + x2 + x3
//     h =~ 1*y1 + a*y2 + b*y3
//     h ~ rv("s")*f
//   level: between
//     u =~ 1*w1 + w2 + w3
//     h =~ 1*y1 + a*y2 + b*y3
//     h ~ u
//     s ~ u
//     y1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3; w1 ~~ w1
//     w2 ~~ w2; w3 ~~ w3; u ~~ u; h ~~ h
//     s ~~ s
//     s ~ 1
// The rows enter through each cluster's sums of products. Given s (integrated on quadrature nodes
// placed for each cluster), all other latents and cluster effects are integrated out exactly.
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
  int<lower=1> J;  // clusters
  vector[J] s_precision;  // of a normal approximation to the likelihood of the cluster's rows
  vector[J] s_information;  // that precision times its mean
  matrix[J, 4] table_between;  // columns: 1, w1, w2, w3
  real count_between;  // rows
  matrix[4, 4] root_between;  // root' * root is the cross-product of the rows of 1, w1, w2, w3
  matrix[J, 7] sums;  // the sums over the rows of 1, x1, x2, x3, y1, y2, y3
  matrix[J, 49] cross;  // the cross-products of those columns, flattened
  real count_within;  // rows
  // root' * root is the cross-product of the rows of 1, x1, x2, x3, y1, y2, y3
  matrix[7, 7] root_within;
  int<lower=2> Q;  // quadrature nodes
  vector[Q] log_weight;  // of each node in the sum
  vector[Q] node;  // in SDs from a cluster's mean

  // Numbers that fit the priors and the sampler to the data's scale
  vector[6] lambda_prior_sd;
  vector[2] beta_prior_sd;
  vector[9] nu_prior_mean;
  vector[9] nu_prior_sd;
  vector[1] alpha_prior_sd;
  vector[9] psi_prior_sd;
  vector[5] sigma_prior_sd;
  vector<lower=0>[9] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[9] psi_sharpness;  // more data bend it more sharply
  vector<lower=0>[5] sigma_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[5] sigma_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[6] lambda_floor;
  matrix[6, 5] lambda_weights;
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[2] beta_floor;
  matrix[2, 5] beta_weights;
  matrix[2, 2] beta_basis;
}
parameters {
  // Loadings, before the scaling below: [1] f =~ x2 [within], [2] f =~ x3 [within],
  // [3] h =~ y2 [within] (a), [4] h =~ y3 [within] (b), [5] u =~ w2 [between],
  // [6] u =~ w3 [between]
  vector[6] lambda_scaled;
  // Regression coefficients, before the scaling below: [1] h ~ u [between], [2] s ~ u [between]
  vector[2] beta_scaled;
  // Intercepts: [1] x1 ~1 [within], [2] x2 ~1 [within], [3] x3 ~1 [within], [4] w1 ~1 [between],
  // [5] w2 ~1 [between], [6] w3 ~1 [between], [7] y1 ~1 [between], [8] y2 ~1 [between],
  // [9] y3 ~1 [between]
  vector[9] nu;
  vector[1] alpha;  // Latent means and intercepts: [1] s ~1 [between]
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1 [within], [2] x2 ~~ x2 [within],
  // [3] x3 ~~ x3 [within], [4] y1 ~~ y1 [within], [5] y2 ~~ y2 [within], [6] y3 ~~ y3 [within],
  // [7] w1 ~~ w1 [between], [8] w2 ~~ w2 [between], [9] w3 ~~ w3 [between]
  vector[9] psi_raw;
  // SDs of latent variables or their disturbances, before the softplus that gives sigma:
  // [1] f ~~ f [within], [2] h ~~ h [within], [3] u ~~ u [between], [4] h ~~ h [between],
  // [5] s ~~ s [between]
  vector[5] sigma_raw;
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[9] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);
  vector<lower=0>[5] sigma = sigma_softplus_scale .* log1p_exp(sigma_sharpness .* sigma_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[6] lambda_multiplier = sqrt(lambda_floor + lambda_weights * square(sigma));
  vector[6] lambda = lambda_scaled ./ lambda_multiplier;
  vector[2] beta_multiplier = sqrt(beta_floor + beta_weights * square(sigma));
  vector[2] beta_orthogonal = beta_scaled ./ beta_multiplier;
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[2] beta = beta_basis * beta_orthogonal;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  alpha ~ normal(0, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_sharpness .* sigma_raw));  // the softplus's Jacobian
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling
  target += -sum(log(beta_multiplier));  // the Jacobian of that scaling

  // Between clusters
  vector[5] Lambda_between = [1, lambda[5], lambda[6], beta[1], beta[2]]';  // loadings on u
  vector[5] common_between = sigma[3] * Lambda_between;  // loadings on the standardized factor
  // the implied covariance
  matrix[5, 5] Sigma_between = add_diag(common_between * common_between',
      square([psi[7], psi[8], psi[9], sigma[4], sigma[5]]'));
  vector[5] mu_between = [nu[4], nu[5], nu[6], 0, alpha[1]]';  // the implied means
  // Cluster effects are measured from their means, which keeps the digits when predictors are far
  // from 0.
  vector[1] effect_means = mu_between[4:4];
  mu_between[4:4] = rep_vector(0, 1);

  // Let d be a row of the data, (1, w1, w2, w3), and t the unknown terms: [1] h, [2] s.
  // The residual, which is to_residual_between * (d, t), is multi_normal(0, Sigma_between).
  // Dividing it by the Cholesky factor L_between leaves independent standard normals,
  // from_data * d + from_latent * t. So -2 * the log density is the log determinant plus their
  // squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[5, 6] to_residual_between = append_col(-mu_between, identity_matrix(5));
  matrix[5, 5] L_between = cholesky_decompose(Sigma_between);
  matrix[5, 6] whitened_between = mdivide_left_tri_low(L_between, to_residual_between);
  matrix[5, 4] from_data_between = whitened_between[, 1:4];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count_between * sum(log(diagonal(L_between)))
      - 0.5 * sum(square(from_data_between * root_between'));
  matrix[5, 2] from_latent_between = whitened_between[, 5:6];
  matrix[2, 2] W_between = crossprod(from_latent_between);
  // a row's scores are d' * to_score
  matrix[4, 2] to_score_between = from_data_between' * from_latent_between;
  // the latents' covariance given a row's data
  matrix[2, 2] V_between = inverse_spd(W_between[1:2, 1:2]);
  // the mean of s given those data
  vector[J] s_centre = table_between * (to_score_between[, 1:2] * -V_between[, 2]);
  vector[J] score_h_between = table_between * to_score_between[, 1];
  vector[J] score_s_between = table_between * to_score_between[, 2];

  // Within clusters
  // Loadings. Columns: f, h
  matrix[7, 2] Lambda_within = [
      [1, 0],  // x1
      [lambda[1], 0],  // x2
      [lambda[2], 0],  // x3
      [0, 1],  // y1
      [0, lambda[3]],  // y2
      [0, lambda[4]],  // y3
      [1, 0]];  // f
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[7, 7] Sigma_within = add_diag(tcrossprod(diag_post_multiply(Lambda_within, sigma[1:2])),
      square(append_row(psi[1:6], 0)));
  vector[7] mu_within = [nu[1], nu[2], nu[3], nu[7], nu[8], nu[9], 0]';  // the implied means
  // Direct slopes. Columns: the cluster's h, the sum of the product terms in the equation of h
  matrix[7, 2] Delta_direct_within = [
      [0, 0],  // x1
      [0, 0],  // x2
      [0, 0],  // x3
      [1, 0],  // y1
      [lambda[3], 0],  // y2
      [lambda[4], 0],  // y3
      [0, 0]];  // f
  // Slopes. Columns: the cluster's h, the sum of the product terms in the equation of h
  matrix[2, 2] Gamma_inputs_within = [
      [0, 0],  // f
      [0, 1]];  // h
  // reduced-form slopes
  matrix[7, 2] Delta_within = Delta_direct_within + Lambda_within * Gamma_inputs_within;
  mu_within += Delta_within[, 1] * effect_means[1];

  // Let d be a row of the data, (1, x1, x2, x3, y1, y2, y3), and t the unknown terms: [1] f,
  // [2] the cluster's h, [3] the sum of the product terms in the equation of h.
  // The residual, which is to_residual_within * (d, t), is multi_normal(0, Sigma_within). Dividing
  // it by the Cholesky factor L_within leaves independent standard normals,
  // from_data * d + from_latent * t. So -2 * the log density is the log determinant plus their
  // squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[7, 10] to_residual_within =
      append_col(append_col(-mu_within, identity_matrix(7)), -Delta_within);
  matrix[7, 7] L_within = cholesky_decompose(Sigma_within);
  matrix[7, 10] whitened_within = mdivide_left_tri_low(L_within, to_residual_within);
  matrix[7, 7] from_data_within = whitened_within[, 1:7];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count_within * sum(log(diagonal(L_within)))
      - 0.5 * sum(square(from_data_within * root_within'));
  matrix[7, 3] from_latent_within = whitened_within[, 8:10];
  matrix[3, 3] W_within = crossprod(from_latent_within);
  // a row's scores are d' * to_score
  matrix[7, 3] to_score_within = from_data_within' * from_latent_within;
  vector[J] sum_score_h = sums * to_score_within[, 2];
  vector[J] sum_score_f_score_f = cross * to_vector(to_score_within[, 1] * to_score_within[, 1]');
  vector[J] sum_score_f = sums * to_score_within[, 1];
  vector[J] sum_score_f_score_h_products =
      cross * to_vector(to_score_within[, 1] * to_score_within[, 3]');
  vector[J] sum_score_h_products = sums * to_score_within[, 3];
  vector[J] sum_score_h_products_score_h_products =
      cross * to_vector(to_score_within[, 3] * to_score_within[, 3]');
  // A cluster's log density is the sum of its rows', so from here on sums of products stand for d
  // and the scores.

  // A normal approximation to each unit's posterior of s. It only sets a centre and a scale, so it
  // affects the speed and not the result.
  vector[J] s_sd = inv_sqrt(inv_square(sqrt(V_between[2, 2])) + s_precision);
  vector[J] s_mean = square(s_sd) .* (inv_square(sqrt(V_between[2, 2])) * s_centre + s_information);

  // Integrate over s by adaptive quadrature, for all units at once: a weighted sum of the density
  // at nodes that lie where the unit's own data put s. log_term has the log of each term.
  matrix[J, Q] log_term;
  for (q in 1:Q) {
    vector[J] s = s_mean + node[q] * s_sd;
    // Integrate exactly over f. In such a variable v, -2 * the log density is precision * v^2 + 2 *
    // b * v + the rest, where b is `linear` plus any `cross` coefficients times their variables. By
    // completing the square, the integral leaves log(precision) - b^2 / precision + the rest.
    vector[J] precision_within_f = W_within[1, 1] + s .* (2 * W_within[1, 3] + W_within[3, 3] * s);
    vector[J] cross_within_f_h = W_within[1, 2] + W_within[2, 3] * s;
    vector[J] ratio_within_f_score1 = rep_vector(1, J) ./ precision_within_f;
    vector[J] ratio_within_f_h = cross_within_f_h ./ precision_within_f;
    vector[J] ratio_within_f_score3 = s ./ precision_within_f;
    // Integrate exactly over h. In such a variable v, -2 * the log density is precision * v^2 + 2 *
    // b * v + the rest, where b is `linear` plus any `cross` coefficients times their variables. By
    // completing the square, the integral leaves log(precision) - b^2 / precision + the rest.
    vector[J] precision_h = W_between[1, 1]
        + sums[, 1] .* (W_within[2, 2] - cross_within_f_h .* ratio_within_f_h);
    vector[J] linear_h = sum_score_h - cross_within_f_h .* ratio_within_f_score1 .* sum_score_f
        + score_h_between + s .* (-ratio_within_f_h .* sum_score_h_products + W_between[1, 2]);
    vector[J] ratio_h = linear_h ./ precision_h;
    log_term[, q] = -0.5 * (log(precision_h) + log(precision_within_f) .* sums[, 1]
        - ratio_within_f_score1 .* sum_score_f_score_f - linear_h .* ratio_h
        + s .* (-2 * ratio_within_f_score1 .* sum_score_f_score_h_products
        - ratio_within_f_score3 .* sum_score_h_products_score_h_products + 2 * score_s_between
        + W_between[2, 2] * s)) + log_weight[q];
  }
  // log(sum(exp(log_term))) for each unit is peak + log(relative). Taking out the peak prevents
  // underflow.
  vector[J] peak = row_peaks(log_term);
  vector[J] relative = exp(log_term[, 1] - peak);
  for (q in 2:Q) {
    relative += exp(log_term[, q] - peak);
  }
  target += sum(peak + log(relative));
  target += sum(log(s_sd));  // the Jacobian of standardizing s
}
