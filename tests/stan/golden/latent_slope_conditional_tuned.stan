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
// This is the conditional form: latent variables are sampled, for each row of the data or each
// cluster.
data {
  int<lower=1> N;  // rows
  int<lower=1> J;  // clusters
  array[N] int<lower=1> cluster;  // of each row
  vector[N] x1;
  vector[N] x2;
  vector[N] x3;
  vector[N] y1;
  vector[N] y2;
  vector[N] y3;
  vector[J] w1;
  vector[J] w2;
  vector[J] w3;

  // Numbers that fit the priors and the sampler to the data's scale
  vector[6] lambda_prior_sd;
  vector[2] beta_prior_sd;
  vector[9] nu_prior_mean;
  vector[9] nu_prior_sd;
  vector[1] alpha_prior_sd;
  vector[9] psi_prior_sd;
  vector[5] sigma_prior_sd;
  matrix[2, 2] beta_basis;
}
parameters {
  // Loadings: [1] f =~ x2 [within], [2] f =~ x3 [within], [3] h =~ y2 [within] (a),
  // [4] h =~ y3 [within] (b), [5] u =~ w2 [between], [6] u =~ w3 [between]
  vector[6] lambda;
  vector[2] beta_orthogonal;  // Regression coefficients: [1] h ~ u [between], [2] s ~ u [between]
  // Intercepts: [1] x1 ~1 [within], [2] x2 ~1 [within], [3] x3 ~1 [within], [4] w1 ~1 [between],
  // [5] w2 ~1 [between], [6] w3 ~1 [between], [7] y1 ~1 [between], [8] y2 ~1 [between],
  // [9] y3 ~1 [between]
  vector[9] nu;
  vector[1] alpha;  // Latent means and intercepts: [1] s ~1 [between]
  // Residual SDs: [1] x1 ~~ x1 [within], [2] x2 ~~ x2 [within], [3] x3 ~~ x3 [within],
  // [4] y1 ~~ y1 [within], [5] y2 ~~ y2 [within], [6] y3 ~~ y3 [within], [7] w1 ~~ w1 [between],
  // [8] w2 ~~ w2 [between], [9] w3 ~~ w3 [between]
  vector<lower=0>[9] psi;
  // SDs of latent variables or their disturbances: [1] f ~~ f [within], [2] h ~~ h [within],
  // [3] u ~~ u [between], [4] h ~~ h [between], [5] s ~~ s [between]
  vector<lower=0>[5] sigma;
  vector[J] u_z;
  vector[J] h_between_z;
  vector[J] s_z;
  vector[N] f;
  vector[N] h_within;
}
transformed parameters {
  // Coefficients are sampled as those of centred, orthogonalized predictors, where one prior suits
  // any data.
  vector[2] beta = beta_basis * beta_orthogonal;
  vector[J] u = sigma[3] * u_z;
  vector[J] h_between = beta[1] * u + sigma[4] * h_between_z;
  vector[J] s = alpha[1] + beta[2] * u + sigma[5] * s_z;
  // the equation of y1 has no residual, so it gives y1_between exactly
  vector[J] y1_between = nu[7] + h_between;
  // the equation of y2 has no residual, so it gives y2_between exactly
  vector[J] y2_between = nu[8] + lambda[3] * h_between;
  // the equation of y3 has no residual, so it gives y3_between exactly
  vector[J] y3_between = nu[9] + lambda[4] * h_between;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta_orthogonal ~ normal(0, beta_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  alpha ~ normal(0, alpha_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);

  // Latent variables
  u_z ~ std_normal();
  h_between_z ~ std_normal();
  s_z ~ std_normal();
  f ~ normal(0, sigma[1]);
  h_within ~ normal(f .* s[cluster], sigma[2]);

  // Observed variables
  x1 ~ normal(nu[1] + f, psi[1]);
  x2 ~ normal(nu[2] + lambda[1] * f, psi[2]);
  x3 ~ normal(nu[3] + lambda[2] * f, psi[3]);
  y1 ~ normal(h_within + y1_between[cluster], psi[4]);
  y2 ~ normal(lambda[3] * h_within + y2_between[cluster], psi[5]);
  y3 ~ normal(lambda[4] * h_within + y3_between[cluster], psi[6]);
  w1 ~ normal(nu[4] + u, psi[7]);
  w2 ~ normal(nu[5] + lambda[5] * u, psi[8]);
  w3 ~ normal(nu[6] + lambda[6] * u, psi[9]);
}
