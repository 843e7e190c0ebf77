parameter_set: quick
n_draws: 100
