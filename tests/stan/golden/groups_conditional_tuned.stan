// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   g =~ 1*m1 + m2 + m3
//   f ~~ g
//   f + g ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  vector[sum(N_by_group)] x1_all;
  vector[sum(N_by_group)] x2_all;
  vector[sum(N_by_group)] x3_all;
  vector[sum(N_by_group)] m1_all;
  vector[sum(N_by_group)] m2_all;
  vector[sum(N_by_group)] m3_all;
  // Where each group's values begin and end
  array[G] int first_row;
  array[G] int last_row;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[4] lambda_free_prior_sd;
  vector[6] nu_free_prior_mean;
  vector[6] nu_free_prior_sd;
  vector[4] alpha_free_prior_sd;
  vector[18] psi_free_prior_sd;
  vector[6] sigma_free_prior_sd;
  array[G, 4] int lambda_at;  // where each group's lambda stands in values
  array[G, 6] int psi_at;  // where each group's psi stands in values
  array[G, 2] int sigma_at;  // where each group's sigma stands in values
  array[G, 6] int nu_at;  // where each group's nu stands in values
  array[G, 2] int alpha_at;  // where each group's alpha stands in values
}
parameters {
  vector[4] lambda_free;  // Loadings, of all groups
  vector[6] nu_free;  // Intercepts, of all groups
  vector[4] alpha_free;  // Latent means and intercepts, of all groups
  vector<lower=0>[18] psi_free;  // Residual SDs, of all groups
  vector<lower=0>[6] sigma_free;  // SDs of latent variables or their disturbances, of all groups
  array[G] cholesky_factor_corr[2] L_Omega;  // Cholesky factor of the correlations of f, g
  matrix[sum(N_by_group), 2] z_all;  // standard normals behind f and g
}
transformed parameters {
  // Every distinct value, free or fixed. Groups that share a parameter point to the same entry.
  vector[39] values = append_row(append_row(append_row(lambda_free, nu_free), alpha_free),
      append_row(append_row(square(psi_free), square(sigma_free)), [0]'));
  vector[sum(N_by_group)] f_all;
  vector[sum(N_by_group)] g_all;
  for (g in 1:G) {  // each group in turn, with its own part of each variable
    // SDs of latent variables or their disturbances: [1] f ~~ f, [2] g ~~ g
    vector[2] sigma = sqrt(values[sigma_at[g]]);
    vector[2] alpha = values[alpha_at[g]];  // Latent means and intercepts: [1] f ~1, [2] g ~1
    int N = N_by_group[g];
    matrix[N, 2] z = z_all[first_row[g]:last_row[g]];
    // standard normals times a Cholesky factor
    matrix[N, 2] correlated = z * diag_pre_multiply(sigma, L_Omega[g])';
    vector[N] f = alpha[1] + correlated[, 1];
    vector[N] g_v = alpha[2] + correlated[, 2];

    f_all[first_row[g]:last_row[g]] = f;
    g_all[first_row[g]:last_row[g]] = g_v;
  }
}
model {
  // Priors
  lambda_free ~ normal(0, lambda_free_prior_sd);
  nu_free ~ normal(nu_free_prior_mean, nu_free_prior_sd);
  alpha_free ~ normal(0, alpha_free_prior_sd);
  psi_free ~ normal(0, psi_free_prior_sd);
  sigma_free ~ normal(0, sigma_free_prior_sd);
  for (g in 1:G) L_Omega[g] ~ lkj_corr_cholesky(1);

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    // Loadings: [1] f =~ x2, [2] f =~ x3, [3] g =~ m2, [4] g =~ m3
    vector[4] lambda = values[lambda_at[g]];
    // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] m1 ~~ m1, [5] m2 ~~ m2,
    // [6] m3 ~~ m3
    vector[6] psi = sqrt(values[psi_at[g]]);
    // Intercepts: [1] x1 ~1, [2] x2 ~1, [3] x3 ~1, [4] m1 ~1, [5] m2 ~1, [6] m3 ~1
    vector[6] nu = values[nu_at[g]];
    int N = N_by_group[g];
    vector[N] x1 = x1_all[first_row[g]:last_row[g]];
    vector[N] x2 = x2_all[first_row[g]:last_row[g]];
    vector[N] x3 = x3_all[first_row[g]:last_row[g]];
    vector[N] m1 = m1_all[first_row[g]:last_row[g]];
    vector[N] m2 = m2_all[first_row[g]:last_row[g]];
    vector[N] m3 = m3_all[first_row[g]:last_row[g]];
    matrix[N, 2] z = z_all[first_row[g]:last_row[g]];
    vector[N] f = f_all[first_row[g]:last_row[g]];
    vector[N] g_v = g_all[first_row[g]:last_row[g]];

    // Latent variables
    to_vector(z) ~ std_normal();

    // Observed variables
    x1 ~ normal(nu[1] + f, psi[1]);
    x2 ~ normal(nu[2] + lambda[1] * f, psi[2]);
    x3 ~ normal(nu[3] + lambda[2] * f, psi[3]);
    m1 ~ normal(nu[4] + g_v, psi[4]);
    m2 ~ normal(nu[5] + lambda[3] * g_v, psi[5]);
    m3 ~ normal(nu[6] + lambda[4] * g_v, psi[6]);
  }
}
