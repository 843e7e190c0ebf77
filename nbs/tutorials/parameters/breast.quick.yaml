parameter_set: quick
section: H1
