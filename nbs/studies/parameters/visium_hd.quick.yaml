parameter_set: quick
bins: [5000, 25000]
n_genes: 1000
n_types: 8
