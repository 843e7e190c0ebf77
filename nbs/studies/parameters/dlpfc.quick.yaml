parameter_set: quick
n_spots: 350
seeds: [20260620]
tangram_epochs: 60
n_draws: 100
