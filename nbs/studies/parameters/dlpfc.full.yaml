parameter_set: full
n_spots: 1200
seeds: [20260620, 20260621, 20260622]
tangram_epochs: 300
n_draws: 500
