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
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  real a;  // h =~ y2
  real b;  // h =~ y3
  vector<lower=0>[3] psi_y_within;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[3] nu_w;  // the items' intercepts
  vector[2] lambda_w_free;  // the items' loadings on u, except for w1
  vector<lower=0>[3] psi_w;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_h_within;
  real<lower=0> sd_u;
  real h_between_on_u;
  real<lower=0> sd_h_between;
  real intercept_s;
  real s_on_u;
  real<lower=0> sd_s;
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y_within = [1, a, b]';  // a fixed loading gives its factor a scale
  vector[3] lambda_y_between = [1, a, b]';  // a fixed loading gives its factor a scale
  vector[3] lambda_w = append_row(1, lambda_w_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  psi_x ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  a ~ normal(0, 2.53);
  b ~ normal(0, 3.24);
  psi_y_within ~ normal(0, [3.23, 2.72, 3.49]);  // half-normal
  nu_y ~ normal([0.8, 1.9, 2.9], [12.9, 10.9, 13.9]);
  nu_w ~ normal([-0.39, -0.37, -0.44], [7.78, 8.2, 8.74]);
  lambda_w_free ~ normal(0, [3.16, 3.37]);
  psi_w ~ normal(0, [1.95, 2.05, 2.19]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  sd_h_within ~ normal(0, 3.23);  // half-normal
  sd_u ~ normal(0, 1.95);  // half-normal
  h_between_on_u ~ normal(0, 8.29);
  sd_h_between ~ normal(0, 3.23);  // half-normal
  intercept_s ~ normal(0, 10.9);
  s_on_u ~ normal(0, 6.94);
  sd_s ~ normal(0, 2.7);  // half-normal

  // Between clusters
  // loadings on u
  vector[5] Lambda_between = [lambda_w[1], lambda_w[2], lambda_w[3], h_between_on_u, s_on_u]';
  vector[5] common_between = sd_u * Lambda_between;  // loadings on the standardized factor
  // the implied covariance
  matrix[5, 5] Sigma_between = add_diag(common_between * common_between',
      square([psi_w[1], psi_w[2], psi_w[3], sd_h_between, sd_s]'));
  vector[5] mu_between = [nu_w[1], nu_w[2], nu_w[3], 0, intercept_s]';  // the implied means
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
      [lambda_x[1], 0],  // x1
      [lambda_x[2], 0],  // x2
      [lambda_x[3], 0],  // x3
      [0, lambda_y_within[1]],  // y1
      [0, lambda_y_within[2]],  // y2
      [0, lambda_y_within[3]],  // y3
      [1, 0]];  // f
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  // the implied covariance
  matrix[7, 7] Sigma_within = add_diag(tcrossprod(diag_post_multiply(Lambda_within,
      [sd_f, sd_h_within]')), square([psi_x[1], psi_x[2], psi_x[3], psi_y_within[1],
      psi_y_within[2], psi_y_within[3], 0]'));
  // the implied means
  vector[7] mu_within = [nu_x[1], nu_x[2], nu_x[3], nu_y[1], nu_y[2], nu_y[3], 0]';
  // Direct slopes. Columns: the cluster's h, the sum of the product terms in the equation of h
  matrix[7, 2] Delta_direct_within = [
      [0, 0],  // x1
      [0, 0],  // x2
      [0, 0],  // x3
      [lambda_y_between[1], 0],  // y1
      [lambda_y_between[2], 0],  // y2
      [lambda_y_between[3], 0],  // y3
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
