// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   f ~ age + z
// Covariates with missing values or a cluster part have normal regressions of their own: z.
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances, with a correction for each missingness pattern.
data {
  int<lower=1> N;  // rows
  vector[4] y_mean;  // means of x1, x2, x3, z
  vector[1] x_mean;  // means of age
  // The covariance matrix (divisor N) is append_row(x_root, y_root) times its transpose.
  matrix[1, 5] x_root;
  matrix[4, 5] y_root;
  real N_filled;  // the rows that these moments describe, with means in place of missing values
  int<lower=0> missing_patterns;  // the missingness patterns of those rows
  int<lower=0> missing_length;
  int<lower=0> missing_height;
  vector[missing_patterns] missing_count;  // the rows of each pattern
  // its missing outcomes, which stand at missing_from:missing_to
  array[missing_length] int missing;
  array[missing_patterns] int missing_from;
  array[missing_patterns] int missing_to;
  matrix[missing_height, 6] missing_root;  // a root of its cross-product of (1, x, y)
  array[missing_patterns] int missing_root_from;
  array[missing_patterns] int missing_root_to;
  int<lower=0> observed_patterns;  // the patterns of the other rows
  int<lower=0> observed_length;
  int<lower=0> observed_height;
  vector[observed_patterns] observed_count;  // the rows of each pattern
  // its observed outcomes, which stand at observed_from:observed_to
  array[observed_length] int observed;
  array[observed_patterns] int observed_from;
  array[observed_patterns] int observed_to;
  matrix[observed_height, 6] observed_root;  // a root of its cross-product of (1, x, y)
  array[observed_patterns] int observed_root_from;
  array[observed_patterns] int observed_root_to;
  real age_bar;  // the mean of age
  real z_bar;  // the mean of z
}
parameters {
  vector[3] nu;  // the items' intercepts
  vector[2] lambda_free;  // the items' loadings, except for x1
  vector<lower=0>[3] psi;  // the items' residual SDs
  real f_on_age;
  real f_on_z;
  real<lower=0> sd_f;
  real intercept_z;
  real z_on_age;
  real<lower=0> sd_z;
}
transformed parameters {
  vector[3] lambda = append_row(1, lambda_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  lambda_free ~ normal(0, [2.58, 3.59]);
  psi ~ normal(0, [2.97, 2.55, 3.55]);  // half-normal
  f_on_z ~ normal(0, 5.76);
  sd_f ~ normal(0, 2.97);  // half-normal
  z_on_age ~ normal(0, 1.05);
  sd_z ~ normal(0, 2.58);  // half-normal
  // Priors on sums keep a predictor's origin, and its overlap with others, from mattering. An
  // intercept is taken at the predictors' means, and a slope as if later terms were left out.
  // what its predictors add to f at their means
  real f_shift = age_bar * f_on_age + f_on_z * z_bar;
  nu[1] + f_shift ~ normal(1, 11.9);
  nu[2] + f_shift * lambda[2] ~ normal(2, 10.2);
  nu[3] + f_shift * lambda[3] ~ normal(3, 14.2);
  f_on_age + 0.0131 * f_on_z ~ normal(0, 1.2);
  intercept_z + age_bar * z_on_age ~ normal(-0.1, 10.3);

  // Loadings. Columns: z, f
  matrix[4, 2] Lambda = [
      [0, lambda[1]],  // x1
      [0, lambda[2]],  // x2
      [0, lambda[3]],  // x3
      [1, 0]];  // z
  // Paths. Columns: z, f
  matrix[2, 2] B = [
      [0, 0],  // z
      [f_on_z, 0]];  // f
  matrix[4, 2] total = Lambda / (identity_matrix(2) - B);  // total effects
  // the implied covariance
  matrix[4, 4] Sigma = add_diag(tcrossprod(diag_post_multiply(total, [sd_z, sd_f]')),
      square([psi[1], psi[2], psi[3], 0]'));
  vector[4] mu = [nu[1], nu[2], nu[3], 0]' + total * [intercept_z, 0]';
  // Slopes. Columns: age
  matrix[2, 1] Gamma = [
      [z_on_age],  // z
      [f_on_age]];  // f
  matrix[4, 1] Pi = total * Gamma;  // reduced-form slopes

  // The normal likelihood of all rows, from their mean and covariance
  matrix[4, 5] residual_root = y_root - Pi * x_root;
  vector[4] residual_mean = y_mean - mu - Pi * x_mean;
  matrix[4, 4] L = cholesky_decompose(Sigma);
  target += -N_filled * sum(log(diagonal(L)))
      - 0.5 * N_filled * sum(square(mdivide_left_tri_low(L,
      append_col(residual_root, residual_mean))));

  // A row with few missing values was counted above as if complete. Integrating those values out
  // again needs only their block of the precision matrix, and their part of the information vector
  // precision * residual.
  matrix[4, 4] precision = crossprod(mdivide_left_tri_low(L, identity_matrix(4)));
  matrix[4, 6] to_information = append_col(-(precision * append_col(mu, Pi)), precision);
  for (p in 1:missing_patterns) {
    int n = missing_to[p] - missing_from[p] + 1;
    array[n] int lacks = missing[missing_from[p]:missing_to[p]];
    matrix[n, n] L_missing = cholesky_decompose(precision[lacks, lacks]);
    // Near a singular covariance matrix this cancels a huge term. The factor just below 1 keeps
    // rounding errors from making a false peak there.
    target += -missing_count[p] * sum(log(diagonal(L_missing)))
        + 0.5 * (1 - 1e-10) * sum(square(mdivide_left_tri_low(L_missing,
        to_information[lacks] * missing_root[missing_root_from[p]:missing_root_to[p]]')));
  }

  // A row with many missing values has the normal density of its observed ones.
  for (p in 1:observed_patterns) {
    int n = observed_to[p] - observed_from[p] + 1;
    array[n] int has = observed[observed_from[p]:observed_to[p]];
    matrix[observed_root_to[p] - observed_root_from[p] + 1, 6] root =
        observed_root[observed_root_from[p]:observed_root_to[p]];
    matrix[n, n] L_observed = cholesky_decompose(Sigma[has, has]);
    target += -observed_count[p] * sum(log(diagonal(L_observed)))
        - 0.5 * sum(square(mdivide_left_tri_low(L_observed,
        root[, 3:][, has]' - append_col(mu[has], Pi[has]) * root[, 1:2]')));
  }
}
