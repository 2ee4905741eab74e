// The model as WorldPop teaches it, with each cluster's latent density integrated out.
functions {
  #include functions/counts.stan
}
data {
  #include blocks/linear_data.stan
  real<lower=0> max_sd, max_sigma;
}
transformed data {
  #include blocks/linear_constants.stan
}
parameters {
  real<lower=0, upper=max_sigma> sigma;
  vector<lower=0, upper=max_sd>[n_terms] scale;
  #include blocks/linear_parameters.stan
}
transformed parameters {
  #include blocks/linear_coefficients.stan
}
model {
  #include blocks/linear_model.stan
  vector[n] variance = rep_vector(square(sigma), n);
  if (n_noise > 0) variance = variance .* exp(x_noise * (2 * noise));
  if (n_large > 0) {
    target += dot_product(large_weight, large_counts(digamma_n, trigamma_n, head(eta, n_large), head(variance, n_large)));
  }
  if (n_small > 0) {
    target += dot_product(small_weight,
                          small_counts(small_count, tail(eta, n_small), tail(variance, n_small), nodes, node_weights));
  }
}
