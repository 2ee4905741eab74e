vector[n] log_offset;  // log of the expected count when every coefficient is zero

// The columns of the linear predictor: first the dense ones, then the sparse ones in compressed rows.
int<lower=1> n_dense;
int<lower=0> n_sparse, n_entries;
matrix[n, n_dense] x_dense;
vector[n_entries] entry;
array[n_entries] int entry_column;
array[n + 1] int row_start;

// Each coefficient is normal around zero, with a fixed precision or else with its term's scale, which is learned.
// The survey determines the strong coefficients well, and the weak ones little better than their prior does.
int<lower=1> n_strong;
int<lower=0> n_weak;
array[n_strong] int strong_column, strong_term;
array[n_weak] int weak_column, weak_term;
vector<lower=0>[n_strong] fixed_precision;

// A Gaussian approximation of the likelihood, in information form. For columns X, precisions W and the working
// response y, the matrix is X'WX and the vector X'Wy. It sets the sampler's coordinates, and does not change the posterior.
matrix[n_strong, n_strong] information_matrix;
matrix[n_strong, n_weak] cross_information;
vector[n_strong] information_vector;
vector<lower=0>[n_weak] weak_information;  // of each weak coefficient, with all the others integrated out
vector[n_weak] weak_information_vector;
real<lower=0> assumed_variance;   // of a typical cluster's log density
real<lower=0> counting_variance;  // the part of it that is Poisson noise
real<lower=0> weak_spread;  // 1, or 0 to hold the weak coefficients at their approximate means

// The hyperparameters are centre + spread * raw_hyper. This does not change the posterior either.
vector[n_hyper] hyper_centre;
matrix[n_hyper, n_hyper] hyper_spread;
