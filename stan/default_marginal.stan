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
  // The normal distribution of each row of the linear predictors, given all counts but its own.
  int<lower=1> n_rows;
  vector[n_rows] cavity_mean;
  vector<lower=0>[n_rows] cavity_variance;
}
transformed data {
  #include blocks/default_constants.stan
}
parameters {
  vector[n_hyper] hyper;
  vector[n_rows] shift;
}
transformed parameters {
  #include blocks/default_hyper.stan
  vector[n_large] slip_odds = rep_vector(0, n_large);
  vector[n] log_lik;  // this and the next are up to a constant for each count
  vector[n_off] off_log_lik = rep_vector(0, n_off);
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
  target += -0.5 * dot_self(hyper_prior_whitener * (head(hyper, n_with_prior) - hyper_prior_mean));
  target += dot_product(weight, log_lik) + dot_product(off_weight, off_log_lik);
}
generated quantities {
  vector[n + n_off] both_log_liks = append_row(log_lik, off_log_lik);
}
