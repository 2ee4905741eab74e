// The textbook's hyperpriors and likelihood. It reads `eta`, and integrates over a normal error of `eta_variance` in it.
target += sum(2 * log(share) - head(hyper, n_terms + 1));  // the Jacobian, so that the sds are uniform
target += -0.5 * dot_self((noise - noise_mean) ./ noise_sd);
vector[n] variance = rep_vector(square(sigma), n);
if (n_noise > 0) variance = variance .* exp(x_noise * (2 * noise));
variance += observation_variance + eta_variance;
target += dot_product(weight, poisson_lognormal(count, digamma_n, trigamma_n, eta, variance));
