matrix[n_strong, n_strong] identity = identity_matrix(n_strong);
vector[n_strong] is_learned;
for (j in 1:n_strong) is_learned[j] = fixed_precision[j] == 0;
matrix[n_dense, n] dense_rows = x_dense';  // a product then reads it from end to end, in a third of the time
