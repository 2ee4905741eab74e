vector[n_strong] raw_strong;
vector[n_weak] raw_weak;
vector[n_noise] raw_noise;
