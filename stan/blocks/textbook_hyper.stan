vector[n_terms + 1] share = inv_logit(head(hyper, n_terms + 1));  // of each sd's upper bound
vector[n_terms] scale = max_sd * head(share, n_terms);
real sigma = max_sigma * share[n_terms + 1];
vector[n_noise] noise = tail(hyper, n_noise);
