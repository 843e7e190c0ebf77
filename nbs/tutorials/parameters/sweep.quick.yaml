parameter_set: quick
