// The priors that both programs share, and `eta`, the linear predictor of each cluster.
vector[n] eta = baseline + x_fixed * fixed;
if (n_dense > 0) eta += x_dense * head(varying, n_dense);
if (n_sparse > 0) eta += csr_matrix_times_vector(n, n_sparse, entry, entry_column, row_start, tail(varying, n_sparse));
if (n_varying > 0) {
  // varying ~ normal(0, scale), with the Jacobian of `standardised`
  vector[n_varying] gain = 1 + square(scale)[term] .* information;
  target += -0.5 * sum(log(gain) + square(standardised) ./ gain);
}
noise ~ normal(noise_mean, noise_sd);
