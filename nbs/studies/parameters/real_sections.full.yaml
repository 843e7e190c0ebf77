parameter_set: full
n_draws: 1000
