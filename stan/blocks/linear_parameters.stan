vector[n_hyper] raw_hyper;
vector[n_strong] raw_strong;
vector[n_weak] raw_weak;
