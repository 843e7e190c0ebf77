parameter_set: full
n_spots: 3000
