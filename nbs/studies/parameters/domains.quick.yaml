parameter_set: quick
n_seeds: 3
spagcn_sections: ["151673"]
spagcn_seeds: 1
spagcn_share: 0.3
bin_counts: [10000, 30000, 100000]
