// The textbook model's likelihood and hyperpriors for the approximate fit, as default_marginal.stan explains.
functions {
  #include functions/counts.stan
}
data {
  #include blocks/counts_data.stan
  #include blocks/cavity_data.stan
  real<lower=0> max_sd, max_sigma;
}
transformed data {
  #include blocks/counts_constants.stan
  vector[n] eta_variance = cavity_variance;
}
parameters {
  vector[n_hyper] hyper;
  vector[n_rows] shift;
}
transformed parameters {
  #include blocks/textbook_hyper.stan
}
model {
  vector[n] eta = cavity_mean + shift;
  #include blocks/textbook_model.stan
}
