// The coefficients, from `scale` and the sampler's coordinates.
vector[n_varying] varying = standardised .* inv_sqrt(inv_square(scale)[term] + information);
vector[n_fixed] fixed = fixed_guess + fixed_spread * whitened - fixed_shear * varying;
