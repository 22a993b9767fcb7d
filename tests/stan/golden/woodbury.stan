// Written by semstan for this model:
//   f =~ 1*i1 + i3 + i5 + i7 + i9 + i11 + i13 + i15 + i17 + i19 + i21 + i23
//   g =~ 1*i2 + i4 + i6 + i8 + i10 + i12 + i14 + i16 + i18 + i20 + i22 + i24
//   f ~ age
// The latent variables are integrated out, which leaves each row multivariate normal, with the mean
// and the covariance matrix that the model implies.
data {
  int<lower=1> N;  // rows
  // each row's i1, i3, i5, i7, i9, i11, i13, i15, i17, i19, i21, i23, i2, i4, i6, i8, i10, i12,
  // i14, i16, i18, i20, i22, i24
  array[N] vector[24] y;
  vector[N] x;  // the predictor age
  real age_bar;  // the mean of age
}
parameters {
  vector[24] nu;  // the items' intercepts
  vector[22] lambda_free;  // the items' loadings on f and g, except for i1 and i2
  vector<lower=0>[24] psi;  // the items' residual SDs
  real f_on_age;
  real<lower=0> sd_f;
  real<lower=0> sd_g;
}
transformed parameters {
  vector[24] lambda;  // all loadings; a fixed loading gives its factor a scale
  lambda[{2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24}] =
      lambda_free;
  lambda[{1, 13}] = rep_vector(1, 2);
}
model {
  // Priors
  lambda_free ~ normal(0, [2.94, 3.16, 3.13, 3.01, 3.1, 3.14, 3.29, 2.86, 3.07, 3.12, 3.02, 3.15,
      3.12, 3.1, 3.19, 3.21, 3.02, 3.24, 3.37, 3.04, 3.12, 3.43]);
  // half-normal
  psi ~ normal(0, [3.59, 3.52, 3.78, 3.74, 3.6, 3.71, 3.76, 3.94, 3.42, 3.67, 3.73, 3.61, 3.35,
      3.52, 3.49, 3.46, 3.57, 3.59, 3.37, 3.62, 3.77, 3.4, 3.49, 3.84]);
  f_on_age ~ normal(0, 1.46);
  sd_f ~ normal(0, 3.59);  // half-normal
  sd_g ~ normal(0, 3.35);  // half-normal
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  nu[1] + age_bar * f_on_age ~ normal(-0.1, 14.4);
  nu[2] + age_bar * f_on_age * lambda[2] ~ normal(0.1, 14.1);
  nu[3] + age_bar * f_on_age * lambda[3] ~ normal(0, 15.1);
  nu[4] + age_bar * f_on_age * lambda[4] ~ normal(0, 15);
  nu[5] + age_bar * f_on_age * lambda[5] ~ normal(0, 14.4);
  nu[6] + age_bar * f_on_age * lambda[6] ~ normal(0, 14.8);
  nu[7] + age_bar * f_on_age * lambda[7] ~ normal(0, 15);
  nu[8] + age_bar * f_on_age * lambda[8] ~ normal(0.1, 15.7);
  nu[9] + age_bar * f_on_age * lambda[9] ~ normal(-0.1, 13.7);
  nu[10] + age_bar * f_on_age * lambda[10] ~ normal(0, 14.7);
  nu[11] + age_bar * f_on_age * lambda[11] ~ normal(0.1, 14.9);
  nu[12] + age_bar * f_on_age * lambda[12] ~ normal(0, 14.5);
  nu[13:24] ~ normal([0, -0.1, -0.1, -0.2, -0.1, -0.1, 0, -0.1, -0.1, -0.1, -0.1, 0],
      [13.4, 14.1, 14, 13.9, 14.3, 14.4, 13.5, 14.5, 15.1, 13.6, 14, 15.4]);

  // Loadings on f, g
  matrix[24, 2] Lambda = [
      [lambda[1], 0],  // i1
      [lambda[2], 0],  // i3
      [lambda[3], 0],  // i5
      [lambda[4], 0],  // i7
      [lambda[5], 0],  // i9
      [lambda[6], 0],  // i11
      [lambda[7], 0],  // i13
      [lambda[8], 0],  // i15
      [lambda[9], 0],  // i17
      [lambda[10], 0],  // i19
      [lambda[11], 0],  // i21
      [lambda[12], 0],  // i23
      [0, lambda[13]],  // i2
      [0, lambda[14]],  // i4
      [0, lambda[15]],  // i6
      [0, lambda[16]],  // i8
      [0, lambda[17]],  // i10
      [0, lambda[18]],  // i12
      [0, lambda[19]],  // i14
      [0, lambda[20]],  // i16
      [0, lambda[21]],  // i18
      [0, lambda[22]],  // i20
      [0, lambda[23]],  // i22
      [0, lambda[24]]];  // i24
  // The covariance matrix of the residuals of f, g
  matrix[2, 2] Phi = diag_matrix(square([sd_f, sd_g]'));
  // The covariance matrix of the observed variables' residuals
  matrix[24, 24] Theta = diag_matrix(square(psi));
  // The covariance matrix that the model implies
  matrix[24, 24] Sigma = Lambda * Phi * Lambda' + Theta;
  vector[24] mu = nu;  // the implied intercepts
  // The slopes of f, g on age, and those that they imply for the observed variables
  vector[2] Gamma = [f_on_age, 0]';
  vector[24] Pi = Lambda * Gamma;
  array[N] vector[24] expected;
  for (n in 1:N) expected[n] = mu + Pi * x[n];

  y ~ multi_normal(expected, Sigma);
}
