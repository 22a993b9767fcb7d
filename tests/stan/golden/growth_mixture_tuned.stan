// Written by semstan for this model:
//   i =~ 1*x1 + 1*x2 + 1*x3 + 1*x4
//   s =~ 0*x1 + 1*x2 + 2*x3 + 3*x4
//   i ~~ s
//   x1 + x2 + x3 + x4 ~ 0*1
//   i + s + class ~ 1
//   # residual variances equal across classes
//   # latent variances equal across classes
//   # covariances equal across classes
// The likelihood is exact, with i and s integrated out. The class is summed out: a row's likelihood
// is its term for class 1, times the total odds of all classes against that one.
functions {
  // The weighted sum over the rows of log(1 + the sum over k of exp(log_odds[k])).
  // Written out like that it is fastest, but exp() overflows from about 709. Where it would,
  // the fast sum is taken of zeros and dropped, and log_sum_exp takes over.
  real log_total_odds(array[] vector log_odds, vector weight) {
    real highest = max(log_odds[1]);
    for (k in 2:size(log_odds)) {
      highest = fmax(highest, max(log_odds[k]));
    }
    real is_safe = highest < 700;
    vector[rows(weight)] odds = 1 + exp(is_safe * log_odds[1]);
    for (k in 2:size(log_odds)) {
      odds += exp(is_safe * log_odds[k]);
    }
    real total = is_safe * dot_product(weight, log(odds));
    if (is_safe == 0) {
      vector[rows(weight)] so_far = log1p_exp(log_odds[1]);
      for (k in 2:size(log_odds)) {
        so_far = log_sum_exp(so_far, log_odds[k]);
      }
      total = dot_product(weight, so_far);
    }
    return total;
  }
}
data {
  int<lower=2> K;  // latent classes
  int<lower=1> N;  // rows
  vector[N] persons;  // how often each counts: 1, or its weight
  matrix[N, 5] table;  // columns: 1, x1, x2, x3, x4
  real count;  // rows
  matrix[5, 5] root;  // root' * root is the cross-product of the rows of 1, x1, x2, x3, x4

  // Numbers that fit the priors and the sampler to the data's scale
  vector[6] alpha_free_prior_mean;
  vector[6] alpha_free_prior_sd;
  vector[4] psi_free_prior_sd;
  vector[2] sigma_free_prior_sd;
  vector[2] membership_free_prior_sd;
  vector<lower=0>[4] psi_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[4] psi_free_sharpness;  // more data bend it more sharply
  vector<lower=0>[2] sigma_free_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] sigma_free_sharpness;  // more data bend it more sharply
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
  vector[4] psi_free_raw;  // Residual SDs, of all groups
  vector[2] sigma_free_raw;  // SDs of latent variables or their disturbances, of all groups
  vector<lower=-1, upper=1>[1] rho_free;  // Correlations, of all groups
  vector[2] membership_free_orthogonal;  // Membership, of all groups
}
transformed parameters {
  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[4] psi_free =
      psi_free_softplus_scale .* log1p_exp(psi_free_sharpness .* psi_free_raw);
  vector<lower=0>[2] sigma_free =
      sigma_free_softplus_scale .* log1p_exp(sigma_free_sharpness .* sigma_free_raw);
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
  target += sum(log_inv_logit(psi_free_sharpness .* psi_free_raw));  // the softplus's Jacobian
  target += sum(log_inv_logit(sigma_free_sharpness .* sigma_free_raw));  // the softplus's Jacobian

  // Each class's log odds of membership plus its log density, in parts
  vector[K] constant;
  matrix[4, K] class_means;  // of the normal outcomes, which differ in nothing else
  vector[K] logits;  // of membership
  for (k in 1:K) {
    vector[2] alpha = values[alpha_at[k]];  // Latent means and intercepts: [1] i ~1, [2] s ~1
    vector[1] membership = values[membership_at[k]];  // Membership: [1] class ~1
    // Loadings. Columns: i, s
    matrix[4, 2] Lambda = [
        [1, 0],  // x1
        [1, 1],  // x2
        [1, 2],  // x3
        [1, 3]];  // x4
    vector[4] mu = Lambda * alpha;  // the implied means
    class_means[, k] = mu;
    constant[k] = membership[1];
    logits[k] = membership[1];
  }

  // All rows in class 1, and each row's log odds of the later classes against it
  target += sum(persons) * constant[1];
  array[K - 1] vector[N] log_odds;
  for (k in 1:1) {  // with the parameters of the first class
    // Residual SDs: [1] x1 ~~ x1, [2] x2 ~~ x2, [3] x3 ~~ x3, [4] x4 ~~ x4
    vector[4] psi = sqrt(values[psi_at[k]]);
    // SDs of latent variables or their disturbances: [1] i ~~ i, [2] s ~~ s
    vector[2] sigma = sqrt(values[sigma_at[k]]);
    vector[1] rho = values[rho_at[k]];  // Correlations: [1] i ~~ s
    vector[2] alpha = values[alpha_at[k]];  // Latent means and intercepts: [1] i ~1, [2] s ~1
    // Loadings. Columns: i, s
    matrix[4, 2] Lambda = [
        [1, 0],  // x1
        [1, 1],  // x2
        [1, 2],  // x3
        [1, 3]];  // x4
    // Cholesky factor for i and s
    matrix[2, 2] L_Phi = (i_basis[k] * diag_pre_multiply(sigma,
        cholesky_decompose([[1, rho[1]], [rho[1], 1]])));
    // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
    // this is Lambda * Phi * Lambda' + Theta.
    // the implied covariance
    matrix[4, 4] Sigma = add_diag(tcrossprod(Lambda * L_Phi), square(psi));
    vector[4] mu = Lambda * alpha;  // the implied means
    matrix[4, K - 1] Delta = class_means[, 2:K] - rep_matrix(mu, K - 1);

    // Let d be a row of the data, (1, x1, x2, x3, x4), and t the unknown terms: [1] 1 in class 2,
    // [2] 1 in class 3.
    // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
    // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
    // -2 * the log density is the log determinant plus their squares,
    //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
    matrix[4, 7] to_residual = append_col(append_col(-mu, identity_matrix(4)), -Delta);
    matrix[4, 4] L = cholesky_decompose(Sigma);
    matrix[4, 7] whitened = mdivide_left_tri_low(L, to_residual);
    matrix[4, 5] from_data = whitened[, 1:5];
    // The determinant and |from_data * d|^2, summed over the rows
    target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
    matrix[4, 2] from_latent = whitened[, 6:7];
    matrix[2, 2] W = crossprod(from_latent);
    matrix[5, 2] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
    vector[N] log_ratio_2 = table * ((constant[2] - constant[1]
        - 0.5 * W[1, 1]) * identity_matrix(5)[, 1] - to_score[, 1]);
    vector[N] log_ratio_3 = table * ((constant[3] - constant[1]
        - 0.5 * W[2, 2]) * identity_matrix(5)[, 1] - to_score[, 2]);
    log_odds[1] = log_ratio_2;
    log_odds[2] = log_ratio_3;
  }
  target += log_total_odds(log_odds, persons);

  // Dividing by the total odds of membership turns them into probabilities.
  target += -sum(persons) * log_sum_exp(logits);
}
