// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + g + f:g
//   f ~~ g
//   f + g + h ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
// The groups are, in order: south, north, west.
// Given f (integrated on quadrature nodes placed for each person), all other latent variables are
// integrated out exactly.
functions {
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
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // persons
  matrix[sum(N_by_group), 10] table_all;  // columns: 1, x1, x2, x3, m1, m2, m3, y1, y2, y3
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
  int<lower=2> Q;  // quadrature nodes
  vector[Q] log_weight;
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
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings, except for x1
  array[G] vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings, except for m1
  array[G] vector<lower=0>[3] psi_m;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings, except for y1
  array[G] vector<lower=0>[3] psi_y;  // the items' residual SDs
  vector[2] mean_f_free;  // f ~1
  vector<lower=0>[G] sd_f;
  vector[2] mean_g_free;  // g ~1
  vector<lower=0>[G] sd_g;
  vector[2] intercept_h_free;  // h ~1
  vector[G] h_on_f;
  vector[G] h_on_g;
  vector[G] h_on_f_by_g;
  vector<lower=0>[G] sd_h;
  vector<lower=-1, upper=1>[G] rho_f_g;  // the correlation for f ~~ g
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
  vector[3] mean_f = append_row(0, mean_f_free);
  vector[3] mean_g = append_row(0, mean_g_free);
  vector[3] intercept_h = append_row(0, intercept_h_free);
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.59, 3.58]);
  for (g in 1:3) psi_x[g] ~ normal(0, [2.97, 2.57, 3.54]);  // half-normal
  nu_m ~ normal([1, 1.98, 2.9], [11.4, 9.94, 13.4]);
  lambda_m_free ~ normal(0, [2.63, 3.54]);
  for (g in 1:3) psi_m[g] ~ normal(0, [2.84, 2.49, 3.35]);  // half-normal
  nu_y ~ normal([0.8, 1.9, 2.9], [13.1, 10.7, 14.1]);
  lambda_y_free ~ normal(0, [2.44, 3.23]);
  for (g in 1:3) psi_y[g] ~ normal(0, [3.27, 2.66, 3.52]);  // half-normal
  mean_f_free ~ normal(0, 11.9);
  sd_f ~ normal(0, 2.97);  // half-normal
  mean_g_free ~ normal(0, 11.4);
  sd_g ~ normal(0, 2.84);  // half-normal
  intercept_h_free ~ normal(0, [13.3, 13.1]);
  h_on_f ~ normal(0, 5.51);
  h_on_g ~ normal(0, 5.76);
  h_on_f_by_g ~ normal(0, 4.85);
  sd_h ~ normal(0, 3.27);  // half-normal
  rho_f_g ~ uniform(-1, 1);

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    int N = N_by_group[g];
    matrix[N, 10] table = table_all[first_row[g]:last_row[g]];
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
    matrix[N, Q] f_node = f_node_all[first_row[g]:last_row[g]];

    // Loadings. Columns: f, g, h
    matrix[11, 3] Lambda = [
        [lambda_x[1], 0, 0],  // x1
        [lambda_x[2], 0, 0],  // x2
        [lambda_x[3], 0, 0],  // x3
        [0, lambda_m[1], 0],  // m1
        [0, lambda_m[2], 0],  // m2
        [0, lambda_m[3], 0],  // m3
        [0, 0, lambda_y[1]],  // y1
        [0, 0, lambda_y[2]],  // y2
        [0, 0, lambda_y[3]],  // y3
        [1, 0, 0],  // f
        [0, 1, 0]];  // g
    // Paths. Columns: f, g, h
    matrix[3, 3] B = [
        [0, 0, 0],  // f
        [0, 0, 0],  // g
        [h_on_f[g], h_on_g[g], 0]];  // h
    matrix[11, 3] total = Lambda / (identity_matrix(3) - B);  // total effects
    matrix[3, 3] L_Phi = diag_matrix([0, 0, sd_h[g]]');  // Cholesky factor for f, g and h
    // f, g
    L_Phi[1:2, 1:2] = diag_pre_multiply([sd_f[g], sd_g[g]]',
        cholesky_decompose([[1, rho_f_g[g]], [rho_f_g[g], 1]]));
    // the implied covariance
    matrix[11, 11] Sigma = add_diag(tcrossprod(total * L_Phi),
        square([psi_x[g][1], psi_x[g][2], psi_x[g][3], psi_m[g][1], psi_m[g][2], psi_m[g][3],
        psi_y[g][1], psi_y[g][2], psi_y[g][3], 0, 0]'));
    vector[11] mu = [nu_x[1], nu_x[2], nu_x[3], nu_m[1], nu_m[2], nu_m[3], nu_y[1], nu_y[2],
        nu_y[3], 0, 0]' + total * [mean_f[g], mean_g[g], intercept_h[g]]';
    // Slopes. Columns: the products that act on h
    matrix[3, 1] Gamma_inputs = [
        [0],  // f
        [0],  // g
        [1]];  // h
    matrix[11, 1] Delta = total * Gamma_inputs;  // reduced-form slopes

    // The latent terms are f, g, the products that act on h. Given them this is a regression, whose
    // whitened residual is from_data * (1, x, y) + from_latent * terms. Its square is that of the
    // first part, plus 2 * score' * terms + terms' * W * terms.
    matrix[11, 13] to_residual = append_col(append_col(-mu, identity_matrix(11)), -Delta);
    vector[N] f_centre;
    vector[N] score_f;
    vector[N] score_g;
    vector[N] score_h_products;
    matrix[P, 7] by_pattern;
    for (p in 1:P) {
      int n = observed_to[p] - observed_from[p] + 1;
      array[n] int has = observed[observed_from[p]:observed_to[p]];
      matrix[n, n] L = cholesky_decompose(Sigma[has, has]);
      matrix[n, 13] whitened = mdivide_left_tri_low(L, to_residual[has]);
      matrix[n, 10] from_data = whitened[, 1:10];
      target += -count[p] * sum(log(diagonal(L)))
          - 0.5 * sum(square(from_data * root[root_from[p]:root_to[p]]'));
      matrix[n, 3] from_latent = whitened[, 11:13];
      matrix[3, 3] W = crossprod(from_latent);
      matrix[10, 3] to_score = from_data' * from_latent;
      // The latents' covariance given the data. The products have a flat prior, and a tiny ridge
      // keeps W invertible where the data say nothing of them.
      matrix[3, 3] V = inverse_spd(add_diag(W[1:3, 1:3],
          [0, 0, 1e-10]' .* (diagonal(W[1:3, 1:3]) + 1e-20)));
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

    // Integrate over f by adaptive quadrature, for all units at once
    matrix[N, Q] log_term;
    for (q in 1:Q) {
      vector[N] f = f_centre + f_scale .* f_node[, q];
      // The density is now normal in g: complete the square to integrate exactly.
      vector[N] precision_1 = W_2_2
          + f .* (2 * h_on_f_by_g[g] * W_2_3 + square(h_on_f_by_g[g]) * f .* W_3_3);
      vector[N] information_1 = score_g
          + f .* (W_1_2 + h_on_f_by_g[g] * f .* W_1_3 + h_on_f_by_g[g] * score_h_products);
      vector[N] ratio_1 = information_1 ./ precision_1;
      log_term[, q] = -0.5 * (log(precision_1) - information_1 .* ratio_1
          + f .* (2 * score_f + f .* W_1_1)) + log_weight[q];
    }
    // Each row's log_sum_exp
    vector[N] peak = row_peaks(log_term);
    vector[N] relative = exp(log_term[, 1] - peak);
    for (q in 2:Q) {
      relative += exp(log_term[, q] - peak);
    }
    target += sum(peak + log(relative));
    target += sum(log(f_scale));  // the Jacobian of standardizing f
  }
}
generated quantities {
  array[G] real cov_f_g;  // f ~~ g
  for (g in 1:G) cov_f_g[g] = rho_f_g[g] * sd_f[g] * sd_g[g];
}
