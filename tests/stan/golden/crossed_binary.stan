// Written by semstan for this model:
//   level: within
//     b ~ x
//   level: class
//     b ~~ b
//   level: rater
//     b ~~ b
// Conditional form: each class and each rater has latent values of its own, which are sampled too.
// It stands in for the marginal form, whose formula is too long or too slow for this model.
data {
  int<lower=1> N;  // rows
  int<lower=1> N_class;  // units of the level class
  int<lower=1> N_rater;  // units of the level rater
  array[N] int<lower=1, upper=N_class> class_of;  // the class of each row
  array[N] int<lower=1, upper=N_rater> rater_of;  // the rater of each row
  vector[N] x;
  array[N] int<lower=0, upper=1> b;
  real x_bar;  // the mean of x
}
parameters {
  real b_within_on_x;
  real tau_b;  // a threshold of b
  real<lower=0> sd_b_class;
  real<lower=0> sd_b_rater;
  vector[N_rater] b_rater_z;  // non-centred: b_rater is computed from these z-scores
  vector[N_class] b_class_z;  // non-centred: b_class is computed from these z-scores
}
transformed parameters {
  vector[N_rater] b_rater = sd_b_rater * b_rater_z;  // each rater's part of the intercept of b
  vector[N_class] b_class = sd_b_class * b_class_z;  // each class's part of the intercept of b
}
model {
  // Priors
  b_within_on_x ~ normal(0, 12.3);
  sd_b_class ~ normal(0, 6.35);  // half-normal
  sd_b_rater ~ normal(0, 6.35);  // half-normal
  // A threshold's prior is on its value at the predictors' means, whatever their origin.
  tau_b - b_within_on_x * x_bar ~ normal(0, 10.2);

  b_rater_z ~ std_normal();
  b_class_z ~ std_normal();
  b ~ bernoulli_logit(b_class[class_of] + b_rater[rater_of] + b_within_on_x * x - tau_b);
}
