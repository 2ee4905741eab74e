// The coefficients from the sampler's coordinates, given `scale` and the residual's `typical_variance`. Those that the
// survey pins down are standardised together by their approximate posterior, and the weak ones each by their own, so
// none makes a funnel with the hyperparameters.
// add_diag, append_row and the triangular solvers would stop stanc from storing these vectors contiguously.
vector[n_dense + n_sparse] coefficient = rep_vector(0, n_dense + n_sparse);
real coefficient_prior;  // log density, with the Jacobian of the coordinates
{
  // How much less the survey says than the approximation assumed. Scaling the priors up is the cheap way to apply it.
  real blur = (typical_variance + counting_variance) / assumed_variance;
  vector[n_terms] precision = inv_square(scale);
  vector[n_strong] strong_precision = fixed_precision + is_learned .* precision[strong_term];
  vector[n_strong] towards = pull;
  coefficient_prior = 0.5 * (sum(log(strong_precision)) + (n_strong + n_weak) * log(blur));
  if (n_weak > 0) {
    vector[n_weak] weak_precision = precision[weak_term];
    vector[n_weak] variance = inv(blur * weak_precision + information);
    vector[n_weak] weak = variance .* weak_pull + sqrt(variance) .* (weak_spread * sqrt(blur) * raw_weak);
    coefficient[weak_column] = weak;
    towards = towards - cross * weak;
    coefficient_prior += 0.5 * (sum(log(weak_precision .* variance)) - dot_product(weak_precision, square(weak)));
  }
  matrix[n_strong, n_strong] hessian = gram + diag_pre_multiply(blur * strong_precision, identity);
  matrix[n_strong, n_strong] root = cholesky_decompose(hessian);
  vector[n_strong] strong = mdivide_left_spd(hessian, towards + root * (sqrt(blur) * raw_strong));
  coefficient[strong_column] = strong;
  coefficient_prior -= 0.5 * dot_product(strong_precision, square(strong)) + sum(log(diagonal(root)));
}
