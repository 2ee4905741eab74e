// The model as WorldPop teaches it, with each cluster's latent density integrated out.
functions {
  #include functions/counts.stan
}
data {
  #include blocks/linear_data.stan
  int<lower=1, upper=n_fixed> n_types;  // the first fixed coefficients are the intercepts of the settlement types
  real intercept_mean;
  real<lower=0> intercept_sd, max_sd, max_sigma;
}
transformed data {
  #include blocks/linear_constants.stan
  int n_other = n_fixed - n_types;
}
parameters {
  real<lower=0, upper=max_sd> type_sd;
  real<lower=0, upper=max_sigma> sigma;
  vector<lower=0, upper=max_sd>[n_terms] scale;
  vector<multiplier=noise_sd>[n_noise] noise;
  vector[n_varying] standardised;
  vector[n_fixed] whitened;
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
  // The overall intercept is integrated out too, which leaves the types' mean and their spread around it.
  real type_mean = sum(head(fixed, n_types)) / n_types;
  target += -0.5 * dot_self(head(fixed, n_types) - type_mean) / square(type_sd) - (n_types - 1) * log(type_sd);
  target += normal_lpdf(type_mean | intercept_mean, sqrt(square(intercept_sd) + square(type_sd) / n_types));
  target += -0.5 * dot_self(tail((fixed - fixed_mean) ./ fixed_sd, n_other));
}
generated quantities {
  real intercept;
  {
    real precision = inv_square(intercept_sd) + n_types / square(type_sd);
    real centre = (intercept_mean / square(intercept_sd) + sum(head(fixed, n_types)) / square(type_sd)) / precision;
    intercept = normal_rng(centre, inv_sqrt(precision));
  }
}
