parameter_set: quick
replicates: 3
noise_sweep: [0.0, 0.6]
methods: spade_plus, spade, spade_uncorrected, nnls, flashdeconv
