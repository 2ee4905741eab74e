// The log probability of a count that is Poisson around exp(x), with x ~ normal(mu, variance) integrated out.

// For counts of 30 or more. As a function of x, the Poisson probability of n is the density of the log of a gamma(n)
// variable, divided by n. That is close to normal, with mean digamma(n) and variance trigamma(n).
// The result is larger than the log probability by the constant log(n) + log(2 pi) / 2.
vector large_counts(data vector digamma_n, data vector trigamma_n, vector mu, vector variance) {
  vector[rows(mu)] total = variance + trigamma_n;
  return -0.5 * (log(total) + square(digamma_n - mu) ./ total);
}

// For any count, by Gauss-Hermite quadrature around the mode of the integrand.
// The result is larger than the log probability by the constant log(n!).
vector small_counts(data vector n, vector mu, vector variance, data row_vector nodes, data vector weights) {
  int m = rows(mu);
  // omega = variance * exp(mode) solves omega + log(omega) = t: a guess within 2%, then a Newton step
  vector[m] t = log(variance) + mu + n .* variance;
  vector[m] soft = log1p_exp(t);
  vector[m] guess = soft .* (1 - log1p(soft) ./ (2 + soft));
  vector[m] omega = guess .* (1 + t - log(guess)) ./ (1 + guess);
  vector[m] shift = log(omega ./ variance) - mu;
  vector[m] rate = omega ./ variance;
  vector[m] width = sqrt(variance ./ (1 + omega));
  matrix[m, cols(nodes)] step = width * nodes;
  matrix[m, cols(nodes)] change = ((n - shift ./ variance) .* width) * nodes + diag_pre_multiply(rate, 1 - exp(step))
                                  + (0.5 * omega ./ (1 + omega)) * square(nodes);
  return n .* (mu + shift) - rate - 0.5 * (square(shift) ./ variance + log1p(omega)) + log(exp(change) * weights);
}
