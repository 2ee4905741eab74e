// The default model's likelihood and hyperpriors for the approximate fit, which holds the coefficients in Python.
// Each count's likelihood is averaged over the cavity distributions of its linear predictors: the clusters' first, then
// the auxiliary ones. `peoplegrid.model.approximate` reads the gradient near shift = 0.
functions {
  #include functions/counts.stan
  #include functions/mixtures.stan
}
data {
  #include blocks/counts_data.stan
  #include blocks/default_data.stan
  #include blocks/cavity_data.stan
}
transformed data {
  #include blocks/counts_constants.stan
  #include blocks/default_constants.stan
}
parameters {
  vector[n_hyper] hyper;
  vector[n_rows] shift;
}
transformed parameters {
  #include blocks/default_hyper.stan
  vector[n_large] slip_odds = rep_vector(0, n_large);
  real log_likelihood = 0;
  {
    vector[n_rows] predictor = cavity_mean + shift;
    vector[n] eta = head(predictor, n);
    vector[n] eta_variance = head(cavity_variance, n) + (square(scale)' * integrated_rows)';
    vector[n_aux_rows] aux_eta = rep_vector(0, n_aux_rows);
    vector[n_aux_rows] aux_variance = rep_vector(0, n_aux_rows);
    if (n_aux_rows > 0) {
      aux_eta = tail(predictor, n_aux_rows);
      aux_variance = tail(cavity_variance, n_aux_rows);
      if (n_aux_terms > 0) aux_variance += (square(aux_scale)' * aux_integrated_rows)';
    }
    vector[n_off] off_eta = tail(aux_eta, n_off);
    #include blocks/default_likelihood.stan
  }
}
model {
  #include blocks/default_priors.stan
  target += log_likelihood;
}
