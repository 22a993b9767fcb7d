// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3
//   h =~ 1*y1 + y2 + y3
//   h ~ f + age
//   x1 ~~ y1
//   f + h ~ c(0, NA, NA)*1
//   # loadings equal across groups
//   # intercepts equal across groups
// The groups are, in order: south, north, west.
// The likelihood is exact. Latent variables are integrated out, and the rows enter through their
// means and covariances, with a correction for each missingness pattern.
data {
  int<lower=1> G;  // groups
  // A name that ends in _all has the values of group 1, then those of group 2, and so on.
  array[G] int<lower=1> N_by_group;  // rows
  array[G] vector[6] y_mean_all;  // means of x1, x2, x3, y1, y2, y3
  array[G] vector[1] x_mean_all;  // means of age
  // The covariance matrix (divisor N) is append_row(x_root, y_root) times its transpose.
  array[G] matrix[1, 7] x_root_all;
  array[G] matrix[6, 7] y_root_all;
  // the rows that these moments describe, with means in place of missing values
  array[G] real N_filled_all;
  array[G] int<lower=0> missing_patterns_by_group;  // the missingness patterns of those rows
  array[G] int<lower=0> missing_length_by_group;
  array[G] int<lower=0> missing_height_by_group;
  vector[sum(missing_patterns_by_group)] missing_count_all;  // the rows of each pattern
  // its missing outcomes, which stand at missing_from:missing_to
  array[sum(missing_length_by_group)] int missing_all;
  array[sum(missing_patterns_by_group)] int missing_from_all;
  array[sum(missing_patterns_by_group)] int missing_to_all;
  // a root of its cross-product of (1, x, y)
  matrix[sum(missing_height_by_group), 8] missing_root_all;
  array[sum(missing_patterns_by_group)] int missing_root_from_all;
  array[sum(missing_patterns_by_group)] int missing_root_to_all;
  array[G] int<lower=0> observed_patterns_by_group;  // the patterns of the other rows
  array[G] int<lower=0> observed_length_by_group;
  array[G] int<lower=0> observed_height_by_group;
  vector[sum(observed_patterns_by_group)] observed_count_all;  // the rows of each pattern
  // its observed outcomes, which stand at observed_from:observed_to
  array[sum(observed_length_by_group)] int observed_all;
  array[sum(observed_patterns_by_group)] int observed_from_all;
  array[sum(observed_patterns_by_group)] int observed_to_all;
  // a root of its cross-product of (1, x, y)
  matrix[sum(observed_height_by_group), 8] observed_root_all;
  array[sum(observed_patterns_by_group)] int observed_root_from_all;
  array[sum(observed_patterns_by_group)] int observed_root_to_all;
  // Where each group's values begin and end
  array[G] int missing_patterns_from;
  array[G] int missing_patterns_to;
  array[G] int missing_length_from;
  array[G] int missing_length_to;
  array[G] int missing_height_from;
  array[G] int missing_height_to;
  array[G] int observed_patterns_from;
  array[G] int observed_patterns_to;
  array[G] int observed_length_from;
  array[G] int observed_length_to;
  array[G] int observed_height_from;
  array[G] int observed_height_to;
  array[G] real age_bar;  // the mean of age
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings, except for x1
  array[G] vector<lower=0>[3] psi_x;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[2] lambda_y_free;  // the items' loadings, except for y1
  array[G] vector<lower=0>[3] psi_y;  // the items' residual SDs
  vector[2] mean_f_free;  // f ~1
  vector<lower=0>[G] sd_f;
  vector[2] intercept_h_free;  // h ~1
  vector[G] h_on_f;
  vector[G] h_on_age;
  vector<lower=0>[G] sd_h;
  vector<lower=-1, upper=1>[G] rho_x1_y1;  // the correlation for x1 ~~ y1
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y = append_row(1, lambda_y_free);  // a fixed loading gives its factor a scale
  vector[3] mean_f = append_row(0, mean_f_free);
  vector[3] intercept_h = append_row(0, intercept_h_free);
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.59, 3.58]);
  for (g in 1:3) psi_x[g] ~ normal(0, [2.97, 2.57, 3.54]);  // half-normal
  lambda_y_free ~ normal(0, [2.57, 3.24]);
  for (g in 1:3) psi_y[g] ~ normal(0, [3.23, 2.76, 3.49]);  // half-normal
  mean_f_free ~ normal(0, 11.9);
  sd_f ~ normal(0, 2.97);  // half-normal
  h_on_f ~ normal(0, 5.43);
  h_on_age ~ normal(0, [1.19, 1.37, 1.44]);
  sd_h ~ normal(0, 3.23);  // half-normal
  rho_x1_y1 ~ uniform(-1, 1);
  // Priors on sums keep a predictor's origin, and its overlap with others, from mattering. An
  // intercept is taken at the predictors' means, and a slope as if later terms were left out.
  nu_y[1] + age_bar[1] * h_on_age[1] ~ normal(0.8, 12.9);
  nu_y[2] + age_bar[1] * h_on_age[1] * lambda_y[2] ~ normal(1.9, 11);
  nu_y[3] + age_bar[1] * h_on_age[1] * lambda_y[3] ~ normal(2.9, 13.9);
  intercept_h_free[1] + age_bar[2] * h_on_age[2] - age_bar[1] * h_on_age[1] ~ normal(0, 13.1);
  intercept_h_free[2] + age_bar[3] * h_on_age[3] - age_bar[1] * h_on_age[1] ~ normal(0, 12.9);

  for (g in 1:G) {  // each group in turn, with its own part of each variable
    vector[6] y_mean = y_mean_all[g];
    vector[1] x_mean = x_mean_all[g];
    matrix[1, 7] x_root = x_root_all[g];
    matrix[6, 7] y_root = y_root_all[g];
    real N_filled = N_filled_all[g];
    int missing_patterns = missing_patterns_by_group[g];
    int missing_length = missing_length_by_group[g];
    int missing_height = missing_height_by_group[g];
    vector[missing_patterns] missing_count =
        missing_count_all[missing_patterns_from[g]:missing_patterns_to[g]];
    array[missing_length] int missing = missing_all[missing_length_from[g]:missing_length_to[g]];
    array[missing_patterns] int missing_from =
        missing_from_all[missing_patterns_from[g]:missing_patterns_to[g]];
    array[missing_patterns] int missing_to =
        missing_to_all[missing_patterns_from[g]:missing_patterns_to[g]];
    matrix[missing_height, 8] missing_root =
        missing_root_all[missing_height_from[g]:missing_height_to[g]];
    array[missing_patterns] int missing_root_from =
        missing_root_from_all[missing_patterns_from[g]:missing_patterns_to[g]];
    array[missing_patterns] int missing_root_to =
        missing_root_to_all[missing_patterns_from[g]:missing_patterns_to[g]];
    int observed_patterns = observed_patterns_by_group[g];
    int observed_length = observed_length_by_group[g];
    int observed_height = observed_height_by_group[g];
    vector[observed_patterns] observed_count =
        observed_count_all[observed_patterns_from[g]:observed_patterns_to[g]];
    array[observed_length] int observed =
        observed_all[observed_length_from[g]:observed_length_to[g]];
    array[observed_patterns] int observed_from =
        observed_from_all[observed_patterns_from[g]:observed_patterns_to[g]];
    array[observed_patterns] int observed_to =
        observed_to_all[observed_patterns_from[g]:observed_patterns_to[g]];
    matrix[observed_height, 8] observed_root =
        observed_root_all[observed_height_from[g]:observed_height_to[g]];
    array[observed_patterns] int observed_root_from =
        observed_root_from_all[observed_patterns_from[g]:observed_patterns_to[g]];
    array[observed_patterns] int observed_root_to =
        observed_root_to_all[observed_patterns_from[g]:observed_patterns_to[g]];

    // Loadings. Columns: f, h
    matrix[6, 2] Lambda = [
        [lambda_x[1], 0],  // x1
        [lambda_x[2], 0],  // x2
        [lambda_x[3], 0],  // x3
        [0, lambda_y[1]],  // y1
        [0, lambda_y[2]],  // y2
        [0, lambda_y[3]]];  // y3
    // Paths. Columns: f, h
    matrix[2, 2] B = [
        [0, 0],  // f
        [h_on_f[g], 0]];  // h
    matrix[6, 2] total = Lambda / (identity_matrix(2) - B);  // total effects
    // Cholesky factor for x1, x2, x3, y1, y2 and y3
    matrix[6, 6] L_Theta = diag_matrix([0, psi_x[g][2], psi_x[g][3], 0, psi_y[g][2], psi_y[g][3]]');
    // x1, y1
    L_Theta[{1, 4}, {1, 4}] = diag_pre_multiply([psi_x[g][1], psi_y[g][1]]',
        cholesky_decompose([[1, rho_x1_y1[g]], [rho_x1_y1[g], 1]]));
    // the implied covariance
    matrix[6, 6] Sigma = tcrossprod(diag_post_multiply(total, [sd_f[g], sd_h[g]]'))
        + tcrossprod(L_Theta);
    vector[6] mu = append_row(nu_x, nu_y) + total * [mean_f[g], intercept_h[g]]';
    // Slopes. Columns: age
    matrix[2, 1] Gamma = [
        [0],  // f
        [h_on_age[g]]];  // h
    matrix[6, 1] Pi = total * Gamma;  // reduced-form slopes

    // The normal likelihood of all rows, from their mean and covariance
    matrix[6, 7] residual_root = y_root - Pi * x_root;
    vector[6] residual_mean = y_mean - mu - Pi * x_mean;
    matrix[6, 6] L = cholesky_decompose(Sigma);
    target += -N_filled * sum(log(diagonal(L)))
        - 0.5 * N_filled * sum(square(mdivide_left_tri_low(L,
        append_col(residual_root, residual_mean))));

    // A row with few missing values was counted above as if complete. Integrating those values out
    // again needs only their block of the precision matrix, and their part of the information
    // vector precision * residual.
    matrix[6, 6] precision = crossprod(mdivide_left_tri_low(L, identity_matrix(6)));
    matrix[6, 8] to_information = append_col(-(precision * append_col(mu, Pi)), precision);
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
      matrix[observed_root_to[p] - observed_root_from[p] + 1, 8] root =
          observed_root[observed_root_from[p]:observed_root_to[p]];
      matrix[n, n] L_observed = cholesky_decompose(Sigma[has, has]);
      target += -observed_count[p] * sum(log(diagonal(L_observed)))
          - 0.5 * sum(square(mdivide_left_tri_low(L_observed,
          root[, 3:][, has]' - append_col(mu[has], Pi[has]) * root[, 1:2]')));
    }
  }
}
generated quantities {
  array[G] real cov_x1_y1;  // x1 ~~ y1
  for (g in 1:G) cov_x1_y1[g] = psi_x[g][1] * psi_y[g][1] * rho_x1_y1[g];
}
