// Clusters with exposure, in order of falling count.
int<lower=1> n;
int<lower=0, upper=n> n_large;
vector<lower=0>[n] count;
vector<lower=0>[n] weight;
vector<lower=0>[n] observation_variance;  // of the log of a count, from how it was taken and beyond Poisson noise

// Log-linear changes of the residual's scale.
int<lower=0> n_noise;
matrix[n, n_noise] x_noise;

int<lower=1> n_terms;  // sets of coefficients that share a learned scale

// The vector `hyper` holds the scales, unconstrained, and the parameters of the likelihood. Python lays it out, and
// `first_...` says where each part starts.
int<lower=1> n_hyper, first_scale, first_noise;
