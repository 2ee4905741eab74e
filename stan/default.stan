// The default model. docs/model.md gives its equations; `peoplegrid.model.default` builds its columns.
functions {
  #include functions/counts.stan

  // The logit of Phi_approx(probit).
  vector probit_to_logit(vector probit) {
    return probit .* (1.5976 + 0.07056 * square(probit));
  }
}
data {
  #include blocks/linear_data.stan
  vector[n_terms] log_scale_mean;
  cholesky_factor_cov[n_terms] log_scale_factor;
  // The squared loadings, summed by term, of coefficients that are integrated out because no two clusters share them.
  matrix[n_large + n_small, n_terms] unshared;
  vector[n_large + n_small] log_concentration;  // log of the sum of the squared shares of a cluster's cells
  // Each cluster's contrast, and the survey-wide slope on it that each coefficient adds. That slope is taken out again:
  // it belongs to the covariates, where it is shrunk.
  vector[n_large + n_small] contrast;
  vector[n_dense + n_sparse] tilt;
  // The probit of an unusual patch; then its factor's mean, as the logit of a share of `most_factor`, and the log of
  // its log factor's sd.
  int<lower=1> n_unusual;
  matrix[n_large + n_small, n_unusual] x_unusual;
  vector[n_unusual] unusual_mean;
  vector<lower=0>[n_unusual] unusual_sd;
  matrix[n_unusual, n_unusual] unusual_spread;
  real<lower=0> most_factor;
  vector[2] factor_mean;
  vector<lower=0>[2] factor_sd;
  // The probit of an empty patch. There are no columns if the survey has too few empty clusters to need it.
  int<lower=0> n_empty;
  matrix[n_large + n_small, n_empty] x_empty;
  vector[n_empty] empty_mean;
  vector<lower=0>[n_empty] empty_sd;
  matrix[n_empty, n_empty] empty_spread;
}
transformed data {
  #include blocks/linear_constants.stan
  int n_zero = 0;
  for (people in count) n_zero += people == 0;
  vector[n_zero] zero_weight = tail(weight, n_zero);
}
parameters {
  vector[n_terms] raw_scale;
  vector[2] factor;
  vector[n_unusual] raw_unusual;
  vector[n_empty] raw_empty;
  #include blocks/linear_parameters.stan
}
transformed parameters {
  vector[n_terms] scale = exp(log_scale_mean + log_scale_factor * raw_scale);
  #include blocks/linear_coefficients.stan
  vector[n_unusual] unusual = unusual_mean + unusual_spread * raw_unusual;
  vector[n_empty] empty = empty_mean + empty_spread * raw_empty;
}
model {
  #include blocks/linear_model.stan
  raw_scale ~ std_normal();
  factor ~ normal(factor_mean, factor_sd);
  unusual ~ normal(unusual_mean, unusual_sd);
  empty ~ normal(empty_mean, empty_sd);

  // A sum of independent lognormal cells with mean one is close to the lognormal with the same two moments.
  vector[n] cell_variance = log1p(exp(log_concentration + x_noise * (2 * noise)));
  vector[n] mu = eta - dot_product(tilt, coefficient) * contrast - 0.5 * cell_variance;
  vector[n] variance = cell_variance + unshared * square(scale);
  real extra = exp(2 * factor[2]);
  real shift = log(most_factor) + log_inv_logit(factor[1]) - 0.5 * extra;
  vector[n] odds = probit_to_logit(x_unusual * unusual);
  vector[n] normaliser = log1p_exp(odds);
  target += -dot_product(weight, normaliser);

  if (n_large > 0) {
    vector[n_large] large_mu = head(mu, n_large);
    vector[n_large] large_variance = head(variance, n_large);
    vector[n_large] usual = large_counts(digamma_n, trigamma_n, large_mu, large_variance);
    vector[n_large] other = large_counts(digamma_n, trigamma_n, large_mu + shift, large_variance + extra)
                            + head(odds, n_large);
    target += dot_product(large_weight, other + log1p_exp(usual - other));
  }
  if (n_small > 0) {
    vector[n_small] small_mu = tail(mu, n_small);
    vector[n_small] small_variance = tail(variance, n_small);
    vector[n_small] usual = small_counts(small_count, small_mu, small_variance, nodes, node_weights);
    vector[n_small] other = small_counts(small_count, small_mu + shift, small_variance + extra, nodes, node_weights)
                            + tail(odds, n_small);
    vector[n_small] either = other + log1p_exp(usual - other);
    target += dot_product(small_weight, either);
    if (n_empty > 0) {
      vector[n] empty_odds = probit_to_logit(x_empty * empty);
      target += dot_product(zero_weight, log1p_exp(tail(empty_odds, n_zero) - tail(either, n_zero) + tail(normaliser, n_zero)))
                - dot_product(weight, log1p_exp(empty_odds));
    }
  }
}
