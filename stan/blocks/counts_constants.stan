vector[n_large] digamma_n = digamma(head(count, n_large));
vector[n_large] trigamma_n = trigamma(head(count, n_large));
