// The normal distribution of each row of the linear predictors, given all counts but its own.
int<lower=1> n_rows;
vector[n_rows] cavity_mean;
vector<lower=0>[n_rows] cavity_variance;
