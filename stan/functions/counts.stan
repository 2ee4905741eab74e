// The log probability of a count that is Poisson around exp(x), with x ~ normal(mu, variance) integrated out.

// For counts of 30 or more. As a function of x, the Poisson probability of n is the density of the log of a gamma(n)
// variable, divided by n. That is close to normal, with mean digamma(n) and variance trigamma(n).
// The result is larger than the log probability by the constant log(n) + log(2 pi) / 2.
vector large_counts(data vector digamma_n, data vector trigamma_n, vector mu, vector variance) {
  vector[rows(mu)] total = variance + trigamma_n;
  return -0.5 * (log(total) + square(digamma_n - mu) ./ total);
}

// For any count, by Laplace's method. The result is larger than the log probability by the constant log(n!).
vector small_counts(data vector n, vector mu, vector variance) {
  int m = rows(mu);
  // omega = variance * exp(mode) solves omega + log(omega) = t: a guess within 2%, then a Newton step
  vector[m] t = log(variance) + mu + n .* variance;
  vector[m] soft = log1p_exp(t);
  vector[m] guess = soft .* (1 - log1p(soft) ./ (2 + soft));
  vector[m] omega = guess .* (1 + t - log(guess)) ./ (1 + guess);
  vector[m] rate = omega ./ variance;
  vector[m] mode = log(rate);
  vector[m] sharpening = 1 + omega;
  vector[m] squared_width = variance ./ sharpening;
  vector[m] share = omega ./ sharpening;  // of the curvature that comes from the count
  vector[m] both = squared_width .* share;
  // The next term of the expansion, times a ratio whose constants are fitted to the integral for variances up to 16.
  vector[m] correction = both .* (share - 0.6) .* (1 + 0.0445 * squared_width) ./ (4.8 + 3.04 * both);
  return n .* mode - rate - 0.5 * (square(mode - mu) ./ variance + log(sharpening)) + correction;
}
