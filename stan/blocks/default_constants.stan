int n_scales = n_terms + n_aux_terms;
int n_aux_rows = n_vacancy + 2 * n_off;
int n_zero = 0;
for (people in count) n_zero += people == 0;
matrix[n_scales, n_scales] log_scale_whitener = inverse(log_scale_factor);
matrix[n_terms, n] integrated_rows = integrated_loading';
matrix[n_aux_terms, n_aux_rows] aux_integrated_rows = aux_integrated_loading';
vector[n_off_large] off_digamma_n = digamma(head(off_count, n_off_large));
vector[n_off_large] off_trigamma_n = trigamma(head(off_count, n_off_large));
// With no exposure and nobody off the map, a count of zero is certain and any other impossible.
vector[n_off] without_settlement;
for (i in 1:n_off) without_settlement[i] = off_count[i] == 0 ? 0 : -1e9;
vector[n_off] off_extra_variance = off_observation_variance;
off_extra_variance[mixed_off] = rep_vector(0, n_mixed);  // theirs comes with the people on the map
