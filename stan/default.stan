// The default model. docs/methods.md gives its equations and terms; `peoplegrid.model.presets.default` builds its data.
functions {
  #include functions/counts.stan
  #include functions/mixtures.stan
}
data {
  #include blocks/counts_data.stan
  #include blocks/default_data.stan
  #include blocks/linear_data.stan
  // Each cluster's density index, and the survey-wide slope on it that each coefficient adds. That common slope is
  // taken out again: it belongs to the covariates, where it is shrunk.
  vector[n] density_index;
  vector[n_dense + n_sparse] common_slope;

  vector[n_off] off_log_offset;  // of the clusters that hold unsettled land
  int<lower=1, upper=n_dense> n_fixed;
  matrix[n_off, n_fixed] off_adjustment;  // their columns for undercount and growth, among the first of `x_dense`

  // The columns of the auxiliary predictors: those with fixed priors, then lattice nodes.
  int<lower=1> first_aux;
  int<lower=0> n_aux, n_node, n_aux_entries;
  vector[n_aux_entries] aux_entry;
  array[n_aux_entries] int aux_entry_column;
  array[n_vacancy + 2 * n_off + 1] int aux_row_start;
  vector[n_aux] aux_mean;
  vector<lower=0>[n_aux] aux_sd;
  array[n_node] int node_term;
  array[n_aux] int aux_predictor;
  array[n_node] int node_predictor;
  // These two set the sampler's coordinates only: the expected information on each node, and the regression of the
  // nodes' columns on the others.
  vector<lower=0>[n_node] node_information;
  matrix[n_aux, n_node] node_regression;
}
transformed data {
  #include blocks/default_constants.stan
  #include blocks/linear_constants.stan
  real mean_concentration = mean(log_concentration);
  row_vector[n_noise] mean_x_noise = rep_row_vector(1.0 / n, n) * x_noise;
  row_vector[n_terms] mean_integrated_loading = rep_row_vector(1.0 / n, n) * integrated_loading;
}
parameters {
  vector[n_hyper] raw_hyper;
  vector[n_strong] raw_strong;
  vector[n_weak] raw_weak;
  vector[n_node] raw_node;
}
transformed parameters {
  vector[n_hyper] hyper = hyper_centre + hyper_spread * raw_hyper;
  #include blocks/default_hyper.stan
  real typical_variance = log1p_exp(mean_concentration + 2 * mean_x_noise * noise)
                          + mean_integrated_loading * square(scale);
  #include blocks/linear_coefficients.stan

  // The nodes are partly non-centred, like the weak coefficients. `hyper` holds `aux` plus what the nodes add along
  // the same columns.
  vector[n_aux] aux = segment(hyper, first_aux, n_aux);
  vector[n_node] node;
  real node_prior = 0;
  if (n_node > 0) {
    vector[n_aux_terms] precision = inv_square(aux_scale);
    vector[n_node] prior_precision = precision[node_term];
    vector[n_node] variance = inv(prior_precision + node_information ./ square(latent_sd[node_predictor]));
    node = sqrt(variance) .* raw_node;
    aux = aux - (node_regression * node) ./ latent_sd[aux_predictor];
    node_prior = 0.5 * (sum(log(prior_precision .* variance)) - dot_product(prior_precision, square(node)));
  }

  // The log odds, given the counts, that each large count is a slip. Calibration reads them.
  vector[n_large] slip_odds = rep_vector(0, n_large);
  vector[n] log_lik;  // this and the next are up to a constant for each count
  vector[n_off] off_log_lik = rep_vector(0, n_off);
  {
    #include blocks/linear_predictor.stan
    eta -= dot_product(common_slope, coefficient) * density_index;
    vector[n] eta_variance = (square(scale)' * integrated_rows)';
    vector[n_aux_rows] aux_eta = rep_vector(0, n_aux_rows);
    vector[n_aux_rows] aux_variance = rep_vector(0, n_aux_rows);
    vector[n_off] off_eta;
    if (n_aux_rows > 0) {
      vector[n_aux + n_node] both = rep_vector(0, n_aux + n_node);
      both[1:n_aux] = aux .* latent_sd[aux_predictor];
      if (n_node > 0) both[n_aux + 1:n_aux + n_node] = node;
      aux_eta = csr_matrix_times_vector(n_aux_rows, n_aux + n_node, aux_entry, aux_entry_column, aux_row_start, both);
      if (n_aux_terms > 0) aux_variance = (square(aux_scale)' * aux_integrated_rows)';
    }
    if (n_off > 0) off_eta = off_log_offset + tail(aux_eta, n_off) + off_adjustment * head(coefficient, n_fixed);
    #include blocks/default_likelihood.stan
  }
}
model {
  target += -0.5 * dot_self(hyper_prior_whitener * (head(hyper, n_with_prior) - hyper_prior_mean));
  aux ~ normal(aux_mean, aux_sd);
  target += coefficient_prior + node_prior + dot_product(weight, log_lik) + dot_product(off_weight, off_log_lik);
}
