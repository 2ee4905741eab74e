// The model as WorldPop teaches it, with each cluster's latent density integrated out.
functions {
  #include functions/counts.stan
}
data {
  #include blocks/counts_data.stan
  #include blocks/linear_data.stan
  real<lower=0> max_sd, max_sigma;
}
transformed data {
  #include blocks/counts_constants.stan
  #include blocks/linear_constants.stan
  vector[n] eta_variance = rep_vector(0, n);
}
parameters {
  #include blocks/linear_parameters.stan
}
transformed parameters {
  vector[n_hyper] hyper = hyper_centre + hyper_spread * raw_hyper;
  #include blocks/textbook_hyper.stan
  real typical_variance = square(sigma);
  #include blocks/linear_coefficients.stan
}
model {
  #include blocks/linear_predictor.stan
  #include blocks/textbook_model.stan
  target += coefficient_prior;
}
