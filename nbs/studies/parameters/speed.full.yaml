parameter_set: full
slides: # spots, types, mean counts per spot
  - [5000, 5, 5000]
  - [5000, 15, 5000]
  - [5000, 50, 5000]
  - [5000, 150, 5000]
  - [20000, 15, 100]
  - [100000, 5, 100]
  - [100000, 15, 100]
  - [100000, 50, 100]
  - [700000, 15, 100]
n_genes: 18000
repeats: 3
time_first_call: true
