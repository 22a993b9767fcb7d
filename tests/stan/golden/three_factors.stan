// Written by semstan for this model:
//   level: within
//     f =~ 1*y1 + y2 + y3
//   level: room
//     g =~ 1*y1 + y2 + y3
//     y1 ~~ y1; y2 ~~ y2; y3 ~~ y3; g ~~ g
//   level: school
//     h =~ 1*y1 + y2 + y3
//     y1 ~~ y1; y2 ~~ y2; y3 ~~ y3; h ~~ h
// Conditional form: each row, each room and each school has latent values of its own, which are
// sampled too.
// It stands in for the marginal form, whose formula is too long or too slow for this model.
data {
  int<lower=1> N;  // rows
  int<lower=1> N_room;  // units of the level room
  int<lower=1> N_school;  // units of the level school
  array[N] int<lower=1, upper=N_room> room_of;  // the room of each row
  array[N] int<lower=1, upper=N_school> school_of;  // the school of each row
  array[3] vector[N] y;  // y1, y2, y3
}
parameters {
  vector[2] lambda_within_free;  // the items' loadings on f, except for y1
  vector<lower=0>[3] psi_within;  // the items' residual SDs
  vector[2] lambda_room_free;  // the items' loadings on g, except for y1
  vector<lower=0>[3] psi_room;  // the items' residual SDs
  vector[3] nu;  // the items' intercepts
  vector[2] lambda_school_free;  // the items' loadings on h, except for y1
  vector<lower=0>[3] psi_school;  // the items' residual SDs
  real<lower=0> sd_f;
  real<lower=0> sd_g;
  real<lower=0> sd_h;
  vector[N_school] h_z;  // non-centred: h is computed from these z-scores
  array[3] vector[N_school] y_school_z;  // non-centred: y_school is computed from these z-scores
  vector[N_room] g_z;  // non-centred: g is computed from these z-scores
  array[3] vector[N_room] y_room_z;  // non-centred: y_room is computed from these z-scores
  vector[N] f;  // each row's latent score
}
transformed parameters {
  // a fixed loading gives its factor a scale
  vector[3] lambda_within = append_row(1, lambda_within_free);
  // a fixed loading gives its factor a scale
  vector[3] lambda_room = append_row(1, lambda_room_free);
  // a fixed loading gives its factor a scale
  vector[3] lambda_school = append_row(1, lambda_school_free);
  vector[N_school] h = sd_h * h_z;  // each school's latent score
  array[3] vector[N_school] y_school;  // each school's intercept of each item
  for (i in 1:3) y_school[i] = nu[i] + lambda_school[i] * h + psi_school[i] * y_school_z[i];
  vector[N_room] g = sd_g * g_z;  // each room's latent score
  array[3] vector[N_room] y_room;  // each room's part of the intercept of each item
  for (i in 1:3) y_room[i] = lambda_room[i] * g + psi_room[i] * y_room_z[i];
}
model {
  // Priors
  lambda_within_free ~ normal(0, [3.01, 3.07]);
  psi_within ~ normal(0, [5.15, 5.17, 5.28]);  // half-normal
  lambda_room_free ~ normal(0, [3.01, 3.07]);
  psi_room ~ normal(0, [5.15, 5.17, 5.28]);  // half-normal
  nu ~ normal([1.3, 2.8, 4], [20.6, 20.7, 21.1]);
  lambda_school_free ~ normal(0, [3.01, 3.07]);
  psi_school ~ normal(0, [5.15, 5.17, 5.28]);  // half-normal
  sd_f ~ normal(0, 5.15);  // half-normal
  sd_g ~ normal(0, 5.15);  // half-normal
  sd_h ~ normal(0, 5.15);  // half-normal

  h_z ~ std_normal();
  for (i in 1:3) y_school_z[i] ~ std_normal();
  g_z ~ std_normal();
  for (i in 1:3) y_room_z[i] ~ std_normal();
  f ~ normal(0, sd_f);
  for (i in 1:3) {
    y[i] ~ normal(y_room[i][room_of] + y_school[i][school_of] + lambda_within[i] * f,
        psi_within[i]);
  }
}
