// Written by semstan for this model:
//   level: within
//     f =~ 1*x1 + x2 + x3
//     h =~ 1*y1 + a*y2 + b*y3
//     h ~ rv("s")*f
//   level: between
//     u =~ 1*w1 + w2 + w3
//     h =~ 1*y1 + a*y2 + b*y3
//     h ~ u
//     s ~ u
//     y1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3; w1 ~~ w1
//     w2 ~~ w2; w3 ~~ w3; u ~~ u; h ~~ h
//     s ~~ s
//     s ~ 1
// Conditional form: each row and each cluster has latent values of its own, which are sampled too.
data {
  int<lower=1> N;  // rows
  int<lower=1> J;  // clusters
  array[N] int<lower=1, upper=J> cluster;  // the cluster of each row
  array[3] vector[N] x;  // x1, x2, x3
  array[3] vector[N] y;  // y1, y2, y3
  array[3] vector[J] w;  // w1, w2, w3
}
parameters {
  vector[3] nu_x;  // the items' intercepts
  vector[2] lambda_x_free;  // the items' loadings on f, except for x1
  vector<lower=0>[3] psi_x;  // the items' residual SDs
  real a;  // h =~ y2
  real b;  // h =~ y3
  vector<lower=0>[3] psi_y_within;  // the items' residual SDs
  vector[3] nu_y;  // the items' intercepts
  vector[3] nu_w;  // the items' intercepts
  vector[2] lambda_w_free;  // the items' loadings on u, except for w1
  vector<lower=0>[3] psi_w;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_h_within;
  real<lower=0> sd_u;
  real h_between_on_u;
  real<lower=0> sd_h_between;
  real intercept_s;
  real s_on_u;
  real<lower=0> sd_s;
  vector[J] u_z;  // non-centred: u is computed from these z-scores
  vector[J] h_between_z;  // non-centred: h_between is computed from these z-scores
  vector[J] s_z;  // non-centred: s is computed from these z-scores
  vector[N] f;  // each row's latent score
  vector[N] h_within;  // each row's latent score
}
transformed parameters {
  vector[3] lambda_x = append_row(1, lambda_x_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_y_within = [1, a, b]';  // a fixed loading gives its factor a scale
  vector[3] lambda_y_between = [1, a, b]';  // a fixed loading gives its factor a scale
  vector[3] lambda_w = append_row(1, lambda_w_free);  // a fixed loading gives its factor a scale
  vector[J] u = sd_u * u_z;  // each cluster's latent score
  // each cluster's latent score
  vector[J] h_between = h_between_on_u * u + sd_h_between * h_between_z;
  vector[J] s = intercept_s + s_on_u * u + sd_s * s_z;  // each cluster's slope of h on f
  array[3] vector[J] y_between;  // each cluster's intercept of each item
  for (i in 1:3) y_between[i] = nu_y[i] + lambda_y_between[i] * h_between;
}
model {
  // Priors
  nu_x ~ normal([1, 2, 3], [11.9, 10.3, 14.2]);
  lambda_x_free ~ normal(0, [2.58, 3.56]);
  psi_x ~ normal(0, [2.98, 2.57, 3.54]);  // half-normal
  a ~ normal(0, 2.53);
  b ~ normal(0, 3.24);
  psi_y_within ~ normal(0, [3.23, 2.72, 3.49]);  // half-normal
  nu_y ~ normal([0.8, 1.9, 2.9], [12.9, 10.9, 13.9]);
  nu_w ~ normal([-0.39, -0.37, -0.44], [7.78, 8.2, 8.74]);
  lambda_w_free ~ normal(0, [3.16, 3.37]);
  psi_w ~ normal(0, [1.95, 2.05, 2.19]);  // half-normal
  sd_f ~ normal(0, 2.98);  // half-normal
  sd_h_within ~ normal(0, 3.23);  // half-normal
  sd_u ~ normal(0, 1.95);  // half-normal
  h_between_on_u ~ normal(0, 8.29);
  sd_h_between ~ normal(0, 3.23);  // half-normal
  intercept_s ~ normal(0, 10.9);
  s_on_u ~ normal(0, 6.94);
  sd_s ~ normal(0, 2.7);  // half-normal

  // Latent variables
  u_z ~ std_normal();
  h_between_z ~ std_normal();
  s_z ~ std_normal();
  f ~ normal(0, sd_f);
  h_within ~ normal(s[cluster] .* f, sd_h_within);

  // Observed variables
  for (i in 1:3) x[i] ~ normal(nu_x[i] + lambda_x[i] * f, psi_x[i]);
  for (i in 1:3) {
    y[i] ~ normal(y_between[i][cluster] + lambda_y_within[i] * h_within, psi_y_within[i]);
  }
  for (i in 1:3) w[i] ~ normal(nu_w[i] + lambda_w[i] * u, psi_w[i]);
}
