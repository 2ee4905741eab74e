// The squared loadings, summed by term, of lattice nodes that are integrated out instead of being sampled.
matrix[n, n_terms] integrated_loading;
vector[n] log_concentration;  // log of the sum of the squared shares of a cluster's cells

// The probit of a thin patch. Then its factor's mean, as the logit of a share of `largest_thin_factor`, and the log
// of its log factor's sd.
int<lower=1> n_thin;
matrix[n, n_thin] x_thin;
real<lower=0> largest_thin_factor;

// The prior log odds that a large count is a slip, and the mean and sd of the log of the factor that it is then off by.
vector[n_large] slip_prior_odds;
real slip_shift;
real<lower=0> slip_sd;

// Clusters that hold unsettled land, in order of falling count. There are none unless people were found off the map.
int<lower=0> n_off;
int<lower=0, upper=n_off> n_off_large, n_mixed;
vector<lower=0>[n_off] off_count;
vector<lower=1>[n_off] off_patches;  // the effective number that its land lies in
vector[n_off] off_observation_variance, off_log_concentration;
array[n_mixed] int mixed_off, mixed_settled;  // the rows here and above of those that have exposure too
vector<lower=0>[n_off] off_weight;  // 0 for those, whose weights are above
int<lower=0, upper=1> n_off_noise;  // the log of a square's coefficient of variation
matrix[n_off, n_off_noise] x_off_noise;

// Three auxiliary linear predictors, stacked: the vacancy probit of the n clusters, if it is modelled; the probit
// that each of the n_off clusters has nobody off the map; and the log of the number of those people otherwise.
int<lower=0, upper=n> n_vacancy;
int<lower=0> n_aux_predictors, n_aux_terms;
matrix[n_vacancy + 2 * n_off, n_aux_terms] aux_integrated_loading;
// A field spreads a probit's latent variable, which weakens its other coefficients by the same factor. So their priors
// are on the marginal scale, where the field is averaged out. `field_loading` has each term's mean squared loading.
matrix[n_aux_predictors, n_aux_terms] field_loading;  // 0 for the predictor that is no probit

// Where the further parts of `hyper` start, and the joint normal prior of all of them.
int<lower=1> first_aux_scale, first_thin_factor, first_thin, first_off_noise, n_with_prior;
vector[n_with_prior] hyper_prior_mean;
cholesky_factor_cov[n_with_prior] hyper_prior_root;
