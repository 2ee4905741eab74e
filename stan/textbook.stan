// The model as WorldPop teaches it, with each cluster's latent density integrated out.
functions {
  #include functions/counts.stan
}
data {
  #include blocks/counts_data.stan
  #include blocks/linear_data.stan
  real<lower=0> max_sd, max_sigma, noise_sd;
  int<lower=1> first_sigma;
}
transformed data {
  vector[n_large] digamma_n = digamma(head(count, n_large));
  vector[n_large] trigamma_n = trigamma(head(count, n_large));
  #include blocks/linear_constants.stan
}
parameters {
  vector[n_hyper] raw_hyper;
  vector[n_strong] raw_strong;
  vector[n_weak] raw_weak;
}
transformed parameters {
  vector[n_hyper] hyper = hyper_centre + hyper_spread * raw_hyper;
  // Each sd is sampled as the logit of its share of its upper bound.
  vector[n_terms] logit_scale = segment(hyper, first_scale, n_terms);
  vector[n_terms] scale = max_sd * inv_logit(logit_scale);
  real sigma = max_sigma * inv_logit(hyper[first_sigma]);
  vector[n_noise] noise = segment(hyper, first_noise, n_noise);
  real typical_variance = square(sigma);
  #include blocks/linear_coefficients.stan

  vector[n] log_lik;  // up to a constant for each count
  {
    #include blocks/linear_predictor.stan
    vector[n] variance = rep_vector(square(sigma), n);
    if (n_noise > 0) variance = variance .* exp(x_noise * (2 * noise));
    variance += observation_variance;
    log_lik = poisson_lognormal(count, digamma_n, trigamma_n, eta, variance);
  }
}
model {
  target += sum(2 * log(scale) - logit_scale) + 2 * log(sigma) - hyper[first_sigma];  // the Jacobian of uniform sds
  target += -0.5 * dot_self(noise) / square(noise_sd);
  target += coefficient_prior + dot_product(weight, log_lik);
}
