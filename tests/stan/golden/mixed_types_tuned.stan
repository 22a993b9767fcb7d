// Written by semstan for this model:
//   f =~ 1*ox3 + cx1 + cx2 + cx3
//   x1 ~ f
//   x2 ~ f
//   x1 ~~ x2
// f is integrated out on a grid. With sums over the nodes for the integrals, a row's likelihood is
//   sum over f of p(f) * p(its items | f).
// In the matrix `likelihood`, these factors are multiplied up for each row and each node of f.
functions {
  // The log probability of each count, whose mean is exp(predictor).
  // Its variance is mean + mean^2 / shape.
  vector negative_binomial_log_p(vector y, vector predictor, vector shape) {
    vector[rows(y)] log_odds = predictor - log(shape);
    return lgamma(y + shape) - lgamma(shape) - lgamma(y + 1) + y .* log_odds
        - (y + shape) .* log1p_exp(log_odds);
  }

  // Thresholds with one more at each end, so that answer k lies between entries k and k + 1
  vector padded(vector thresholds) {
    real far = 1e5;  // stands for infinity, whose gradient would be undefined
    return append_row(append_row(thresholds[1] - far, thresholds),
        thresholds[rows(thresholds)] + far);
  }

  // The log probability of each count, whose mean is exp(predictor)
  vector poisson_log_p(vector y, vector predictor) {
    return y .* predictor - exp(predictor) - lgamma(y + 1);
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

  // Numbers that fit the priors and the sampler to the data's scale
  vector[3] lambda_prior_sd;
  vector[2] beta_prior_sd;
  vector[5] nu_prior_mean;
  vector[5] nu_prior_sd;
  vector[3] tau_prior_sd;
  vector[2] psi_prior_sd;
  vector[1] sigma_prior_sd;
  vector<lower=0>[1] sigma_unit;  // the SD at which a factor explains half of its marker's variance
  vector<lower=0>[2] psi_softplus_scale;  // where the softplus turns linear
  vector<lower=0>[2] psi_sharpness;  // more data bend it more sharply
  array[1] vector[3] tau_weight;  // the slopes of each one's item, as far as they are fixed
  array[1, 3] int tau_sd;  // which free SD does
  array[3] int tau_middle;  // where the middle threshold of each one's item stands
  array[2] int tau_gaps;  // where the others stand
  matrix[3, 2] tau_sums;  // adds up an item's gaps, outwards from its middle
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[3] lambda_floor;
  matrix[3, 1] lambda_weights;
  // with the weights, gives the variance of what each multiplies, over its typical one
  vector[2] beta_floor;
  matrix[2, 1] beta_weights;
}
parameters {
  // Loadings, before the scaling below: [1] f =~ cx1, [2] f =~ cx2, [3] f =~ cx3
  vector[3] lambda_scaled;
  // Regression coefficients, before the scaling below: [1] x1 ~ f, [2] x2 ~ f
  vector[2] beta_scaled;
  vector[5] nu;  // Intercepts: [1] cx1 ~1, [2] cx2 ~1, [3] cx3 ~1, [4] x1 ~1, [5] x2 ~1
  vector[3] tau_standardized;  // Thresholds, standardized: [1] ox3 | t1, [2] ox3 | t2, [3] ox3 | t3
  // Residual SDs, before the softplus that gives psi: [1] x1 ~~ x1, [2] x2 ~~ x2
  vector[2] psi_raw;
  // SDs of latent variables or their disturbances, standardized: [1] f ~~ f
  vector[1] sigma_standardized;
  vector<lower=-1, upper=1>[1] rho;  // Correlations: [1] x1 ~~ x2
  vector<lower=0>[1] shape;  // Shape: [1] cx2 | shape
}
transformed parameters {
  // A factor's SD is sampled about as its marker's standardized loading, which a softplus keeps
  // positive. Near 1 the SD grows steeply, and then in a straight line.
  vector[1] sigma_marker = log1p_exp(6 * sigma_standardized) / 6;
  vector<lower=0>[1] sigma = sigma_unit .* (sigma_marker
      + 4 * (log1p_exp(5 * (sigma_marker - 1.2)) - log1p_exp(-5 * (sigma_marker + 1.2))));

  // A softplus keeps values positive, and unlike the exp behind <lower=0> is easy to sample near 0.
  vector<lower=0>[2] psi = psi_softplus_scale .* log1p_exp(psi_sharpness .* psi_raw);

  // Thresholds are sampled over their latent response's SD, which grows with the loadings.
  vector[3] tau_unit = sqrt(1 + square(tau_weight[1] .* append_row(1, sigma)[tau_sd[1]]));
  // Each item has its middle threshold, and its gaps' cube roots, which are nearly normal.
  vector[2] tau_root = log1p_exp(6 * tau_standardized[tau_gaps]) / 6;
  vector[3] tau = tau_unit .* (tau_standardized[tau_middle]
      + to_vector(tau_sums * to_matrix(tau_root .* square(tau_root), 2, 1)));

  // A latent variable's coefficients are sampled times its SD, roughly, which avoids a funnel if
  // its marker is weak.
  vector[3] lambda_multiplier = sqrt(lambda_floor + lambda_weights * square(sigma));
  vector[3] lambda = lambda_scaled ./ lambda_multiplier;
  vector[2] beta_multiplier = sqrt(beta_floor + beta_weights * square(sigma));
  vector[2] beta = beta_scaled ./ beta_multiplier;
}
model {
  // Priors
  lambda ~ normal(0, lambda_prior_sd);
  beta ~ normal(0, beta_prior_sd);
  nu ~ normal(nu_prior_mean, nu_prior_sd);
  tau ~ normal(0, tau_prior_sd);
  psi ~ normal(0, psi_prior_sd);
  sigma ~ normal(0, sigma_prior_sd);
  rho[1] ~ uniform(-1, 1);
  shape[1] ~ inv_gamma(0.4, 0.3);
  // the Jacobian of sigma
  target += sum(log(1 + 20 * (inv_logit(5 * (sigma_marker - 1.2))
      + inv_logit(-5 * (sigma_marker + 1.2)))) + log_inv_logit(6 * sigma_standardized));
  target += sum(log_inv_logit(psi_sharpness .* psi_raw));  // the softplus's Jacobian
  target += sum(log(tau_unit));  // the Jacobian of tau's scale
  // the Jacobian of tau's gaps
  target += sum(2 * log(tau_root) + log_inv_logit(6 * tau_standardized[tau_gaps]));
  target += -sum(log(lambda_multiplier));  // the Jacobian of that scaling
  target += -sum(log(beta_multiplier));  // the Jacobian of that scaling

  // Paths. Columns: x1, x2, f
  matrix[3, 3] B = [
      [0, 0, beta[1]],  // x1
      [0, 0, beta[2]],  // x2
      [0, 0, 0]];  // f
  // total effects, along all paths; A / B is A * inverse(B)
  matrix[3, 3] total = inverse(identity_matrix(3) - B);
  matrix[3, 3] L_Phi = diag_matrix([0, 0, sigma[1]]');  // Cholesky factor for x1, x2 and f
  // x1, x2
  L_Phi[1:2, 1:2] = diag_pre_multiply(psi, cholesky_decompose([[1, rho[1]], [rho[1], 1]]));
  // tcrossprod(A) is A * A', so with the loadings times a root of the latents' covariance matrix
  // this is Lambda * Phi * Lambda' + Theta.
  matrix[3, 3] Sigma = tcrossprod(total * L_Phi);  // the implied covariance
  vector[3] mu = total * [nu[4], nu[5], 0]';  // the implied means

  // Let d be a row of the data, (1, x1, x2), and t the unknown terms: [1] f.
  // The residual, which is to_residual * (d, t), is multi_normal(0, Sigma). Dividing it by the
  // Cholesky factor L leaves independent standard normals, from_data * d + from_latent * t. So
  // -2 * the log density is the log determinant plus their squares,
  //   |from_data * d|^2 + 2 * score' * t + t' * W * t.
  matrix[3, 4] to_residual = append_col(-mu, identity_matrix(3));
  matrix[3, 3] L = cholesky_decompose(Sigma);
  matrix[3, 4] whitened = mdivide_left_tri_low(L, to_residual);
  matrix[3, 3] from_data = whitened[, 1:3];
  // The determinant and |from_data * d|^2, summed over the rows
  target += -count * sum(log(diagonal(L))) - 0.5 * sum(square(from_data * root'));
  matrix[3, 1] from_latent = whitened[, 4:4];
  matrix[1, 1] W = crossprod(from_latent);
  matrix[3, 1] to_score = from_data' * from_latent;  // a row's scores are d' * to_score
  matrix[1, 1] V = inverse_spd(W[1:1, 1:1]);  // the latents' covariance given a row's data
  vector[N] f_centre = table * (to_score[, 1:1] * -V[, 1]);  // the mean of f given those data

  // The grid is centred on the average person, and each person's own mean reweights its nodes: the
  // log density of factors v is that for the average person, plus information * (v - centre), plus
  // terms without v, which the target gets once for all.
  matrix[N, 1] deviation;
  deviation[, 1] = f_centre - mean(f_centre);
  vector[1] centre = [mean(f_centre)]';
  matrix[N, 1] information = deviation * W;  // W is the inverse of V
  matrix[1, 1] V_total = V + crossprod(deviation) / N;  // the factors' covariance over all persons
  target += N * 0.5 * quad_form(W, centre);

  row_vector[Q] f = centre[1] + sqrt(V_total[1, 1]) * node;  // its value at each node
  target += N * 0.5 * log(V_total[1, 1]);  // the Jacobian from the nodes
  vector[Q] weight = spacing;
  // The log probability of each answer to ox3, at each node. Multiplying it by `chosen` sums those
  // of a row's own answers.
  matrix[answers_f_probit, Q] log_p_f_probit;
  {
    matrix[answers_f_probit, Q] predictor = ([1]')[item_f_probit] * f;
    // probit_log_p takes vectors, so the table is flattened and then put back into shape.
    vector[5] cuts = padded(tau);  // all items' thresholds, end to end
    vector[answers_f_probit * Q] low_end =
        to_vector(rep_matrix(cuts[below_f_probit], Q) - predictor);
    vector[answers_f_probit * Q] high_end =
        to_vector(rep_matrix(cuts[above_f_probit], Q) - predictor);
    log_p_f_probit = to_matrix(probit_log_p(low_end, high_end), answers_f_probit, Q);
  }
  // The log probability of each answer to cx1, cx3, at each node. Multiplying it by `chosen` sums
  // those of a row's own answers.
  matrix[answers_f_poisson, Q] log_p_f_poisson;
  {
    matrix[answers_f_poisson, Q] predictor = lambda[{1, 3}][item_f_poisson] * f
        + rep_matrix(nu[{1, 3}][item_f_poisson], Q);
    // poisson_log_p takes vectors, so the table is flattened and then put back into shape.
    log_p_f_poisson = to_matrix(poisson_log_p(to_vector(rep_matrix(counted_f_poisson, Q)),
        to_vector(predictor)), answers_f_poisson, Q);
  }
  // The log probability of each answer to cx2, at each node. Multiplying it by `chosen` sums those
  // of a row's own answers.
  matrix[answers_f_negative_binomial, Q] log_p_f_negative_binomial;
  {
    matrix[answers_f_negative_binomial, Q] predictor = lambda[2:2][item_f_negative_binomial] * f
        + rep_matrix(nu[2:2][item_f_negative_binomial], Q);
    // negative_binomial_log_p takes vectors, so the table is flattened and then put back into
    // shape.
    log_p_f_negative_binomial =
        to_matrix(negative_binomial_log_p(to_vector(rep_matrix(counted_f_negative_binomial, Q)),
        to_vector(predictor), to_vector(rep_matrix(shape[item_f_negative_binomial], Q))),
        answers_f_negative_binomial, Q);
  }
  matrix[N, Q] log_likelihood = chosen_f_probit * log_p_f_probit
      + chosen_f_poisson * log_p_f_poisson + chosen_f_negative_binomial * log_p_f_negative_binomial
      + information[, 1] * (f - centre[1])
      + rep_matrix(-0.5 * V_total[1, 1] / V[1, 1] * square(node), N);
  // goes to the target as it is, so that exp() can't underflow
  vector[N] peak = row_peaks(log_likelihood);
  target += sum(peak);
  matrix[N, Q] likelihood = exp(log_likelihood - rep_matrix(peak, Q));

  target += sum(log(likelihood * weight));
}
