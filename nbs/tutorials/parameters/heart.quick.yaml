parameter_set: quick
animals_per_stage: 4
spots_per_animal: 60
