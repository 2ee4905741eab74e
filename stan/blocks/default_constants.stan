vector[n_large] digamma_n = digamma(head(count, n_large));
vector[n_large] trigamma_n = trigamma(head(count, n_large));
int n_aux_rows = n_vacancy + 2 * n_off;
int n_zero = 0;
for (people in count) n_zero += people == 0;
matrix[n_with_prior, n_with_prior] hyper_prior_whitener = inverse(hyper_prior_root);
matrix[n_terms, n] integrated_rows = integrated_loading';
matrix[n_aux_terms, n_aux_rows] aux_integrated_rows = aux_integrated_loading';
vector[n_off_large] off_digamma_n = digamma(head(off_count, n_off_large));
vector[n_off_large] off_trigamma_n = trigamma(head(off_count, n_off_large));
// With no exposure and nobody off the map, a count of zero is certain and any other impossible.
vector[n_off] without_settlement;
for (i in 1:n_off) without_settlement[i] = off_count[i] == 0 ? 0 : -1e9;
vector[n_off] off_extra_variance = off_observation_variance;
off_extra_variance[mixed_off] = rep_vector(0, n_mixed);  // theirs comes with the people on the map
