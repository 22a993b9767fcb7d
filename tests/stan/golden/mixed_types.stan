// Written by semstan for this model:
//   f =~ 1*ox3 + cx1 + cx2 + cx3
//   x1 ~ f
//   x2 ~ f
//   x1 ~~ x2
// f is integrated out on a grid.
functions {
  // The log probability of each count, whose mean is exp(predictor).
  // Its variance is mean + mean^2 / shape.
  vector negative_binomial_log_p(vector y, vector predictor, vector shape) {
    vector[rows(y)] log_odds = predictor - log(shape);
    return lgamma(y + shape) - lgamma(shape) - lgamma(y + 1) + y .* log_odds
        - (y + shape) .* log1p_exp(log_odds);
  }

  // Thresholds with one more at each end, so that category k lies between entries k and k + 1. 1e5
  // stands for infinity, whose gradient would be NaN.
  vector padded(vector thresholds) {
    return append_row(append_row(thresholds[1] - 1e5, thresholds),
        thresholds[rows(thresholds)] + 1e5);
  }

  // The log probability of each count, whose mean is exp(predictor)
  vector poisson_log_p(vector y, vector predictor) {
    return y .* predictor - exp(predictor) - lgamma(y + 1);
  }

  // log(Phi(high) - Phi(low)), mirrored into the lower tail, where the difference keeps its digits.
  // Phi underflows near -38, so beyond -30 its log is continued as -z^2 / 2.
  vector probit_log_p(vector low, vector high) {
    vector[rows(low)] width = high - low;
    vector[rows(low)] near = 0.5 * (width - abs(high + low));
    vector[rows(low)] beyond = 0.5 * (abs(near + 30) - (near + 30));
    vector[rows(low)] held = near + beyond;
    return log(Phi(held) - Phi(held - width)) - beyond .* (30 + 0.5 * beyond);
  }

  // Roughly the largest entry of each row. Subtracting it before exp() prevents underflow. exp()
  // has room for an error of several hundred, so every 7th column is enough, and saves time.
  vector row_peaks(matrix log_terms) {
    vector[rows(log_terms)] peak = log_terms[, 1];
    for (k in 1:(cols(log_terms) %/% 7)) {
      peak = fmax(peak, log_terms[, 7 * k]);
    }
    return peak;
  }
}
data {
  int<lower=1> N;  // persons
  int<lower=2> Q;  // grid nodes
  row_vector[Q] node;  // in SDs from the factor's mean
  vector[Q] spacing;  // the stretch that each node stands for
  matrix[N, 3] table;  // columns: 1, x1, x2
  real count;  // rows
  matrix[3, 3] root;  // root' * root is the cross-product of the rows of 1, x1, x2
  int<lower=1> answers_f_probit;  // possible answers, over all items
  matrix[N, answers_f_probit] chosen_f_probit;  // 1 for the answers given
  array[answers_f_probit] int item_f_probit;  // the item of each answer
  array[answers_f_probit] int below_f_probit;  // the threshold below it
  array[answers_f_probit] int above_f_probit;  // the threshold above it
  int<lower=1> answers_f_poisson;  // possible answers, over all items
  matrix[N, answers_f_poisson] chosen_f_poisson;  // 1 for the answers given
  array[answers_f_poisson] int item_f_poisson;  // the item of each answer
  vector[answers_f_poisson] counted_f_poisson;  // the count of each answer
  int<lower=1> answers_f_negative_binomial;  // possible answers, over all items
  matrix[N, answers_f_negative_binomial] chosen_f_negative_binomial;  // 1 for the answers given
  array[answers_f_negative_binomial] int item_f_negative_binomial;  // the item of each answer
  vector[answers_f_negative_binomial] counted_f_negative_binomial;  // the count of each answer
}
parameters {
  vector[2] nu;  // the items' intercepts
  vector[2] lambda;  // the items' loadings
  real<lower=0> sd_f;
  ordered[3] tau_ox3;  // the thresholds of ox3
  real intercept_cx2;
  real cx2_on_f;
  real<lower=0> shape_cx2;
  real intercept_x1;
  real x1_on_f;
  real<lower=0> sd_x1;
  real intercept_x2;
  real x2_on_f;
  real<lower=0> sd_x2;
  real<lower=-1, upper=1> rho_x1_x2;  // the correlation for x1 ~~ x2
}
model {
  // Priors
  nu ~ normal(0.6, 10);
  lambda ~ normal(0, 2.14);
  sd_f ~ normal(0, 3.5);  // half-normal
  tau_ox3 ~ normal(0, 5.6);
  intercept_cx2 ~ normal(0.6, 10);
  cx2_on_f ~ normal(0, 2.14);
  shape_cx2 ~ inv_gamma(0.4, 0.3);
  intercept_x1 ~ normal(1, 11.9);
  x1_on_f ~ normal(0, 4.26);
  sd_x1 ~ normal(0, 2.98);  // half-normal
  intercept_x2 ~ normal(2, 10.3);
  x2_on_f ~ normal(0, 3.67);
  sd_x2 ~ normal(0, 2.57);  // half-normal
  rho_x1_x2 ~ uniform(-1, 1);

  // Paths. Columns: x1, x2, f
  matrix[3, 3] B = [
      [0, 0, x1_on_f],  // x1
      [0, 0, x2_on_f],  // x2
      [0, 0, 0]];  // f
  matrix[3, 3] total = inverse(identity_matrix(3) - B);  // total effects
  matrix[3, 3] L_Phi = diag_matrix([0, 0, sd_f]');  // Cholesky factor for x1, x2 and f
  // x1, x2
  L_Phi[1:2, 1:2] = diag_pre_multiply([sd_x1, sd_x2]',
      cholesky_decompose([[1, rho_x1_x2], [rho_x1_x2, 1]]));
  matrix[3, 3] Sigma = tcrossprod(total * L_Phi);  // the implied covariance
  vector[3] mu = total * [intercept_x1, intercept_x2, 0]';

  // The latent terms are f. Given them this is a regression, whose whitened residual is from_data *
  // (1, x, y) + from_latent * terms. Its square is that of the first part, plus 2 * score' * terms
  // + terms' * W * terms.
  matrix[3, 4] to_residual = append_col(-mu, identity_matrix(3));
  matrix[3, 3] L = cholesky_decompose(Sigma);
  matrix[3, 4] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[3, 3] from_data = whitened[, 1:3];
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[3, 1] from_latent = whitened[, 4:4];
  matrix[1, 1] W = crossprod(from_latent);
  matrix[3, 1] to_score = from_data' * from_latent;
  matrix[1, 1] V = inverse_spd(W[1:1, 1:1]);  // the latents' covariance given the data
  vector[N] f_centre = table * (to_score[, 1:1] * -V[, 1]);

  // The grid is centred on the average person, and each person's own mean reweights its nodes.
  matrix[N, 1] deviation;
  deviation[, 1] = f_centre - mean(f_centre);
  vector[1] centre = [mean(f_centre)]';
  matrix[N, 1] information = deviation * W;  // W is the inverse of V
  matrix[1, 1] V_total = V + crossprod(deviation) / N;  // the factors' covariance over all persons
  target += N * 0.5 * quad_form(W, centre);

  row_vector[Q] f = centre[1] + sqrt(V_total[1, 1]) * node;
  target += N * 0.5 * log(V_total[1, 1]);  // the Jacobian from the nodes
  vector[Q] weight = spacing;
  // The log probability of each answer to ox3, at each node
  matrix[answers_f_probit, Q] log_p_f_probit;
  {
    matrix[answers_f_probit, Q] predictor = ([1]')[item_f_probit] * f;
    vector[5] cuts = padded(tau_ox3);
    log_p_f_probit = to_matrix(probit_log_p(to_vector(rep_matrix(cuts[below_f_probit], Q)
        - predictor), to_vector(rep_matrix(cuts[above_f_probit], Q) - predictor)), answers_f_probit,
        Q);
  }
  // The log probability of each answer to cx1, cx3, at each node
  matrix[answers_f_poisson, Q] log_p_f_poisson;
  {
    matrix[answers_f_poisson, Q] predictor = lambda[item_f_poisson] * f
        + rep_matrix(nu[item_f_poisson], Q);
    log_p_f_poisson = to_matrix(poisson_log_p(to_vector(rep_matrix(counted_f_poisson, Q)),
        to_vector(predictor)), answers_f_poisson, Q);
  }
  // The log probability of each answer to cx2, at each node
  matrix[answers_f_negative_binomial, Q] log_p_f_negative_binomial;
  {
    matrix[answers_f_negative_binomial, Q] predictor = ([cx2_on_f]')[item_f_negative_binomial] * f
        + rep_matrix(([intercept_cx2]')[item_f_negative_binomial], Q);
    log_p_f_negative_binomial =
        to_matrix(negative_binomial_log_p(to_vector(rep_matrix(counted_f_negative_binomial, Q)),
        to_vector(predictor), to_vector(rep_matrix(([shape_cx2]')[item_f_negative_binomial], Q))),
        answers_f_negative_binomial, Q);
  }
  matrix[N, Q] log_likelihood = chosen_f_probit * log_p_f_probit
      + chosen_f_poisson * log_p_f_poisson + chosen_f_negative_binomial * log_p_f_negative_binomial
      + information[, 1] * (f - centre[1])
      + rep_matrix(-0.5 * V_total[1, 1] / V[1, 1] * square(node), N);
  vector[N] peak = row_peaks(log_likelihood);
  target += sum(peak);
  matrix[N, Q] likelihood = exp(log_likelihood - rep_matrix(peak, Q));

  target += sum(log(likelihood * weight));
}
generated quantities {
  real cov_x1_x2 = rho_x1_x2 * sd_x1 * sd_x2;  // x1 ~~ x2
}
