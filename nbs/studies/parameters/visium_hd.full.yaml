parameter_set: full
bins: [70000, 175000, 350000, 700000]
n_genes: 18000
n_types: 15
depth: 200
show_stored: false
