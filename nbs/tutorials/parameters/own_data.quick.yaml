parameter_set: quick
n_domains: 7
