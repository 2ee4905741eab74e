// The parts of `hyper`.
vector[n_terms] scale = exp(segment(hyper, first_scale, n_terms));
vector[n_aux_terms] aux_scale = exp(segment(hyper, first_aux_scale, n_aux_terms));
vector[2] thin_factor = segment(hyper, first_thin_factor, 2);
vector[n_thin] thin = segment(hyper, first_thin, n_thin);
vector[n_off_noise] off_noise = segment(hyper, first_off_noise, n_off_noise);
vector[n_noise] noise = segment(hyper, first_noise, n_noise);
// What turns each auxiliary predictor from the marginal scale into one that is conditional on its field.
vector[n_aux_predictors] latent_sd = rep_vector(1, n_aux_predictors);
if (n_aux_terms > 0) latent_sd = sqrt(1 + field_loading * square(aux_scale));
