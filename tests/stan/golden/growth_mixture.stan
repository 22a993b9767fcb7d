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
// Within a class the latent variables are integrated out, which leaves each row multivariate
// normal.
functions {
  // For each row r of `residual`, the multivariate normal log density less a constant:
  // -0.5 * log(det(Sigma)) - 0.5 * r * inverse(Sigma) * r'. Stan's own gives only their sum.
  vector multi_normal_log_p(matrix residual, matrix Sigma) {
    matrix[rows(Sigma), rows(Sigma)] L = cholesky_decompose(Sigma);  // Sigma = L * L'
    matrix[rows(Sigma), rows(residual)] z = mdivide_left_tri_low(L, residual');  // inverse(L) * r'
    return -sum(log(diagonal(L))) - 0.5 * columns_dot_self(z)';
  }
}
data {
  int<lower=2> K;  // latent classes
  int<lower=1> N;  // rows
  matrix[N, 4] y;  // each row's x1, x2, x3, x4
  real time_bar;  // the mean of the time scores that s multiplies
}
transformed data {
  vector[4] lambda_s = [0, 1, 2, 3]';  // fixed loadings
}
parameters {
  vector<lower=0>[4] psi;  // the items' residual SDs
  vector[K] mean_i;
  // No prior should depend on where time is 0. So this SD and the correlation are those of the
  // adjusted intercept, i + time_bar * s.
  real<lower=0> sd_i_adjusted;
  vector[K] mean_s;
  real<lower=0> sd_s;
  vector[2] intercept_class_free;  // class ~1
  real<lower=-1, upper=1> rho_i_s_adjusted;
}
transformed parameters {
  vector[3] intercept_class = append_row(0, intercept_class_free);
  // i is the adjusted intercept less time_bar * s, so by the rules for sums:
  real cov_i_s_adjusted = rho_i_s_adjusted * sd_i_adjusted * sd_s;
  real cov_i_s = cov_i_s_adjusted - square(sd_s) * time_bar;
  real var_i = square(sd_i_adjusted) - 2 * cov_i_s_adjusted * time_bar
      + square(sd_s) * square(time_bar);
}
model {
  // Priors
  psi ~ normal(0, [3.18, 2.49, 3.7, 2.97]);  // half-normal
  sd_i_adjusted ~ normal(0, 3.11);  // half-normal
  mean_s ~ normal(1, 3.34);
  sd_s ~ normal(0, 2.78);  // half-normal
  rho_i_s_adjusted ~ uniform(-1, 1);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  mean_i[1] + 1.5 * mean_s[1] ~ normal(2.41, 3.74);
  mean_i[2] + 1.5 * mean_s[2] ~ normal(2.41, 3.74);
  mean_i[3] + 1.5 * mean_s[3] ~ normal(2.41, 3.74);
  intercept_class_free[1] ~ normal(0, 2.5);
  intercept_class_free[2] - 0.5 * intercept_class_free[1] ~ normal(0, 2.17);

  vector[K] log_share = log_softmax(intercept_class);  // log p(class k)
  matrix[N, K] log_joint;  // the log of each term of the sum
  for (k in 1:K) {
    vector[N] log_p = rep_vector(log_share[k], N);
    // Loadings on i, s
    matrix[4, 2] Lambda = [
        [1, 0],  // x1
        [1, lambda_s[2]],  // x2
        [1, lambda_s[3]],  // x3
        [1, lambda_s[4]]];  // x4
    // The covariance matrix of i, s
    matrix[2, 2] Phi = [[var_i, cov_i_s], [cov_i_s, square(sd_s)]];
    // The covariance matrix of the observed variables' residuals
    matrix[4, 4] Theta = diag_matrix(square(psi));
    // The covariance matrix that the model implies
    matrix[4, 4] Sigma = Lambda * Phi * Lambda' + Theta;
    vector[4] mu = Lambda * [mean_i[k], mean_s[k]]';  // the implied means

    matrix[N, 4] residual = y - rep_matrix(mu', N);
    log_p += multi_normal_log_p(residual, Sigma);
    log_joint[, k] = log_p;
  }
  // log_sum_exp(a) is log(sum(exp(a))), computed without underflow.
  for (n in 1:N) target += log_sum_exp(log_joint[n]);
}
