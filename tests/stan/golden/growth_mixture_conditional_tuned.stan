// Written by semstan for this model:
//   i =~ 1*x1 + 1*x2 + 1*x3 + 1*x4
//   s =~ 0*x1 + 1*x2 + 2*x3 + 3*x4
//   i ~~ s
//   x1 + x2 + x3 + x4 ~ 0*1
//   i + s + class ~ 1
//   # residual variances equal across classes
//   # latent variances equal across classes
//   # covariances equal across classes
// A row's class is unknown, so it is summed out:
//   p(row) = sum over k of p(class k) * p(row | class k).
// Conditional form: the other unknowns are sampled. Only the equations that differ between classes
// stand inside the sum.
functions {
  // For each row r of `residual`, the multivariate normal log density less a constant:
  // -0.5 * log(det(Sigma)) - 0.5 * r * inverse(Sigma) * r'. Stan's own gives only their sum.
  vector multi_normal_log_p(matrix residual, matrix Sigma) {
    matrix[rows(Sigma), rows(Sigma)] L = cholesky_decompose(Sigma);  // Sigma = L * L'
    matrix[rows(Sigma), rows(residual)] z = mdivide_left_tri_low(L, residual');  // inverse(L) * r'
    return -sum(log(diagonal(L))) - 0.5 * columns_dot_self(z)';
  }

  // log_sum_exp of each row, for all rows at once
  vector sum_classes(matrix log_terms) {
    vector[rows(log_terms)] so_far = log_terms[, 1];
    for (k in 2:cols(log_terms)) {
      so_far = log_sum_exp(so_far, log_terms[, k]);
    }
    return so_far;
  }
}
data {
  int<lower=2> K;  // latent classes
  int<lower=1> N;  // rows
  vector[N] x1;
  vector[N] x2;
  vector[N] x3;
  vector[N] x4;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[6] alpha_free_prior_mean;
  vector[6] alpha_free_prior_sd;
  vector[4] psi_free_prior_sd;
  vector[2] sigma_free_prior_sd;
  vector[2] membership_free_prior_sd;
  int<lower=0> alpha_free_basis_size;  // the basis is a sparse matrix, stored row by row
  array[7] int alpha_free_basis_from;
  vector[alpha_free_basis_size] alpha_free_basis;
  array[alpha_free_basis_size] int alpha_free_basis_at;
  int<lower=0> membership_free_basis_size;  // the basis is a sparse matrix, stored row by row
  array[3] int membership_free_basis_from;
  vector[membership_free_basis_size] membership_free_basis;
  array[membership_free_basis_size] int membership_free_basis_at;
  // makes i and s from the orthogonalized ones, which have the priors
  array[K] matrix[2, 2] i_basis;
  array[K, 4] int psi_at;  // where each group's psi stands in values
  array[K, 2] int sigma_at;  // where each group's sigma stands in values
  array[K, 1] int rho_at;  // where each group's rho stands in values
  array[K, 2] int alpha_at;  // where each group's alpha stands in values
  array[K, 1] int membership_at;  // where each group's membership stands in values
}
parameters {
  vector[6] alpha_free_orthogonal;  // Latent means and intercepts, of all groups
  vector<lower=0>[4] psi_free;  // Residual SDs, of all groups
  vector<lower=0>[2] sigma_free;  // SDs of latent variables or their disturbances, of all groups
  vector<lower=-1, upper=1>[1] rho_free;  // Correlations, of all groups
  vector[2] membership_free_orthogonal;  // Membership, of all groups
  vector[N] i;
  vector[N] s;
}
transformed parameters {
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[6] alpha_free = csr_matrix_times_vector(6, 6, alpha_free_basis, alpha_free_basis_at,
      alpha_free_basis_from, alpha_free_orthogonal);
  vector[2] membership_free = csr_matrix_times_vector(2, 2, membership_free_basis,
      membership_free_basis_at, membership_free_basis_from, membership_free_orthogonal);
  // Every distinct value, free or fixed. Groups that share a parameter point to the same entry.
  vector[16] values = append_row(append_row(append_row(alpha_free, square(psi_free)),
      square(sigma_free)), append_row(append_row(rho_free, membership_free), [0]'));
}
model {
  // Priors
  alpha_free_orthogonal ~ normal(alpha_free_prior_mean, alpha_free_prior_sd);
  psi_free ~ normal(0, psi_free_prior_sd);
  sigma_free ~ normal(0, sigma_free_prior_sd);
  rho_free[1] ~ uniform(-1, 1);
  membership_free_orthogonal ~ normal(0, membership_free_prior_sd);

  for (k in 1:1) {  // with the parameters of the first class
    // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] x4 ~~ x4
    vector[4] psi = sqrt(values[psi_at[k]]);
    // What is the same in every class
    x1 ~ normal(i, psi[1]);
    x2 ~ normal(i + s, psi[2]);
    x3 ~ normal(i + 2 * s, psi[3]);
    x4 ~ normal(i + 3 * s, psi[4]);
  }

  vector[K] log_odds;  // of each class against the first
  for (k in 1:K) {
    vector[1] membership = values[membership_at[k]];  // Membership: [1] class ~1
    log_odds[k] = membership[1];
  }
  vector[K] log_share = log_softmax(log_odds);  // log p(class k)
  matrix[N, K] log_joint;  // the log of each term of the sum
  for (k in 1:K) {
    // SDs of latent variables or their disturbances: [1] i ~~ i, [2] s ~~ s
    vector[2] sigma = sqrt(values[sigma_at[k]]);
    vector[1] rho = values[rho_at[k]];  // Correlations: [1] i ~~ s
    vector[2] alpha = values[alpha_at[k]];  // Latent means and intercepts: [1] i ~1, [2] s ~1
    vector[N] log_p = rep_vector(log_share[k], N);
    matrix[N, 2] residual = append_col(i - alpha[1], s - alpha[2]);
    // of i and s
    matrix[2, 2] Sigma = tcrossprod((i_basis[k] * diag_pre_multiply(sigma,
        cholesky_decompose([[1, rho[1]], [rho[1], 1]]))));
    log_p += multi_normal_log_p(residual, Sigma);
    log_joint[, k] = log_p;
  }
  target += sum(sum_classes(log_joint));
}
