parameter_set: full
depths: [50, 100, 300, 1000, 3000, 10000]
seeds: [0, 1, 2]
