// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   f ~~ g
//   f + g ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
// The groups are, in order: south, north, west.
// Conditional form: each row has latent values of its own, which are sampled too.
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  array[3] vector[sum(N_by_group)] x_all;  // x1, x2, x3
  array[3] vector[sum(N_by_group)] m_all;  // m1, m2, m3
  // Where each group's values begin and end
  array[G] int first_row;
  array[G] int last_row;
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  array[G] vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_m;  // the items' intercepts
  vector[2] lambda_m_free;  // the items' loadings on g, except for m1
  array[G] vector<lower=0>[3] psi_m;  // the items' residual SDs
  vector[2] mean_f_free;  // f ~1
  vector<lower=0>[G] sd_f;
  vector[2] mean_g_free;  // g ~1
  vector<lower=0>[G] sd_g;
  array[G] cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  matrix[sum(N_by_group), 2] z_all;  // non-centred: independent z-scores behind f and g_v
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_m = append_row(1, lambda_m_free);  // a fixed loading gives its factor a scale
  // by group; a fixed one is the origin for the others
  vector[3] mean_f = append_row(0, mean_f_free);
  // by group; a fixed one is the origin for the others
  vector[3] mean_g = append_row(0, mean_g_free);
  vector[sum(N_by_group)] f_all;
  vector[sum(N_by_group)] g_all;
  for (g in 1:G) {  // each group in turn, with its own part of each variable
    int N = N_by_group[g];
    matrix[N, 2] z = z_all[first_row[g]:last_row[g]];
    // Cholesky factor of the covariance matrix
    matrix[2, 2] L_Sigma = diag_pre_multiply([sd_f[g], sd_g[g]]', L_Omega[g]);
    // If z is standard normal, z * L' has the covariance matrix L * L'.
    matrix[N, 2] deviation = z * L_Sigma';
    vector[N] f = mean_f[g] + deviation[, 1];  // each row's latent score
    vector[N] g_v = mean_g[g] + deviation[, 2];  // each row's latent score

    f_all[first_row[g]:last_row[g]] = f;
    g_all[first_row[g]:last_row[g]] = g_v;
  }
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  for (g in 1:3) psi_x[g] ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  nu_m ~ normal([1, 1.98, 2.9], [11.4, 9.94, 13.4]);
  lambda_m_free ~ normal(0, [2.63, 3.54]);
  for (g in 1:3) psi_m[g] ~ normal(0, [2.84, 2.49, 3.35]);  // half-normal
  mean_f_free ~ normal(0, [11.9, 12]);
  sd_f ~ normal(0, 2.98);  // half-normal
  mean_g_free ~ normal(0, 11.4);
  sd_g ~ normal(0, 2.84);  // half-normal
  for (g in 1:G) L_Omega[g] ~ lkj_corr_cholesky(1);

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    int N = N_by_group[g];
    array[3] vector[N] x = x_all[, first_row[g]:last_row[g]];
    array[3] vector[N] m = m_all[, first_row[g]:last_row[g]];
    matrix[N, 2] z = z_all[first_row[g]:last_row[g]];
    vector[N] f = f_all[first_row[g]:last_row[g]];
    vector[N] g_v = g_all[first_row[g]:last_row[g]];

    to_vector(z) ~ std_normal();
    for (i in 1:3) x[i] ~ normal(nu_x[i] + lambda_x[i] * f, psi_x[g][i]);
    for (i in 1:3) m[i] ~ normal(nu_m[i] + lambda_m[i] * g_v, psi_m[g][i]);
  }
}
generated quantities {
  array[G] real cov_f_g;  // f ~~ g
  for (g in 1:G) cov_f_g[g] = sd_f[g] * sd_g[g] * L_Omega[g][2, 1];
}
