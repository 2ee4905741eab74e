// The log odds of an event whose probability is Phi(probit). This form has the exact slope at zero and the exact
// quadratic growth in the tails, and is within 0.001 of the probability. The cubic of Stan's Phi_approx is so steep in
// the tails that trajectories diverge there.
vector probit_to_logit(vector probit) {
  return probit .* sqrt(8 / pi() + 0.25 * square(probit));
}

// The normal density over its upper tail, as the derivative of -log(1 - Phi) in that form. `logit` is that of `probit`.
vector normal_hazard(vector probit, vector logit) {
  return inv_logit(logit) .* (8 / pi() + 0.5 * square(probit)) ./ sqrt(8 / pi() + 0.25 * square(probit));
}

// log1p_exp for arguments below 700, but vectorised. stanc would turn log(1 + exp(x)) back into log1p_exp.
vector softplus(vector x) {
  return log(exp(x) + 1);
}
