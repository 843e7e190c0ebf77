parameter_set: full
n_domains: 0
