parameter_set: full
n_seeds: 20
spagcn_sections: ["151673", "151674", "151510"]
spagcn_seeds: 1
spagcn_share: 1
bin_counts: [10000, 100000, 300000, 700000]
