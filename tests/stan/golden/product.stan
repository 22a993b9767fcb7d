// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + g + f:g
//   f ~~ g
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
  int<lower=1> N;  // persons
  matrix[N, 10] table;  // columns: 1, x1, x2, x3, m1, m2, m3, y1, y2, y3
  real count;  // rows
  // root' * root is the cross-product of the rows of 1, x1, x2, x3, m1, m2, m3, y1, y2, y3
  matrix[10, 10] root;
  int<lower=2> Q;  // quadrature nodes
  vector[Q] log_weight;
  matrix[N, Q] f_node;  // each person's nodes, in SDs from that person's centre
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings, except for m1
  vector<lower=0>[3] psi_m;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings, except for y1
  vector<lower=0>[3] psi_y;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  real h_on_f;
  real h_on_g;
  real h_on_f_by_g;
  real<lower=0> sd_h;
  real<lower=-1, upper=1> rho_f_g;  // the correlation for f ~~ g
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  psi_x ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  nu_m ~ normal([1, 1.98, 2.9], [11.4, 9.94, 13.4]);
  lambda_m_free ~ normal(0, [2.63, 3.54]);
  psi_m ~ normal(0, [2.84, 2.49, 3.35]);  // half-normal
  nu_y ~ normal([0.8, 1.9, 2.9], [12.9, 10.9, 13.9]);
  lambda_y_free ~ normal(0, [2.53, 3.24]);
  psi_y ~ normal(0, [3.23, 2.72, 3.49]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  sd_g ~ normal(0, 2.84);  // half-normal
  h_on_f ~ normal(0, 5.4);
  h_on_g ~ normal(0, 5.68);
  h_on_f_by_g ~ normal(0, 4.76);
  sd_h ~ normal(0, 3.23);  // half-normal
  rho_f_g ~ uniform(-1, 1);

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
      [h_on_f, h_on_g, 0]];  // h
  matrix[11, 3] total = Lambda / (identity_matrix(3) - B);  // total effects
  matrix[3, 3] L_Phi = diag_matrix([0, 0, sd_h]');  // Cholesky factor for f, g and h
  // f, g
  L_Phi[1:2, 1:2] = diag_pre_multiply([sd_f, sd_g]',
      cholesky_decompose([[1, rho_f_g], [rho_f_g, 1]]));
  // the implied covariance
  matrix[11, 11] Sigma = add_diag(tcrossprod(total * L_Phi),
      square([psi_x[1], psi_x[2], psi_x[3], psi_m[1], psi_m[2], psi_m[3], psi_y[1], psi_y[2],
      psi_y[3], 0, 0]'));
  vector[11] mu = [nu_x[1], nu_x[2], nu_x[3], nu_m[1], nu_m[2], nu_m[3], nu_y[1], nu_y[2], nu_y[3],
      0, 0]';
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
  matrix[11, 11] L = cholesky_decompose(Sigma);
  matrix[11, 13] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[11, 10] from_data = whitened[, 1:10];
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[11, 3] from_latent = whitened[, 11:13];
  matrix[3, 3] W = crossprod(from_latent);
  matrix[10, 3] to_score = from_data' * from_latent;
  // The latents' covariance given the data. The products have a flat prior, and a tiny ridge keeps
  // W invertible where the data say nothing of them.
  matrix[3, 3] V = inverse_spd(add_diag(W[1:3, 1:3],
      [0, 0, 1e-10]' .* (diagonal(W[1:3, 1:3]) + 1e-20)));
  vector[N] f_centre = table * (to_score[, 1:3] * -V[, 1]);
  vector[N] score_f = table * to_score[, 1];
  vector[N] score_g = table * to_score[, 2];
  vector[N] score_h_products = table * to_score[, 3];

  // Integrate over f by adaptive quadrature, for all units at once
  matrix[N, Q] log_term;
  for (q in 1:Q) {
    vector[N] f = f_centre + sqrt(V[1, 1]) * f_node[, q];
    // The density is now normal in g: complete the square to integrate exactly.
    vector[N] precision_1 = W[2, 2]
        + f .* (2 * h_on_f_by_g * W[2, 3] + square(h_on_f_by_g) * W[3, 3] * f);
    vector[N] information_1 = score_g
        + f .* (W[1, 2] + h_on_f_by_g * W[1, 3] * f + h_on_f_by_g * score_h_products);
    vector[N] ratio_1 = information_1 ./ precision_1;
    log_term[, q] = -0.5 * (log(precision_1) - information_1 .* ratio_1
        + f .* (2 * score_f + W[1, 1] * f)) + log_weight[q];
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
generated quantities {
  real cov_f_g = rho_f_g * sd_f * sd_g;  // f ~~ g
}
