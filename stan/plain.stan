// A hierarchical lognormal-Poisson model of the people counted in clusters, to edit and name as `model.program`.
//
// Change any prior or the likelihood, and add parameters as you wish. Data that you do not need may be left out.
// peoplegrid maps the variables that are marked MAPPED, which may be declared in any block. In each draw, a cell has
//
//   exposure * exp(type_intercept + region_effect + class_effect + slope * x + field) * noise
//
// people on average, where the noise is lognormal with mean one and the coefficient of variation `cell_cv`. The map is
// then calibrated to the survey's total. A term that you add to `mu` is not mapped.
functions {
  // The log probability of a Poisson count whose log rate is normal, by the trapezoid rule around the peak.
  real poisson_lognormal_lpmf(int count, real mu, real sigma) {
    real precision = inv_square(sigma) + count + 0.5;
    real peak = (mu / square(sigma) + (count + 0.5) * log(count + 0.5)) / precision;
    real step = 0.5 / sqrt(precision);
    vector[41] terms;
    for (k in 1:41) {
      real log_rate = peak + (k - 21) * step;
      terms[k] = normal_lpdf(log_rate | mu, sigma) + poisson_log_lpmf(count | log_rate);
    }
    return log_sum_exp(terms) + log(step);
  }
}
data {
  // The clusters that have any exposure. Where a cluster has several cells, they are averaged by their expected people.
  int<lower=1> n;
  array[n] int<lower=0> count;
  vector[n] log_exposure;  // corrected, so that the cluster's rate is the sum of the rates of its cells
  vector<lower=0>[n] weight;  // the power of its likelihood: 1 in a survey without weights or revisits
  vector<lower=0>[n] concentration;  // one over its effective number of cells
  vector<lower=0>[n] count_variance;  // of the log of a count that was scaled up from a part; otherwise 0

  // The layers, each with mean 0 and sd 1, in the order of the slopes in model/summary.csv. Log exposure is one of them.
  int<lower=0> n_slopes;
  matrix[n, n_slopes] x;
  vector[n_slopes] slope_prior_mean;  // these two are a covariate's `prior`, or else 0 and at most 0.3
  vector<lower=0>[n_slopes] slope_prior_sd;

  // Settlement types, and a centre for their intercepts: the log of the survey's people per unit of exposure.
  int<lower=1> n_types;
  array[n] int<lower=1, upper=n_types> type;
  real log_density;

  // The regions of all levels, numbered on from the largest level to the smallest. Some may have no cluster.
  int<lower=0> n_levels, n_regions;
  array[n_regions] int<lower=1, upper=n_levels> level_of_region;
  array[n_levels, n] int<lower=1, upper=n_regions> region;

  // The classes of all the config's `effects`, numbered in the same way.
  int<lower=0> n_effects, n_classes;
  array[n_classes] int<lower=1, upper=n_effects> effect_of_class;
  array[n_effects, n] int<lower=1, upper=n_classes> class_of;

  // The spatial field is a sum of surfaces, which interpolate between the nodes of ever coarser square lattices. The
  // weights of the nodes in the clusters are a sparse matrix, in Stan's compressed rows.
  int<lower=0> n_lattices, n_nodes, n_weights;
  array[n_nodes] int<lower=1, upper=n_lattices> lattice_of_node;
  vector[n_weights] node_weight;
  array[n_weights] int<lower=1, upper=n_nodes> node_of_weight;
  array[n + 1] int<lower=1> first_weight;

  // The log coverage of each of the config's `sources`, and then the log of each yearly growth rate, with their priors.
  int<lower=0> n_adjustments;
  matrix[n, n_adjustments] x_adjustment;
  vector[n_adjustments] adjustment_prior_mean;
  vector<lower=0>[n_adjustments] adjustment_prior_sd;
}
transformed data {
  vector[n] log_count = log(to_vector(count) + 0.5);
  vector[n] poisson_sd = inv_sqrt(to_vector(count) + 0.5);
}
parameters {
  // `offset` and `multiplier` help the sampler, and do not change the model.
  real<offset=log_density> intercept;
  real<lower=0> type_sd;
  vector<offset=log_density>[n_types] type_intercept;  // MAPPED
  vector[n_slopes] slope;  // MAPPED

  vector<lower=0>[n_levels] region_sd;
  vector<multiplier=region_sd[level_of_region]>[n_regions] region_effect;  // MAPPED

  vector<lower=0>[n_effects] effect_sd;  // MAPPED: it averages out an effect that has no map
  vector<multiplier=effect_sd[effect_of_class]>[n_classes] class_effect;  // MAPPED

  vector<lower=0>[n_lattices] field_sd;  // MAPPED: nodes far from all clusters are drawn with it
  vector<multiplier=field_sd[lattice_of_node]>[n_nodes] node;  // MAPPED

  vector<offset=adjustment_prior_mean, multiplier=adjustment_prior_sd>[n_adjustments] adjustment;  // MAPPED
  real<lower=0> cell_cv;  // MAPPED
  vector<offset=log_count, multiplier=poisson_sd>[n] log_rate;  // of each cluster's count
}
transformed parameters {
  // The noise of cells averages out in a cluster. Their sum is taken to be lognormal, with the same mean and variance.
  vector[n] sigma = sqrt(log1p(square(cell_cv) * concentration) + count_variance);
  vector[n] mu = log_exposure + type_intercept[type] + x * slope + x_adjustment * adjustment - square(sigma) / 2;
  for (level in 1:n_levels) {
    mu += region_effect[region[level]];
  }
  for (effect in 1:n_effects) {
    mu += class_effect[class_of[effect]];
  }
  if (n_nodes > 0) {
    mu += csr_matrix_times_vector(n, n_nodes, node_weight, node_of_weight, first_weight, node);
  }
}
model {
  intercept ~ normal(log_density, 2);
  type_sd ~ lognormal(log(0.4), 0.8);
  type_intercept ~ normal(intercept, type_sd);
  slope ~ normal(slope_prior_mean, slope_prior_sd);

  region_sd ~ lognormal(log(0.1), 0.8);
  region_effect ~ normal(0, region_sd[level_of_region]);

  effect_sd ~ lognormal(log(0.2), 0.8);
  class_effect ~ normal(0, effect_sd[effect_of_class]);

  // A survey cannot tell a fine lattice from noise, so the log sd of each lattice has a correlation of 0.75 with the next.
  if (n_lattices > 0) {
    field_sd[1] ~ lognormal(log(0.1), 0.8);
  }
  for (lattice in 2:n_lattices) {
    field_sd[lattice] ~ lognormal(0.25 * log(0.1) + 0.75 * log(field_sd[lattice - 1]), 0.8 * sqrt(1 - square(0.75)));
  }
  node ~ normal(0, field_sd[lattice_of_node]);

  adjustment ~ normal(adjustment_prior_mean, adjustment_prior_sd);
  cell_cv ~ lognormal(log(0.5), 0.8);

  for (i in 1:n) {
    target += weight[i] * (normal_lpdf(log_rate[i] | mu[i], sigma[i]) + poisson_log_lpmf(count[i] | log_rate[i]));
  }
}
generated quantities {
  // For leave-one-out comparison, with each cluster's own rate integrated out. If you change the likelihood, change this
  // to match, or delete it.
  vector[n] log_lik;
  for (i in 1:n) {
    log_lik[i] = poisson_lognormal_lpmf(count[i] | mu[i], sigma[i]);
  }
}
