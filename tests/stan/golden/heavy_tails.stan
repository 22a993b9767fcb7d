// Written by semstan for this model:
//   f =~ 1*x1 + x2 + x3 + cx2
// A row's likelihood is an integral over f, which is taken as a sum over a grid of its values:
//   p(row) = sum over q of p(row | f[q]) * p(f[q]) * (the width that node q stands for).
functions {
  // The log probability of each count, whose mean is exp(predictor).
  // Its variance is mean + mean^2 / shape.
  vector negative_binomial_log_p(vector y, vector predictor, vector shape) {
    vector[rows(y)] log_odds = predictor - log(shape);
    return lgamma(y + shape) - lgamma(shape) - lgamma(y + 1) + y .* log_odds
        - (y + shape) .* log1p_exp(log_odds);
  }

  // The normal log density of each value, less a constant. Stan's normal_lpdf gives only their sum.
  vector normal_log_p(vector y, vector predictor, real sd) {
    return -log(sd) - 0.5 * square((y - predictor) / sd);
  }

  // The log density of each value under Student's t distribution, less a constant
  vector student_t_log_p(vector y, vector predictor, real scale, real df) {
    return lgamma((df + 1) / 2) - lgamma(df / 2) - 0.5 * log(df) - log(scale)
        - (df + 1) / 2 * log1p(square((y - predictor) / scale) / df);
  }
}
data {
  int<lower=1> N;  // rows
  array[2] vector[N] item;  // x1, x3
  vector[N] x2;
  vector[N] cx2;
  int<lower=2> Q;  // nodes of the grid
  vector[Q] node;  // in SDs from the mean of f
  vector[Q] spacing;  // the width that each stands for
}
parameters {
  vector[2] nu;  // the items' intercepts
  real lambda_x3;  // f =~ x3
  vector<lower=0>[2] psi;  // the items' residual SDs
  real<lower=0> sd_f;
  real intercept_x2;
  real x2_on_f;
  real<lower=0> sd_x2;
  real<lower=2> df_x2;
  real intercept_cx2;
  real cx2_on_f;
  real<lower=0> shape_cx2;
}
transformed parameters {
  vector[2] lambda = [1, lambda_x3]';  // a fixed loading gives its factor a scale
}
model {
  // Priors
  nu ~ normal([1, 3], [11.9, 14.2]);
  lambda_x3 ~ normal(0, 3.56);
  psi ~ normal(0, [2.98, 3.54]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  intercept_x2 ~ normal(2, 10.3);
  x2_on_f ~ normal(0, 2.58);
  sd_x2 ~ normal(0, 2.57);  // half-normal
  df_x2 ~ gamma(2, 0.1);
  intercept_cx2 ~ normal(0.6, 10);
  cx2_on_f ~ normal(0, 2.51);
  shape_cx2 ~ inv_gamma(0.4, 0.3);

  matrix[N, Q] log_term;  // the log of each term of the sum
  for (q in 1:Q) {
    real f = sd_f * node[q];
    // log_p starts as the log probability of the stretch that the node stands for.
    vector[N] log_p = rep_vector(std_normal_lpdf(node[q]) + log(spacing[q]), N);

    // Add each outcome's log density given f.
    for (i in 1:2) log_p += normal_log_p(item[i], rep_vector(nu[i] + f * lambda[i], N), psi[i]);
    log_p += student_t_log_p(x2, rep_vector(intercept_x2 + f * x2_on_f, N), sd_x2, df_x2);
    log_p += negative_binomial_log_p(cx2, rep_vector(intercept_cx2 + cx2_on_f * f, N),
        rep_vector(shape_cx2, N));
    log_term[, q] = log_p;
  }
  // log_sum_exp(a) is log(sum(exp(a))), computed without underflow.
  for (n in 1:N) target += log_sum_exp(log_term[n]);
}
