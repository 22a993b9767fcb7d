// Written by semstan for this model:
//   level: within
//     y1 ~ rv("s")*x + z
//   level: room
//     y1 ~~ s
//     s ~ c1
//     y1 ~~ y1; s ~~ s
//   level: school
//     y1 ~~ s
//     y1 ~~ y1; s ~~ s
//     s ~ 1
// The random effects of all levels are integrated out. The rows of one school are then multivariate
// normal, and any two of them covary by the effects of the clusters that they share.
data {
  int<lower=0> N;  // rows, sorted by cluster
  int<lower=0> J_3;  // clusters: school
  array[J_3] int cluster_3_from;  // each cluster's first row
  array[J_3] int cluster_3_to;  // and its last
  array[J_3] int member_3_from;  // its first room
  array[J_3] int member_3_to;  // and its last
  int<lower=0> J;  // clusters: room
  array[J] int cluster_2_from;  // each cluster's first row
  array[J] int cluster_2_to;  // and its last
  vector[N] y1;
  vector[N] x;
  vector[N] c1;
  vector[N] z;
  real c1_bar;  // the mean of c1
  real x_bar;  // the mean of x
  real z_bar;  // the mean of z
}
parameters {
  real y1_within_on_z;
  real<lower=0> sd_y1_within;
  real s_room_on_c1;
  real<lower=0> sd_s_room;
  // No prior should depend on where x is 0. So this SD and the correlation are those of the
  // adjusted intercept, y1_room + x_bar * s.
  real<lower=0> sd_y1_room_adjusted;
  real mean_s;
  real<lower=0> sd_s_school;
  real intercept_y1;
  // No prior should depend on where x is 0. So this SD and the correlation are those of the
  // adjusted intercept, y1_school + x_bar * s.
  real<lower=0> sd_y1_school_adjusted;
  real<lower=-1, upper=1> rho_y1_s_room_adjusted;
  real<lower=-1, upper=1> rho_y1_s_school_adjusted;
}
transformed parameters {
  // y1_room is the adjusted intercept less x_bar * s_room, so by the rules for sums:
  real cov_y1_s_room_adjusted = rho_y1_s_room_adjusted * sd_s_room * sd_y1_room_adjusted;
  real cov_y1_s_room = cov_y1_s_room_adjusted - square(sd_s_room) * x_bar;
  real var_y1_room = square(sd_y1_room_adjusted) - 2 * cov_y1_s_room_adjusted * x_bar
      + square(sd_s_room) * square(x_bar);
  // y1_school is the adjusted intercept less x_bar * s_school, so by the rules for sums:
  real cov_y1_s_school_adjusted = rho_y1_s_school_adjusted * sd_s_school * sd_y1_school_adjusted;
  real cov_y1_s_school = cov_y1_s_school_adjusted - square(sd_s_school) * x_bar;
  real var_y1_school = square(sd_y1_school_adjusted) - 2 * cov_y1_s_school_adjusted * x_bar
      + square(sd_s_school) * square(x_bar);
}
model {
  // Priors
  sd_y1_within ~ normal(0, 5.15);  // half-normal
  s_room_on_c1 ~ normal(0, 10.9);
  sd_s_room ~ normal(0, 1.35);  // half-normal
  sd_y1_room_adjusted ~ normal(0, 1.46);  // half-normal
  sd_s_school ~ normal(0, 1.35);  // half-normal
  sd_y1_school_adjusted ~ normal(0, 1.46);  // half-normal
  rho_y1_s_room_adjusted ~ uniform(-1, 1);
  rho_y1_s_school_adjusted ~ uniform(-1, 1);
  // An intercept's prior is on its value at the predictors' means, whatever their origin.
  // Predictors overlap, so a slope's prior is on the slope that it would be without the later ones.
  y1_within_on_z + 0.1574 * s_room_on_c1 ~ normal(0, 9.55);
  mean_s + c1_bar * s_room_on_c1 - 0.173 * y1_within_on_z ~ normal(0, 19.1);
  intercept_y1 + c1_bar * s_room_on_c1 * x_bar + mean_s * x_bar
      + y1_within_on_z * z_bar ~ normal(1.3, 20.6);

  // the fixed part
  vector[N] mu = s_room_on_c1 * c1 .* x + mean_s * x + y1_within_on_z * z + intercept_y1;
  // The covariance matrix of the random effects of school, and what each of them multiplies
  matrix[2, 2] Phi_3 = [[var_y1_school, cov_y1_s_school], [cov_y1_s_school, square(sd_s_school)]];
  matrix[N, 2] Z_3;
  Z_3[, 1] = rep_vector(1, N);  // y1_school
  Z_3[, 2] = x;  // s_school
  // The covariance matrix of the random effects of room, and what each of them multiplies
  matrix[2, 2] Phi_2 = [[var_y1_room, cov_y1_s_room], [cov_y1_s_room, square(sd_s_room)]];
  matrix[N, 2] Z_2;
  Z_2[, 1] = rep_vector(1, N);  // y1_room
  Z_2[, 2] = x;  // s_room
  for (j in 1:J_3) {
    int first = cluster_3_from[j];
    int last = cluster_3_to[j];
    int n = last - first + 1;
    matrix[n, n] Sigma = Z_3[first:last] * Phi_3 * Z_3[first:last]'
        + square(sd_y1_within) * identity_matrix(n);
    for (j_2 in member_3_from[j]:member_3_to[j]) {  // the rows of one room share its effects too
      int first_2 = cluster_2_from[j_2];
      int last_2 = cluster_2_to[j_2];
      int n_2 = last_2 - first_2 + 1;
      int before_2 = first_2 - first;
      Sigma[(before_2 + 1):(before_2 + n_2), (before_2 + 1):(before_2 + n_2)] +=
          Z_2[first_2:last_2] * Phi_2 * Z_2[first_2:last_2]';
    }
    Sigma = (Sigma + Sigma') / 2;  // rounding can break the symmetry on which Stan insists
    y1[first:last] ~ multi_normal(mu[first:last], Sigma);
  }
}
