int n = n_large + n_small;
int n_varying = n_dense + n_sparse;
vector[n_large] digamma_n = digamma(head(count, n_large));
vector[n_large] trigamma_n = trigamma(head(count, n_large));
vector[n_large] large_weight = head(weight, n_large);
vector[n_small] small_count = tail(count, n_small);
vector[n_small] small_weight = tail(weight, n_small);
