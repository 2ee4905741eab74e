// The default model's likelihood. Each `if_...` is the log likelihood of the counts under one component of a mixture.
// It reads the linear predictors `eta` and `aux_eta`, and integrates over normal errors in them of variance
// `eta_variance` and `aux_variance`. `off_eta` is the last auxiliary predictor with its offset.

vector[n_aux_rows] probit_sd = sqrt(1 + aux_variance);
vector[n_aux_rows] aux_probit = aux_eta ./ probit_sd;
vector[n_aux_rows] aux_logit = probit_to_logit(aux_probit);

// A cluster in an ordinary patch. Cell noise has mean one, and a sum of lognormal cells is taken to be the lognormal
// with the same two moments (Fenton and Wilkinson).
vector[n] cell_variance = softplus(log_concentration + x_noise * (2 * noise));
vector[n] mu = eta - 0.5 * (cell_variance + observation_variance);
vector[n] variance = cell_variance + observation_variance + eta_variance;
vector[n] if_ordinary = poisson_lognormal(count, digamma_n, trigamma_n, mu, variance);

// People off the map are a zero-inflated lognormal part of the count. Their sum with the people on the map is taken
// to be the lognormal with the same two moments.
if (n_off > 0) {
  // A cluster's land spans `off_patches` patches. The moments are those given that at least one of them is inhabited.
  vector[n_off] log_inhabited = -log1p_exp(segment(aux_logit, n_vacancy + 1, n_off));
  vector[n_off] log_nobody = -off_patches .* log1p_exp(-segment(aux_logit, n_vacancy + 1, n_off));
  vector[n_off] somebody = -expm1(log_nobody) + 1e-300;
  vector[n_off] field_variance = tail(aux_variance, n_off);
  vector[n_off] sum_mean = exp(off_eta + 0.5 * field_variance + log_inhabited) ./ somebody;
  vector[n_off] patch_square = (inv(off_patches) + exp(off_log_concentration + x_off_noise * (2 * off_noise)))
                               .* exp(-log_inhabited);
  vector[n_off] mean_square = somebody .* (1 - inv(off_patches) + patch_square) .* exp(field_variance);
  vector[n_off] sum_variance = square(sum_mean) .* (mean_square - 1);
  vector[n_off] if_nobody = without_settlement;
  if (n_mixed > 0) {
    vector[n_mixed] settled_variance = variance[mixed_settled];
    vector[n_mixed] settled_mean = exp(mu[mixed_settled] + 0.5 * settled_variance);
    vector[n_off] added_mean = rep_vector(0, n_off);
    vector[n_off] added_variance = rep_vector(0, n_off);
    added_mean[mixed_off] = settled_mean;
    added_variance[mixed_off] = square(settled_mean) .* (exp(settled_variance) - 1);
    sum_mean = sum_mean + added_mean;
    sum_variance = sum_variance + added_variance;
    if_nobody[mixed_off] = if_ordinary[mixed_settled];
  }
  vector[n_off] log_variance = log1p(sum_variance ./ square(sum_mean)) + off_extra_variance;
  vector[n_off] log_median = log(sum_mean) - 0.5 * log_variance;
  vector[n_off] if_somebody = poisson_lognormal(off_count, off_digamma_n, off_trigamma_n, log_median, log_variance);
  vector[n_off] and_somebody = if_somebody + log(somebody);
  off_log_lik = and_somebody + log1p_exp(log_nobody + if_nobody - and_somebody);
  if (n_mixed > 0) if_ordinary[mixed_settled] = off_log_lik[mixed_off];
}

// A thin patch multiplies the expected count by a small lognormal factor.
real factor_variance = exp(2 * thin_factor[2]);
vector[n] thin_mu = mu + (log(largest_thin_factor) + log_inv_logit(thin_factor[1]) - 0.5 * factor_variance);
vector[n] thin_variance = variance + factor_variance;
vector[n] if_thin = poisson_lognormal(count, digamma_n, trigamma_n, thin_mu, thin_variance);
vector[n] thin_probit = x_thin * thin;
if (n_vacancy > 0) {
  // Only a patch that is not empty can be thin. Given that, the vacancy probit has a lower mean and a smaller variance.
  vector[n] hazard = normal_hazard(head(aux_probit, n), head(aux_logit, n));
  vector[n] gain = head(aux_variance, n) ./ head(probit_sd, n);
  vector[n] variance_left = head(aux_variance, n) - square(gain) .* hazard .* (hazard - head(aux_probit, n));
  thin_probit = (latent_sd[1] * thin_probit + head(aux_eta, n) - gain .* hazard) ./ sqrt(1 + variance_left);
}
vector[n] thin_odds = probit_to_logit(thin_probit);
vector[n] and_thin = if_thin + thin_odds;
vector[n] if_inhabited = and_thin + log1p_exp(if_ordinary - and_thin) - log1p_exp(thin_odds);
vector[n] log_factor = rep_vector(0, n);  // of the likelihood, from slips and from empty patches

// Gross errors: a large count may be a slip, such as a stray zero. Slips downwards look like thin patches.
if (n_large > 0) {
  vector[n_large] if_slip = large_counts(digamma_n, trigamma_n, head(mu, n_large) + slip_shift,
                                         head(variance, n_large) + square(slip_sd));
  slip_odds = slip_prior_odds + if_slip - head(if_inhabited, n_large);
  log_factor[1:n_large] = log1p_exp(slip_odds);
}

// Zero inflation: an empty patch holds nobody. The counts of zero come last.
if (n_vacancy > 0) {
  vector[n] empty_odds = head(aux_logit, n);
  if (n_zero > 0) log_factor[n - n_zero + 1:n] = log1p_exp(tail(empty_odds, n_zero) - tail(if_inhabited, n_zero));
  log_factor = log_factor - log1p_exp(empty_odds);
}
log_lik = if_inhabited + log_factor;
