// Written by semstan for this model:
//   f =~ 1*ox1 + ox2 + ox3 + ox4
//   g =~ 1*om1 + om2 + om3 + om4
//   f ~ age + z
//   g ~ age + z
//   f ~~ g
// f is integrated out on a grid, and given it so is g. With sums over the nodes for the integrals,
// a row's likelihood is
//   sum over f of p(f) * p(its items | f) * [sum over g of p(g | f) * p(its items | g)].
// In the matrix `likelihood`, these factors are multiplied up for each row and each node of f.
functions {
  // Thresholds with one more at each end, so that answer k lies between entries k and k + 1
  vector padded(vector thresholds) {
    real far = 1e5;  // stands for infinity, whose gradient would be undefined
    return append_row(append_row(thresholds[1] - far, thresholds),
        thresholds[rows(thresholds)] + far);
  }

  // log(Phi(high) - Phi(low)): the log probability that a standard normal lies between two limits
  vector probit_log_p(vector low, vector high) {
    vector[rows(low)] width = high - low;
    // The interval is mirrored into the lower tail, where the difference keeps its digits.
    // `near` is then its upper end.
    vector[rows(low)] near = 0.5 * (width - abs(high + low));
    // Phi underflows near -38. So an interval that lies `beyond` -30 is `held` there, and its log
    // probability goes on falling as -z^2 / 2 does. The next line is max(0, -30 - near).
    vector[rows(low)] beyond = 0.5 * (abs(near + 30) - (near + 30));
    vector[rows(low)] held = near + beyond;
    return log(Phi(held) - Phi(held - width)) - beyond .* (30 + 0.5 * beyond);
  }

  // The log probability of each of the K answers to a probit item
  vector probit_categories(real predictor, vector thresholds) {
    int K = rows(thresholds) + 1;
    vector[K + 1] ends = padded(thresholds) - predictor;  // of the noise, for each answer
    return probit_log_p(ends[1:K], ends[2:(K + 1)]);
  }

  // Roughly the largest entry of each row. Subtracting it before exp() prevents underflow.
  vector row_peaks(matrix log_terms) {
    int stride = 7;  // exp() forgives an error of several hundred, so a few columns are enough
    vector[rows(log_terms)] peak = log_terms[, 1];
    for (k in 1:(cols(log_terms) %/% stride)) {  // %/% divides and rounds down
      peak = fmax(peak, log_terms[, stride * k]);
    }
    return peak;
  }
}
data {
  int<lower=1> N;  // persons
  array[3, N] int<lower=1, upper=4> ox;  // ox1, ox2, ox3
  // the lower answer is 1 and the higher 2, in ox4, om4
  array[2, N] int<lower=1, upper=2> item_category;
  array[3, N] int<lower=1, upper=4> om;  // om1, om2, om3
  int<lower=2> Q;  // grid nodes
  row_vector[Q] node;  // in SDs from the factor's mean
  vector[Q] spacing;  // the stretch that each node stands for
  matrix[N, 3] table;  // columns: 1, age, z
  real count;  // rows
  matrix[3, 3] root;  // root' * root is the cross-product of the rows of 1, age, z
  real age_bar;  // the mean of age
  real z_bar;  // the mean of z
}
parameters {
  vector[2] lambda_ox_free;  // the items' loadings on f, except for ox1
  array[3] ordered[3] tau_ox;  // the items' thresholds
  vector[2] lambda_om_free;  // the items' loadings on g, except for om1
  array[3] ordered[3] tau_om;  // the items' thresholds
  vector[2] lambda_item;  // the items' loadings on f and g
  vector[2] tau_item;  // the items' thresholds
  real f_on_age;
  real f_on_z;
  real<lower=0> sd_f;
  real g_on_age;
  real g_on_z;
  real<lower=0> sd_g;
  real<lower=-1, upper=1> rho_f_g;  // the correlation for f ~~ g
}
transformed parameters {
  vector[3] lambda_ox = append_row(1, lambda_ox_free);  // a fixed loading gives its factor a scale
  vector[3] lambda_om = append_row(1, lambda_om_free);  // a fixed loading gives its factor a scale
}
model {
  // Priors
  lambda_ox_free ~ normal(0, 3);
  lambda_om_free ~ normal(0, 3);
  lambda_item ~ normal(0, 3);
  f_on_z ~ normal(0, 6.59);
  sd_f ~ normal(0, 3.5);  // half-normal
  g_on_z ~ normal(0, 6.59);
  sd_g ~ normal(0, 3.5);  // half-normal
  rho_f_g ~ uniform(-1, 1);
  // A threshold's prior is on its value at the predictors' means, whatever their origin.
  // Predictors overlap, so a slope's prior is on the slope that it would be without the later ones.
  // what its predictors add to f at their means
  real f_shift = age_bar * f_on_age + f_on_z * z_bar;
  // what its predictors add to g at their means
  real g_shift = age_bar * g_on_age + g_on_z * z_bar;
  tau_ox[1] - f_shift ~ normal(0, 5.6);
  for (i in 2:3) tau_ox[i] - f_shift * lambda_ox[i] ~ normal(0, 5.6);
  tau_om[1] - g_shift ~ normal(0, 5.6);
  for (i in 2:3) tau_om[i] - g_shift * lambda_om[i] ~ normal(0, 5.6);
  tau_item[1] - f_shift * lambda_item[1] ~ normal(0, 5.6);
  tau_item[2] - g_shift * lambda_item[2] ~ normal(0, 5.6);
  f_on_age + 0.019 * f_on_z ~ normal(0, 1.43);
  g_on_age + 0.019 * g_on_z ~ normal(0, 1.43);

  // Cholesky factor for f and g
  matrix[2, 2] L_Theta = diag_pre_multiply([sd_f, sd_g]',
      cholesky_decompose([[1, rho_f_g], [rho_f_g, 1]]));
  matrix[2, 2] Sigma = tcrossprod(L_Theta);  // the implied covariance
  vector[2] mu = rep_vector(0, 2);  // the implied means
  // Slopes. Columns: age, z
  matrix[2, 2] Pi = [
      [f_on_age, f_on_z],  // f
      [g_on_age, g_on_z]];  // g

  // Let d be a row of the data, (1, age, z), and t the unknown terms: [1] f, [2] g.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
  // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[2, 5] to_residual = append_col(append_col(-mu, -Pi), identity_matrix(2));
  matrix[2, 2] L = cholesky_decompose(Sigma);
  matrix[2, 5] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[2, 3] from_data = whitened[, 1:3];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[2, 2] from_latent = whitened[, 4:5];
  matrix[2, 2] W = crossprod(from_latent);
  matrix[3, 2] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  matrix[2, 2] V = inverse_spd(W[1:2, 1:2]);  // the latents' covariance given a row's data
  vector[N] f_centre = table * (to_score[, 1:2] * -V[, 1]);  // the mean of f given those data
  vector[N] g_centre = table * (to_score[, 1:2] * -V[, 2]);  // the mean of g given those data

  // The grid is centred on the average person, and each person's own mean reweights its nodes: the
  // log density of factors v is that for the average person, plus information * (v - centre), plus
  // terms without v, which the target gets once for all.
  matrix[N, 2] deviation;
  deviation[, 1] = f_centre - mean(f_centre);
  deviation[, 2] = g_centre - mean(g_centre);
  vector[2] centre = [mean(f_centre), mean(g_centre)]';
  matrix[N, 2] information = deviation * W;  // W is the inverse of V
  matrix[2, 2] V_total = V + crossprod(deviation) / N;  // the factors' covariance over all persons
  target += N * 0.5 * quad_form(W, centre);

  row_vector[Q] f = centre[1] + sqrt(V_total[1, 1]) * node;  // its value at each node
  target += N * 0.5 * log(V_total[1, 1]);  // the Jacobian from the nodes
  vector[Q] weight = spacing;
  matrix[N, Q] log_items_f;  // each row's log probability of its ox1, ox2, ox3, ox4, at each node
  for (q in 1:Q) {
    vector[N] log_p = rep_vector(0, N);
    for (i in 1:3) log_p += probit_categories(f[q] * lambda_ox[i], tau_ox[i])[ox[i]];
    log_p += probit_categories(f[q] * lambda_item[1], [tau_item[1]]')[item_category[1]];
    log_items_f[, q] = log_p;
  }
  matrix[N, Q] log_likelihood = log_items_f + information[, 1] * (f - centre[1])
      + rep_matrix(-0.5 * V_total[1, 1] / V[1, 1] * square(node), N);
  // goes to the target as it is, so that exp() can't underflow
  vector[N] peak = row_peaks(log_likelihood);
  target += sum(peak);
  matrix[N, Q] likelihood = exp(log_likelihood - rep_matrix(peak, Q));

  // Sum over g, which is normal given f
  {
    real slope = V[1, 2] / V[1, 1];  // of its regression on f
    real unexplained = V[2, 2] - slope * V[1, 2];  // the residual variance
    row_vector[Q] expected = centre[2] + slope * (f - centre[1]);
    real width = sqrt(V_total[2, 2]);  // the SD that its own nodes are counted in
    row_vector[Q] g = centre[2] + width * node;
    matrix[N, Q] log_items_g;  // each row's log probability of its om1, om2, om3, om4, at each node
    for (q in 1:Q) {
      vector[N] log_p = rep_vector(0, N);
      for (i in 1:3) log_p += probit_categories(g[q] * lambda_om[i], tau_om[i])[om[i]];
      log_p += probit_categories(g[q] * lambda_item[2], [tau_item[2]]')[item_category[2]];
      log_items_g[, q] = log_p;
    }
    matrix[N, Q] log_own = log_items_g + information[, 2] * (g - centre[2]);
    // goes to the target as it is, so that exp() can't underflow
    vector[N] own_peak = row_peaks(log_own);
    target += sum(own_peak);
    matrix[N, Q] own = exp(log_own - rep_matrix(own_peak, Q));
    // `own` has the likelihood of its items at its nodes. The matrix product sums that over them,
    // weighted by their normal density given each node of f.
    matrix[Q, Q] gap = rep_matrix(g', Q) - rep_matrix(expected, Q);
    likelihood .*= own * (rep_matrix(spacing, Q) .* exp(-0.5 * square(gap) / unexplained));
    target += N * log(width);  // the Jacobian from the nodes
  }

  target += sum(log(likelihood * weight));
}
generated quantities {
  real cov_f_g = rho_f_g * sd_f * sd_g;  // f ~~ g
}
