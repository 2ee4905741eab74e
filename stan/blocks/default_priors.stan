target += -0.5 * dot_self(log_scale_whitener * (head(hyper, n_scales) - log_scale_mean));
thin_factor ~ normal(thin_factor_mean, thin_factor_sd);
thin ~ normal(thin_mean, thin_sd);
off_noise ~ normal(off_noise_mean, off_noise_sd);
noise ~ normal(noise_mean, noise_sd);
