parameter_set: full
section: G2
