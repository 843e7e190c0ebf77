parameter_set: full
animals_per_stage: 6
spots_per_animal: 400
