// Clusters, with large counts first and zeros last.
int<lower=0> n_large, n_small;
vector<lower=0>[n_large + n_small] count;
vector<lower=0>[n_large + n_small] weight;
vector[n_large + n_small] baseline;  // log of the expected count when every coefficient is zero
int<lower=1> n_nodes;
row_vector[n_nodes] nodes;           // Gauss-Hermite, for a standard normal
vector[n_nodes] node_weights;

// Coefficients with a normal prior of known scale.
int<lower=1> n_fixed;
matrix[n_large + n_small, n_fixed] x_fixed;
vector[n_fixed] fixed_mean;
vector<lower=0>[n_fixed] fixed_sd;

// Coefficients in terms that each have a scale to be learned: first the dense columns, then the sparse ones.
int<lower=0> n_terms, n_dense, n_sparse, n_entries;
matrix[n_large + n_small, n_dense] x_dense;
vector[n_entries] entry;
array[n_entries] int entry_column;
array[n_large + n_small + 1] int row_start;
array[n_dense + n_sparse] int<lower=1, upper=n_terms> term;

// These change the sampler's coordinates, and not the posterior. A varying coefficient is divided by its expected
// posterior sd, which is centred where data are strong and non-centred where they are weak. The fixed ones are
// whitened, and move against the varying ones so that the fit stays the same.
vector<lower=0>[n_dense + n_sparse] information;
vector[n_fixed] fixed_guess;
matrix[n_fixed, n_fixed] fixed_spread;
matrix[n_fixed, n_dense + n_sparse] fixed_shear;

// Log-linear changes of the residual's scale.
int<lower=0> n_noise;
matrix[n_large + n_small, n_noise] x_noise;
vector[n_noise] noise_mean;
vector<lower=0>[n_noise] noise_sd;
