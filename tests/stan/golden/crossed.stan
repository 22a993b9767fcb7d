// Written by semstan for this model:
//   level: within
//     y1 ~ x
//   level: room
//     y1 ~ c1
//     y1 ~~ y1
//   level: rater
//     y1 ~ r1
//     y1 ~~ y1
// Conditional form: each room and each rater has latent values of its own, which are sampled too.
// It stands in for the marginal form, whose formula is too long or too slow for this model.
data {
  int<lower=1> N;  // rows
  int<lower=1> N_room;  // units of the level room
  int<lower=1> N_rater;  // units of the level rater
  array[N] int<lower=1, upper=N_room> room_of;  // the room of each row
  array[N] int<lower=1, upper=N_rater> rater_of;  // the rater of each row
  vector[N] x;
  vector[N] y1;
  vector[N_room] c1;
  vector[N_rater] r1;
  real x_bar;  // the mean of x
  real c1_bar;  // the mean of c1
  real r1_bar;  // the mean of r1
}
parameters {
  real y1_within_on_x;
  real<lower=0> sd_y1_within;
  real y1_room_on_c1;
  real<lower=0> sd_y1_room;
  real intercept_y1;
  real y1_rater_on_r1;
  real<lower=0> sd_y1_rater;
  vector[N_rater] y1_rater_z;  // non-centred: y1_rater is computed from these z-scores
  vector[N_room] y1_room_z;  // non-centred: y1_room is computed from these z-scores
}
transformed parameters {
  // each rater's part of the intercept of y1
  vector[N_rater] y1_rater = intercept_y1 + y1_rater_on_r1 * r1 + sd_y1_rater * y1_rater_z;
  // each room's part of the intercept of y1
  vector[N_room] y1_room = y1_room_on_c1 * c1 + sd_y1_room * y1_room_z;
}
model {
  // Priors
  sd_y1_within ~ normal(0, 5.15);  // half-normal
  sd_y1_room ~ normal(0, 5.15);  // half-normal
  y1_rater_on_r1 ~ normal(0, 15.1);
  sd_y1_rater ~ normal(0, 5.15);  // half-normal
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  // Predictors overlap, so a slope's prior is on the slope that it would be without the later ones.
  y1_within_on_x + 0.0205 * y1_room_on_c1 + 0.0789 * y1_rater_on_r1 ~ normal(0, 9.52);
  y1_room_on_c1 - 0.0442 * y1_rater_on_r1 ~ normal(0, 12.1);
  intercept_y1 + x_bar * y1_within_on_x + c1_bar * y1_room_on_c1
      + r1_bar * y1_rater_on_r1 ~ normal(1.3, 20.6);

  y1_rater_z ~ std_normal();
  y1_room_z ~ std_normal();
  y1 ~ normal(y1_room[room_of] + y1_rater[rater_of] + y1_within_on_x * x, sd_y1_within);
}
