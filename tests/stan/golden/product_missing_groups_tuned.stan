// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + g + f:g
//   f ~~ g
//   f + g + h ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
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
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // persons
  matrix[sum(N_by_group), 10] table_all;  // columns: 1, x1, x2, x3, m1, m2, m3, y1, y2, y3
  array[G] real filled_count_all;  // the rows with few missing values
  // a root of their cross-product, with means in place of those values
  array[G] matrix[10, 10] filled_root_all;
  array[G] int<lower=0> P_by_group;  // missingness patterns
  array[G] int<lower=0> S_by_group;  // their observed variables, in all
  array[sum(S_by_group)] int observed_all;  // the variables that each pattern has, end to end
  array[sum(P_by_group)] int observed_from_all;
  array[sum(P_by_group)] int observed_to_all;
  array[sum(N_by_group)] int pattern_all;  // each unit's pattern, by which the units are sorted
  array[sum(P_by_group)] int unit_from_all;
  array[sum(P_by_group)] int unit_to_all;
  vector[sum(P_by_group)] count_all;  // each pattern's rows
  array[G] int<lower=0> R_by_group;  // rows of all the roots
  // for each pattern, a root of the cross-product of 1, x1, x2, x3, m1, m2, m3, y1, y2, y3
  matrix[sum(R_by_group), 10] root_all;
  array[sum(P_by_group)] int root_from_all;
  array[sum(P_by_group)] int root_to_all;
  array[G] int<lower=0> S_filled_by_group;
  // the columns of d that each pattern lacks, end to end; none if it lacks many
  array[sum(S_filled_by_group)] int filled_all;
  array[sum(P_by_group)] int filled_from_all;
  array[sum(P_by_group)] int filled_to_all;
  int<lower=2> Q;  // quadrature nodes
  vector[Q] log_weight;  // of each node in the sum
  matrix[sum(N_by_group), Q] f_node_all;  // each person's nodes, in SDs from that person's centre
  // Where each group's values begin and end
  array[G] int first_row;
  array[G] int last_row;
  array[G] int P_from;
  array[G] int P_to;
  array[G] int S_from;
  array[G] int S_to;
  array[G] int R_from;
  array[G] int R_to;
  array[G] int S_filled_from;
  array[G] int S_filled_to;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[6] lambda_free_prior_sd;
  vector[9] beta_free_prior_sd;
  vector[9] nu_free_prior_mean;
  vector[9] nu_free_prior_sd;
  vector[6] alpha_free_prior_sd;
  vector[27] psi_free_prior_sd;
  vector[9] sigma_free_prior_sd;
  vector<lower=0>[27] psi_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[27] psi_free_sharpness;  // more data bend it more sharply
  vector<lower=0>[9] sigma_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[9] sigma_free_sharpness;  // more data bend it more sharply
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[9] beta_free_floor;
  int<lower=0> beta_free_weights_size;  // a sparse matrix, stored row by row
  array[10] int beta_free_weights_from;
  vector[beta_free_weights_size] beta_free_weights;
  array[beta_free_weights_size] int beta_free_weights_at;
  int<lower=0> beta_free_basis_size;  // the basis is a sparse matrix, stored row by row
  array[10] int beta_free_basis_from;
  vector[beta_free_basis_size] beta_free_basis;
  array[beta_free_basis_size] int beta_free_basis_at;
  array[G, 6] int lambda_at;  // where each group's lambda stands in values
  array[G, 3] int beta_at;  // where each group's beta stands in values
  array[G, 9] int psi_at;  // where each group's psi stands in values
  array[G, 3] int sigma_at;  // where each group's sigma stands in values
  array[G, 9] int nu_at;  // where each group's nu stands in values
  array[G, 3] int alpha_at;  // where each group's alpha stands in values
}
parameters {
  vector[6] lambda_free;  // Loadings, of all groups
  vector[9] beta_free_scaled;  // Regression coefficients, of all groups
  vector[9] nu_free;  // Intercepts, of all groups
  vector[6] alpha_free;  // Latent means and intercepts, of all groups
  vector[27] psi_free_raw;  // Residual SDs, of all groups
  vector[9] sigma_free_raw;  // SDs of latent variables or their disturbances, of all groups
  array[G] cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[27] psi_free =
      psi_free_softplus_scale .* log1p_exp(psi_free_sharpness .* psi_free_raw);
  vector<lower=0>[9] sigma_free =
      sigma_free_softplus_scale .* log1p_exp(sigma_free_sharpness .* sigma_free_raw);

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[9] beta_free_multiplier =
      sqrt(beta_free_floor + csr_matrix_times_vector(9, 9, beta_free_weights, beta_free_weights_at,
      beta_free_weights_from, square(sigma_free)));
  vector[9] beta_free_orthogonal = beta_free_scaled ./ beta_free_multiplier;
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[9] beta_free = csr_matrix_times_vector(9, 9, beta_free_basis, beta_free_basis_at,
      beta_free_basis_from, beta_free_orthogonal);
  // Every distinct value, free or fixed. Groups that share a parameter point to the same entry.
  vector[67] values = append_row(append_row(append_row(lambda_free, beta_free),
      append_row(nu_free, alpha_free)),
      append_row(append_row(square(psi_free), square(sigma_free)), [0]'));
}
model {
  // Priors
  lambda_free ~ normal(0, lambda_free_prior_sd);
  beta_free_orthogonal ~ normal(0, beta_free_prior_sd);
  nu_free ~ normal(nu_free_prior_mean, nu_free_prior_sd);
  alpha_free ~ normal(0, alpha_free_prior_sd);
  psi_free ~ normal(0, psi_free_prior_sd);
  sigma_free ~ normal(0, sigma_free_prior_sd);
  for (g in 1:G) L_Omega[g] ~ lkj_corr_cholesky(1);
  target += sum(log_inv_logit(psi_free_sharpness .* psi_free_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_free_sharpness .* sigma_free_raw));  // the softplus's Jacobian
  target += -sum(log(beta_free_multiplier));  // the Jacobian of that scaling

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    // Loadings: [1] f =~ x2, [2] f =~ x3, [3] g =~ m2, [4] g =~ m3, [5] h =~ y2, [6] h =~ y3
    vector[6] lambda = values[lambda_at[g]];
    // Regression coefficients: [1] h ~ f, [2] h ~ g, [3] h ~ f:g
    vector[3] beta = values[beta_at[g]];
    // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] m1 ~~ m1, [5] m2 ~~ m2,
    // [6] m3 ~~ m3, [7] y1 ~~ y1, [8] y2 ~~ y2, [9] y3 ~~ y3
    vector[9] psi = sqrt(values[psi_at[g]]);
    // SDs of latent variables or their disturbances: [1] f ~~ f, [2] g ~~ g, [3] h ~~ h
    vector[3] sigma = sqrt(values[sigma_at[g]]);
    // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] m2 ~1, [6] m3 ~1, [7] y1 ~1,
    // [8] y2 ~1, [9] y3 ~1
    vector[9] nu = values[nu_at[g]];
    // Latent means and intercepts: [1] f ~1, [2] g ~1, [3] h ~1
    vector[3] alpha = values[alpha_at[g]];
    int N = N_by_group[g];
    matrix[N, 10] table = table_all[first_row[g]:last_row[g]];
    real filled_count = filled_count_all[g];
    matrix[10, 10] filled_root = filled_root_all[g];
    int P = P_by_group[g];
    int S = S_by_group[g];
    array[S] int observed = observed_all[S_from[g]:S_to[g]];
    array[P] int observed_from = observed_from_all[P_from[g]:P_to[g]];
    array[P] int observed_to = observed_to_all[P_from[g]:P_to[g]];
    array[N] int pattern = pattern_all[first_row[g]:last_row[g]];
    array[P] int unit_from = unit_from_all[P_from[g]:P_to[g]];
    array[P] int unit_to = unit_to_all[P_from[g]:P_to[g]];
    vector[P] count = count_all[P_from[g]:P_to[g]];
    int R = R_by_group[g];
    matrix[R, 10] root = root_all[R_from[g]:R_to[g]];
    array[P] int root_from = root_from_all[P_from[g]:P_to[g]];
    array[P] int root_to = root_to_all[P_from[g]:P_to[g]];
    int S_filled = S_filled_by_group[g];
    array[S_filled] int filled = filled_all[S_filled_from[g]:S_filled_to[g]];
    array[P] int filled_from = filled_from_all[P_from[g]:P_to[g]];
    array[P] int filled_to = filled_to_all[P_from[g]:P_to[g]];
    matrix[N, Q] f_node = f_node_all[first_row[g]:last_row[g]];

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
    L_Phi[1:2, 1:2] = diag_pre_multiply(sigma[1:2], L_Omega[g]);  // f, g
    // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
    // this is Lambda * Phi * Lambda' + Theta.
    // the implied covariance
    matrix[11, 11] Sigma = add_diag(tcrossprod(total * L_Phi),
        square(append_row(psi, rep_vector(0, 2))));
    vector[11] mu = append_row(nu, rep_vector(0, 2)) + total * alpha;  // the implied means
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
    // Rows with few missing values are first counted as complete.
    matrix[11, 11] L_complete = cholesky_decompose(Sigma);
    matrix[11, 13] whitened_complete = mdivide_left_tri_low(L_complete, to_residual);
    target += -filled_count * sum(log(diagonal(L_complete)))
        - 0.5 * sum(square(whitened_complete[, 1:10] * filled_root'));
    matrix[13, 13] gram = crossprod(whitened_complete);  // of the quadratic form in (d, t)
    matrix[13, 3] gram_terms = gram[, 11:13];
    vector[N] f_centre;
    vector[N] score_f;
    vector[N] score_g;
    vector[N] score_h_products;
    matrix[P, 7] by_pattern;  // numbers that a pattern's units share, handed to them below
    // Each missingness pattern keeps only the n variables that it has.
    for (p in 1:P) {
      int n = observed_to[p] - observed_from[p] + 1;
      array[n] int has = observed[observed_from[p]:observed_to[p]];
      int n_filled = filled_to[p] - filled_from[p] + 1;
      matrix[13, 3] own_terms;  // gram_terms for this pattern
      if (n_filled > 0) {
        // Integrating those values out again needs only their block of the form.
        array[n_filled] int lacks = filled[filled_from[p]:filled_to[p]];
        matrix[n_filled, n_filled] L = cholesky_decompose(gram[lacks, lacks]);
        matrix[n_filled, 13] removed = mdivide_left_tri_low(L, gram[lacks]);
        // With 1e-10, rounding near a singular covariance matrix can only lower the density, and
        // makes no false peak.
        target += -count[p] * sum(log(diagonal(L)))
            + 0.5 * (1 - 1e-10) * sum(square(removed[, 1:10] * root[root_from[p]:root_to[p]]'));
        own_terms = gram_terms - removed' * removed[, 11:13];
      } else {
        matrix[n, n] L = cholesky_decompose(Sigma[has, has]);
        matrix[n, 13] whitened = mdivide_left_tri_low(L, to_residual[has]);
        target += -count[p] * sum(log(diagonal(L)))
            - 0.5 * sum(square(whitened[, 1:10] * root[root_from[p]:root_to[p]]'));
        own_terms = whitened' * whitened[, 11:13];
      }
      matrix[3, 3] W = own_terms[11:13];
      W = 0.5 * (W + W');  // exactly symmetric
      matrix[10, 3] to_score = own_terms[1:10];  // a row's scores are d' * to_score
      // The terms' covariance given a row's data, which only places the nodes. The data may say
      // nothing of a product, so its entry of W is raised by a share of 1e-10 to keep W invertible;
      // 1e-20 does that for an entry of exactly 0.
      matrix[3, 3] V = inverse_spd(add_diag(W[1:3, 1:3],
          [0, 0, 1e-10]' .* (diagonal(gram_terms[11:13][1:3, 1:3]) + 1e-20)));
      // the mean of f given those data
      f_centre[unit_from[p]:unit_to[p]] =
          table[unit_from[p]:unit_to[p]] * (to_score[, 1:3] * -V[, 1]);
      score_f[unit_from[p]:unit_to[p]] = table[unit_from[p]:unit_to[p]] * to_score[, 1];
      score_g[unit_from[p]:unit_to[p]] = table[unit_from[p]:unit_to[p]] * to_score[, 2];
      score_h_products[unit_from[p]:unit_to[p]] = table[unit_from[p]:unit_to[p]] * to_score[, 3];
      by_pattern[p] = [sqrt(V[1, 1]), W[1, 1], W[1, 2], W[1, 3], W[2, 2], W[2, 3], W[3, 3]];
    }
    vector[N] f_scale = by_pattern[, 1][pattern];
    vector[N] W_1_1 = by_pattern[, 2][pattern];
    vector[N] W_1_2 = by_pattern[, 3][pattern];
    vector[N] W_1_3 = by_pattern[, 4][pattern];
    vector[N] W_2_2 = by_pattern[, 5][pattern];
    vector[N] W_2_3 = by_pattern[, 6][pattern];
    vector[N] W_3_3 = by_pattern[, 7][pattern];

    // Integrate over f by adaptive quadrature, for all units at once: a weighted sum of the density
    // at nodes that lie where the unit's own data put f. log_term has the log of each term.
    matrix[N, Q] log_term;
    for (q in 1:Q) {
      vector[N] f = f_centre + f_scale .* f_node[, q];
      // Integrate exactly over g. In such a variable v, -2 * the log density is precision * v^2 + 2
      // * b * v + the rest, where b is `linear` plus any `cross` coefficients times their
      // variables. By completing the square, the integral leaves log(precision) - b^2 / precision +
      // the rest.
      vector[N] precision_g = W_2_2 + f .* (2 * beta[3] * W_2_3 + square(beta[3]) * f .* W_3_3);
      vector[N] linear_g = score_g
          + f .* (W_1_2 + beta[3] * f .* W_1_3 + beta[3] * score_h_products);
      vector[N] ratio_g = linear_g ./ precision_g;
      log_term[, q] = -0.5 * (log(precision_g) - linear_g .* ratio_g
          + f .* (2 * score_f + f .* W_1_1)) + log_weight[q];
    }
    // log(sum(exp(log_term))) for each unit is peak + log(relative). Taking out the peak prevents
    // underflow.
    vector[N] peak = row_peaks(log_term);
    vector[N] relative = exp(log_term[, 1] - peak);
    for (q in 2:Q) {
      relative += exp(log_term[, q] - peak);
    }
    target += sum(peak + log(relative));
    target += sum(log(f_scale));  // the Jacobian of standardizing f
  }
}
